"""Asks templates, as they run, whether they use a role's report or a lookup."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

from jinja2.runtime import Context

_REPORTS = [f"{role.name}_report" for role in (Path(__file__).resolve().parents[2] / "roles").iterdir()]
_LOOKUPS = frozenset(("lookup", "query", "q"))


@dataclass(frozen=True)
class Uses:
    # The variables, such as `installer_report`.
    report: frozenset[str] = frozenset()
    lookup: bool = False

    def __bool__(self) -> bool:
        return bool(self.report or self.lookup)

    def is_due(self, *, has_anything_changed: bool) -> bool:
        """Say whether it has to be templated again. A lookup may read what an earlier role has made."""
        return bool(self.report or (self.lookup and has_anything_changed))

    def __or__(self, other: Uses) -> Uses:
        return Uses(self.report | other.report, self.lookup or other.lookup)


NO_USES = Uses()


class NamesUsed(set[str]):
    @property
    def uses(self) -> Uses:
        """Through the variable `vars`, a template may use any report."""
        if not self:
            return NO_USES
        return Uses(
            frozenset(name for name in _REPORTS if name in self or "vars" in self), not self.isdisjoint(_LOOKUPS)
        )


@contextmanager
def noting_uses() -> Iterator[NamesUsed]:
    """Collect the name of each variable and function that a template refers to, whether or not it is defined.

    Jinja looks them all up through one method. So this also sees into other variables, includes and the lookup
    `template`, which no reading of the text could.
    """
    names, look_up = NamesUsed(), Context.resolve_or_missing

    def noting(context: Context, key: str) -> Any:
        names.add(key)
        found = look_up(context, key)
        return noting_terms(found) if key in _LOOKUPS and callable(found) else found

    def noting_terms(lookup: Callable[..., Any]) -> Callable[..., Any]:
        """Note what a lookup is given too, since `vars` takes the names of variables."""

        @wraps(lookup)
        def call(*arguments: Any, **options: Any) -> Any:
            names.update(str(term) for term in arguments[1:] if isinstance(term, str) and term in _REPORTS)
            return lookup(*arguments, **options)

        return call

    Context.resolve_or_missing = noting  # type: ignore[method-assign,assignment]
    try:
        yield names
    finally:
        Context.resolve_or_missing = look_up  # type: ignore[method-assign]
