"""Plans an apply to an existing object: which fields change hands first, and which are in the manifest's way.

An apply merges with what others have put there, and the two can exclude each other: a `value` beside our `valueFrom`,
or two ports of one name. So the server is asked, in dry runs, which undeclared field has to go for its complaint to
end, beginning with the one nearest to the complaint.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import takewhile
from typing import Any, NamedTuple

from .._client.errors import Refusal
from .._input import pointers, times
from .._input.pointers import Pointer
from .._objects.compare import merge
from .._objects.fieldsets import (
    FieldSet,
    Path,
    below,
    describe,
    entries_of,
    fields_of,
    from_paths,
    leave_behind,
    leaves,
    owned_by,
    step_for,
    transfer,
    undeclared,
    value_at,
    within,
)
from .._objects.marks import DATA_CHANGED_AT
from .._objects.resources import CONFIG_MAP, SECRET, Object, dig, without_keys
from .._secrets.adoption import data_changed_at, has_same_data
from .declaration import Declaration
from .manifest import is_bookkeeping
from .sets import ManifestSet, claim_as_own, is_own, merged_regions, only_ours, overridden_after, ownership_marks
from .takeover import TakenFields, reclaim

REPLICAS = ("f:spec", "f:replicas")

# Returns the paths that the server finds invalid in an object.
Validate = Callable[[Object], "list[str]"]

_MOST_CANDIDATES = 25
_MOST_FAULTS = 1000
_NEVER_IN_THE_WAY = ("apiVersion", "kind", "metadata")


@dataclass(frozen=True)
class UpdatePlan:
    """An apply to an existing object: which fields change hands first, and what is then sent."""

    manifest_set: ManifestSet
    declaration: Declaration
    live: Object
    taken: TakenFields
    # The live object with the owners that the apply needs, and with what `append` changes.
    reassigned: Object
    body: Object
    # The region that is left to others, by `ignore` or to an autoscaler.
    ignored: FieldSet
    # The region of a borrowed object that the set has overridden. None for an own object.
    overrides: FieldSet | None
    # The overrides that the manifest no longer has, and the fields of others that are in its way.
    released: Sequence[Path] = ()
    obstacles: Sequence[Path] = ()

    @property
    def desired(self) -> Object:
        marks = ownership_marks(self.manifest_set, self.live, self.overrides)
        return self.declaration.marked(self.body, self.reassigned, {**marks, **self._age_of_data()})

    def _age_of_data(self) -> dict[str, str]:
        """Return the annotation that keeps the age of data which is taken over as it is, for the pods that read it.

        The entries in `managedFields` that tell that age go with the takeover.
        """
        if not (self.taken.predecessors and self.live["kind"] in (SECRET.kind, CONFIG_MAP.kind)):
            return {}
        is_same = has_same_data(self.live, merge(self.body, self.reassigned, self.manifest_set.manager))
        changed_at = data_changed_at(self.live) if is_same else None
        return {DATA_CHANGED_AT: times.to_text(changed_at)} if changed_at else {}

    def removing(self, obstacles: Sequence[Path]) -> UpdatePlan:
        """Return the plan that also removes these fields, by making them ours alone."""
        region = from_paths(obstacles)
        reassigned = transfer(
            self.reassigned, self.manifest_set.manager, lambda entry: within(fields_of(entry), region), region
        )
        # What takes their place must then outlast the set.
        places = from_paths(path[:-1] or path for path in obstacles)
        overrides = None if self.overrides is None else merged_regions(self.overrides, places)
        return replace(self, reassigned=reassigned, overrides=overrides, obstacles=obstacles)

    def warnings(self, after: Object) -> Iterator[str]:
        if self.released:
            yield f"the set had overridden {describe(self.released)}; they keep their present values"
        if not self.manifest_set.patch and (lists := self._replaced_lists()):
            yield (
                f"the manifest replaces all of {describe(lists)}, since Kubernetes does not merge such a list; "
                "to add to it, set patch and append"
            )
        if self.obstacles:
            yield f"removing {describe(self.obstacles)}, which the manifest does not have and cannot be combined with"
        if removed := self._removed_by_takeover(after):
            yield f"taking it over from {', '.join(self.taken.predecessors)} removes {describe(removed)}"

    def _replaced_lists(self) -> list[Path]:
        """Return the lists of a borrowed object that lose items."""
        return [
            path
            for path in leaves(self.overrides or {})
            if isinstance(old := value_at(self.live, path), list)
            and isinstance(new := value_at(self.body, path), list)
            and not within(from_paths([path]), owned_by(self.live, self.manifest_set.manager) or {})
            and path not in (obstacle[:-1] for obstacle in self.obstacles)
            and any(item not in new for item in old)
        ]

    def _removed_by_takeover(self, after: Object) -> list[Path]:
        if not self.taken.predecessors:
            return []
        inherited = owned_by(self.taken.reassigned, self.manifest_set.manager) or {}
        dropped = (path for path in undeclared(inherited, self.desired) if not _is_bookkeeping(path))
        return [path for path in dropped if value_at(after, path) != value_at(self.live, path)]


def plan_update(
    manifest_set: ManifestSet,
    declaration: Declaration,
    live: Object,
    taken: TakenFields,
    *,
    is_always_own: bool,
    is_autoscaled: Callable[[], bool],
) -> UpdatePlan:
    body, ignored = declaration.for_update(live)
    is_ours = not manifest_set.patch and (is_always_own or taken.is_whole or is_own(manifest_set, live))
    reassigned = reclaim(manifest_set, body, taken.reassigned) if is_ours else taken.reassigned
    if is_ours and taken.predecessors:
        reassigned = claim_as_own(manifest_set, reassigned)
    ours = owned_by(reassigned, manifest_set.manager) or {}
    if dig(ours, *REPLICAS) is not None and value_at(body, REPLICAS) is None and is_autoscaled():
        ignored = merged_regions(ignored, from_paths([REPLICAS]))

    overrides = None if is_ours else overridden_after(manifest_set, body, live, taken.predecessors)
    dropped = within(within(ours, overrides or {}), from_paths(undeclared(ours, body)))
    released = list(leaves(only_ours(manifest_set, reassigned, dropped)))
    reassigned = leave_behind(reassigned, manifest_set.manager, merged_regions(ignored, dropped))
    reassigned = declaration.appending(live).onto(reassigned)
    return UpdatePlan(manifest_set, declaration, live, taken, reassigned, body, ignored, overrides, released)


def _is_bookkeeping(path: Path) -> bool:
    return path[0] == "f:metadata" and is_bookkeeping(path[-1][2:])


class _UndeclaredField(NamedTuple):
    """Something that the merged object has and the manifest does not."""

    path: Path
    pointer: Pointer

    @property
    def is_item(self) -> bool:
        return self.path[-1].startswith("k:")


def find_obstacles(plan: UpdatePlan, dry_run_patch: Callable[[Object], object]) -> list[Path]:
    """Return what has to go for the plan to be valid. Nothing if no removal that is allowed makes it so."""

    def validate(draft: Object) -> list[str]:
        try:
            dry_run_patch(draft)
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

    def _next_removal(self, merged: Object, faults: list[str]) -> tuple[list[_UndeclaredField], list[str]] | None:
        """Return a removal that leaves fewer faults, and those faults."""
        fault = _parse(faults[0])
        candidates = sorted(self._candidates(merged, fault), key=lambda extra: -_nearness(extra, fault))[
            :_MOST_CANDIDATES
        ]
        # Some faults end only when several of the nearest go, as both fields of one alternative.
        groups = [candidates[:count] for count in range(2, len(candidates) + 1)]
        near = [group for group in groups if _nearness(group[-1], fault) >= len(fault) - 2]
        for extras in [*([extra] for extra in candidates), *near]:
            remaining = self.validate(_without(merged, extras))
            if len(remaining) < len(faults):
                return self._narrowed(merged, extras, remaining), remaining
        return None

    def _narrowed(self, merged: Object, extras: list[_UndeclaredField], remaining: list[str]) -> list[_UndeclaredField]:
        """Return as little of `extras` as does the same good."""

        def is_enough(fewer: list[_UndeclaredField]) -> bool:
            return bool(fewer) and len(self.validate(_without(merged, fewer))) == len(remaining)

        for extra in list(extras):
            if is_enough(fewer := [each for each in extras if each != extra]):
                extras = fewer
        value = pointers.resolve(merged, extras[0].pointer)
        if len(extras) > 1 or extras[0].is_item or not isinstance(value, dict) or len(value) == 1:
            return extras
        path, pointer = extras[0]
        keys = (_UndeclaredField((*path, f"f:{key}"), (*pointer, key)) for key in list(value)[:_MOST_CANDIDATES])
        return next(([key] for key in keys if is_enough([key])), extras)

    def _candidates(self, merged: Object, fault: Pointer) -> Iterator[_UndeclaredField]:
        content = without_keys(merged, _NEVER_IN_THE_WAY)
        for extra in _extras(content, self.plan.desired, _owners_at(self.plan.live, ()), _UndeclaredField((), ())):
            is_ignored = within(from_paths([extra.path]), self.plan.ignored)
            if not is_ignored and _may_go(extra, fault) and self._has_displaced_ours(extra, fault):
                yield extra

    def _has_displaced_ours(self, extra: _UndeclaredField, fault: Pointer) -> bool:
        """Tell what stands in the place of a declared field from what a new manifest merely clashes with."""
        plan, parent = self.plan, extra.path[:-1]
        is_the_fault = not extra.is_item and fault[: len(extra.pointer)] == extra.pointer
        if is_the_fault or plan.declaration.is_reapplied(plan.live):
            return True
        declared = value_at(plan.desired, parent)
        present = value_at(plan.live, parent)
        if extra.is_item:
            steps = [step_for(item, *_owners_at(plan.live, parent)) for item in declared or ()]
            lacks_one = any(step is None or value_at(present, (step,)) is None for step in steps)
            return plan.overrides is None and lacks_one
        lacks_one = not (declared or {}).keys() <= (present or {}).keys()
        # Of someone else's object, only a single value goes: an `env` entry's `value` for our `valueFrom`.
        return lacks_one and (plan.overrides is None or not isinstance(value_at(plan.live, extra.path), (dict, list)))


def _owners_at(live: Object, path: Path) -> list[FieldSet]:
    return reduce(below, path, [fields_of(entry) for entry in entries_of(live)])


def _may_go(extra: _UndeclaredField, fault: Pointer) -> bool:
    """Say whether `extra` may be removed for this fault.

    An item goes only for a fault in its own list, in an item's direct field. So no sidecar goes for its parts.
    """
    if extra.is_item:
        the_list = extra.pointer[:-1]
        return fault[: len(the_list)] == the_list and len(fault) <= len(extra.pointer) + 1
    is_inside = fault[: len(extra.pointer)] == extra.pointer
    return not (is_inside and any(token.isdecimal() for token in fault[len(extra.pointer) :]))


def _extras(value: Any, declared: Any, owners: list[FieldSet], place: _UndeclaredField) -> Iterator[_UndeclaredField]:
    if isinstance(value, dict) and declared is not None:
        children = [(f"f:{key}", key, child) for key, child in value.items()]
    elif isinstance(value, list) and any(owners) and not place.is_item:
        children = [(step, str(i), item) for i, item in enumerate(value) if (step := step_for(item, *owners))]
    else:
        yield from [place] if declared is None else []
        return
    for step, token, child in children:
        inner = _UndeclaredField((*place.path, step), (*place.pointer, token))
        yield from _extras(child, value_at(declared, (step,)), below(owners, step), inner)


def _parse(fault: str) -> Pointer:
    """Turn `spec.ports[1].name` or `data[a.b]` into its parts."""
    return tuple(key or name for key, name in re.findall(r"\[([^\]]*)\]|([^.\[]+)", fault.replace("<nil>", "")))


def _nearness(extra: _UndeclaredField, fault: Pointer) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(extra.pointer, fault))))


def _without(merged: Object, extras: Sequence[_UndeclaredField]) -> Object:
    for pointer in pointers.last_first(extra.pointer for extra in extras):
        merged = pointers.replaced(merged, pointer, None)
    return merged
