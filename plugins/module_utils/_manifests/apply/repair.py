"""Finds what in a live object keeps a valid manifest from being applied.

An apply merges with what others, and the server's defaults, have put there, and the two can exclude each other: a
`value` beside our `valueFrom`, or two ports of one name. No list of such cases is needed. The server is asked, in dry
runs, which undeclared field has to go for its complaint to end, beginning with the one nearest to the complaint.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import takewhile
from typing import Any, NamedTuple

from ..._client.errors import Refusal
from ..._input import pointers
from ..._input.pointers import Pointer
from ..._objects.compare import merge
from ..._objects.fieldsets import FieldSet, Path, below, from_paths, step_for, value_at, within
from ..._objects.managers import entries_of, fields_of
from ..._objects.resources import Object
from .update_plan import UpdatePlan

# Returns the paths that the server finds invalid in an object.
Validate = Callable[[Object], "list[str]"]

_MOST_SUSPECTS = 25
_MOST_FAULTS = 1000
_NEVER_IN_THE_WAY = ("apiVersion", "kind", "metadata")


class _Extra(NamedTuple):
    """Something that the merged object has and the manifest does not."""

    path: Path
    pointer: Pointer

    @property
    def is_item(self) -> bool:
        return self.path[-1].startswith("k:")


def find_obstacles(plan: UpdatePlan, rehearse: Callable[[Object], object]) -> list[Path]:
    """Return what has to go for the plan to be valid. Nothing if no removal that is allowed makes it so."""

    def validate(draft: Object) -> list[str]:
        try:
            rehearse(draft)
        except Refusal as refusal:
            if refusal.is_transient:
                raise
            # A refusal that names no field is no step forward.
            return refusal.invalid_fields or [""] * _MOST_FAULTS
        return []

    return _Search(plan, validate).obstacles(merge(plan.desired, plan.reassigned, plan.manifest_set.manager))


class _Search(NamedTuple):
    plan: UpdatePlan
    validate: Validate

    def obstacles(self, merged: Object) -> list[Path]:
        faults, removed = self.validate(merged), []
        while faults:
            found = self._next_removal(merged, faults)
            if found is None:
                return []
            extras, faults = found
            merged = _without(merged, extras)
            removed += [extra.path for extra in extras]
        return removed

    def _next_removal(self, merged: Object, faults: list[str]) -> tuple[list[_Extra], list[str]] | None:
        """Return a removal that leaves fewer faults, and those faults."""
        fault = _parse(faults[0])
        suspects = sorted(self._suspects(merged, fault), key=lambda extra: -_nearness(extra, fault))[:_MOST_SUSPECTS]
        # Some faults end only when several of the nearest go, as both fields of one alternative.
        groups = [suspects[:count] for count in range(2, len(suspects) + 1)]
        near = [group for group in groups if _nearness(group[-1], fault) >= len(fault) - 2]
        for extras in [*([extra] for extra in suspects), *near]:
            remaining = self.validate(_without(merged, extras))
            if len(remaining) < len(faults):
                return self._narrowed(merged, extras, remaining), remaining
        return None

    def _narrowed(self, merged: Object, extras: list[_Extra], remaining: list[str]) -> list[_Extra]:
        """Return as little of `extras` as does the same good."""

        def is_enough(fewer: list[_Extra]) -> bool:
            return bool(fewer) and len(self.validate(_without(merged, fewer))) == len(remaining)

        for extra in list(extras):
            if is_enough(fewer := [each for each in extras if each != extra]):
                extras = fewer
        value = pointers.resolve(merged, extras[0].pointer)
        if len(extras) > 1 or extras[0].is_item or not isinstance(value, dict) or len(value) == 1:
            return extras
        path, pointer = extras[0]
        keys = (_Extra((*path, f"f:{key}"), (*pointer, key)) for key in list(value)[:_MOST_SUSPECTS])
        return next(([key] for key in keys if is_enough([key])), extras)

    def _suspects(self, merged: Object, fault: Pointer) -> Iterator[_Extra]:
        content = {key: value for key, value in merged.items() if key not in _NEVER_IN_THE_WAY}
        for extra in _extras(content, self.plan.desired, _owners_at(self.plan.live, ()), _Extra((), ())):
            is_ignored = within(from_paths([extra.path]), self.plan.ignored)
            if not is_ignored and _may_go(extra, fault) and self._has_displaced_ours(extra, fault):
                yield extra

    def _has_displaced_ours(self, extra: _Extra, fault: Pointer) -> bool:
        """Tell what stands in the place of a declared field from what a new manifest merely clashes with."""
        plan, parent = self.plan, extra.path[:-1]
        is_the_fault = not extra.is_item and fault[: len(extra.pointer)] == extra.pointer
        if is_the_fault or plan.declaration.is_reapplied(plan.live):
            return True
        declared, present = value_at(plan.desired, parent), value_at(plan.live, parent)
        if extra.is_item:
            steps = [step_for(item, *_owners_at(plan.live, parent)) for item in declared or ()]
            lacks_one = any(step is None or value_at(present, (step,)) is None for step in steps)
            return plan.overrides is None and lacks_one
        lacks_one = not (declared or {}).keys() <= (present or {}).keys()
        # Of someone else's object, only a single value goes: an `env` entry's `value` for our `valueFrom`.
        return lacks_one and (plan.overrides is None or not isinstance(value_at(plan.live, extra.path), (dict, list)))


def _owners_at(live: Object, path: Path) -> list[FieldSet]:
    return reduce(below, path, [fields_of(entry) for entry in entries_of(live)])


def _may_go(extra: _Extra, fault: Pointer) -> bool:
    """Say whether `extra` may be removed for this fault.

    An item goes only for a fault in its own list, in an item's direct field. So no sidecar goes for its parts.
    """
    if extra.is_item:
        the_list = extra.pointer[:-1]
        return fault[: len(the_list)] == the_list and len(fault) <= len(extra.pointer) + 1
    is_inside = fault[: len(extra.pointer)] == extra.pointer
    return not (is_inside and any(token.isdecimal() for token in fault[len(extra.pointer) :]))


def _extras(value: Any, declared: Any, owners: list[FieldSet], place: _Extra) -> Iterator[_Extra]:
    if isinstance(value, dict) and declared is not None:
        children = [(f"f:{key}", key, child) for key, child in value.items()]
    elif isinstance(value, list) and any(owners) and not place.is_item:
        children = [(step, str(i), item) for i, item in enumerate(value) if (step := step_for(item, *owners))]
    else:
        yield from [place] if declared is None else []
        return
    for step, token, child in children:
        inner = _Extra((*place.path, step), (*place.pointer, token))
        yield from _extras(child, value_at(declared, (step,)), below(owners, step), inner)


def _parse(fault: str) -> Pointer:
    """Turn `spec.ports[1].name` or `data[a.b]` into its parts."""
    return tuple(key or name for key, name in re.findall(r"\[([^\]]*)\]|([^.\[]+)", fault.replace("<nil>", "")))


def _nearness(extra: _Extra, fault: Pointer) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(extra.pointer, fault))))


def _without(merged: Object, extras: Sequence[_Extra]) -> Object:
    for pointer in pointers.last_first(extra.pointer for extra in extras):
        merged = pointers.replaced(merged, pointer, None)
    return merged
