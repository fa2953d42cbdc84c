"""Asks templates, as they run, whether they use a role's report or a lookup."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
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

    def __or__(self, other: Uses) -> Uses:
        return Uses(self.report | other.report, self.lookup or other.lookup)


NO_USES = Uses()


class NamesUsed(set[str]):
    def of(self, source: object) -> Uses:
        """Return what the names come to. Both the lookup `vars` and that variable take a report's name as text."""
        if not self:
            return NO_USES
        is_indirect = not self.isdisjoint({*_LOOKUPS, "vars"})
        written = str(source) if is_indirect and source else ""
        reports = frozenset(name for name in _REPORTS if name in self or name in written)
        return Uses(reports, not self.isdisjoint(_LOOKUPS))


@contextmanager
def noting_uses() -> Iterator[NamesUsed]:
    """Collect the name of each variable and function that a template refers to, whether or not it is defined.

    Jinja looks them all up through one method. So this also sees into other variables, includes and the lookup
    `template`, which no reading of the text could.
    """
    names, look_up = NamesUsed(), Context.resolve_or_missing

    def noting(context: Context, key: str) -> Any:
        names.add(key)
        return look_up(context, key)

    Context.resolve_or_missing = noting  # type: ignore[method-assign,assignment]
    try:
        yield names
    finally:
        Context.resolve_or_missing = look_up  # type: ignore[method-assign]
