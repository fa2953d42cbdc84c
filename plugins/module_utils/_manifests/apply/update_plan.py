"""Works out an apply to an existing object: which fields change hands first, and what is then sent."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..._objects.fieldsets import FieldSet, Path, describe, from_paths, leaves, undeclared, value_at, within
from ..._objects.managers import fields_of, leave_behind, owned_by, transfer
from ..._objects.metadata import dig
from ..._objects.resources import Object
from .. import ownership
from ..manifest import is_bookkeeping
from ..manifest_set import ManifestSet
from .declaration import Declaration
from .inherit import Inheritance, reclaim

REPLICAS = ("f:spec", "f:replicas")


@dataclass(frozen=True)
class UpdatePlan:
    manifest_set: ManifestSet
    declaration: Declaration
    live: Object
    inheritance: Inheritance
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
        marks = ownership.marks(self.manifest_set, self.live, self.overrides)
        return self.declaration.marked(self.body, self.reassigned, marks)

    def removing(self, obstacles: Sequence[Path]) -> UpdatePlan:
        """Return the plan that also removes these fields, by making them ours alone."""
        region = from_paths(obstacles)
        reassigned = transfer(
            self.reassigned, self.manifest_set.manager, lambda entry: within(fields_of(entry), region), region
        )
        # What takes their place must then outlast the set.
        places = from_paths(path[:-1] or path for path in obstacles)
        overrides = None if self.overrides is None else ownership.merged_regions(self.overrides, places)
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
            yield f"taking it over from {', '.join(self.inheritance.predecessors)} removes {describe(removed)}"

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
        if not self.inheritance.predecessors:
            return []
        inherited = owned_by(self.inheritance.heir, self.manifest_set.manager) or {}
        dropped = (path for path in undeclared(inherited, self.desired) if not _is_bookkeeping(path))
        return [path for path in dropped if value_at(after, path) != value_at(self.live, path)]


def plan_update(
    manifest_set: ManifestSet,
    declaration: Declaration,
    live: Object,
    inheritance: Inheritance,
    *,
    is_always_own: bool,
    is_autoscaled: Callable[[], bool],
) -> UpdatePlan:
    body, ignored = declaration.for_update(live)
    is_own = not manifest_set.patch and (is_always_own or inheritance.is_whole or ownership.is_own(manifest_set, live))
    heir = reclaim(manifest_set, body, inheritance.heir) if is_own else inheritance.heir
    if is_own and inheritance.predecessors:
        heir = ownership.claim_as_own(manifest_set, heir)
    ours = owned_by(heir, manifest_set.manager) or {}
    if dig(ours, *REPLICAS) is not None and value_at(body, REPLICAS) is None and is_autoscaled():
        ignored = ownership.merged_regions(ignored, from_paths([REPLICAS]))

    overrides = None if is_own else ownership.overridden_after(manifest_set, body, live, inheritance.predecessors)
    dropped = within(within(ours, overrides or {}), from_paths(undeclared(ours, body)))
    released = list(leaves(ownership.only_ours(manifest_set, heir, dropped)))
    reassigned = leave_behind(heir, manifest_set.manager, ownership.merged_regions(ignored, dropped))
    reassigned = declaration.appending(live).onto(reassigned)
    return UpdatePlan(manifest_set, declaration, live, inheritance, reassigned, body, ignored, overrides, released)


def _is_bookkeeping(path: Path) -> bool:
    return path[0] == "f:metadata" and is_bookkeeping(path[-1][2:])
