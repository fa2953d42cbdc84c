"""Whom a set succeeds on one object: the tools that made it, or another set that gives it up."""

from __future__ import annotations

from ..._client.errors import Refusal
from ..._failure import Failure
from ..._objects.managers import entries_of, fields_of, owned_by, set_of, sets_on
from ..._objects.marks import MANAGER, PART_OF, SET_MANAGER_PREFIX
from ..._objects.metadata import content_of, dig, labels_of
from ..._objects.resources import Object
from ..._task.context import Task
from .. import ownership
from ..manifest_set import ManifestSet
from ..targets import Target
from .declaration import Declaration
from .inherit import Inheritance, inherit, inherit_whole_spec


class Succession:
    def __init__(self, task: Task, manifest_set: ManifestSet, target: Target, declaration: Declaration) -> None:
        self._task = task
        self._set = manifest_set
        self._target = target
        self._declaration = declaration

    def is_due(self, live: Object) -> bool:
        """Say, without a request, whether there may be something to inherit."""
        return self._candidate(live).heir is not live

    def inheritance(self, live: Object) -> Inheritance:
        """Return what the set inherits. Only a whole object can take the place of what made one."""
        inheritance = self._candidate(live)
        makers = [manager for manager in inheritance.predecessors if not _has_only_borrowed(manager, live)]
        refusal = self._refusal_of_manifest_alone() if makers else None
        if refusal is None:
            return inheritance
        if named := ", ".join(manager for manager in makers if manager in self._set.take_over_from):
            problem = (
                "the manifest could not be checked" if refusal.lacks_permission else "the manifest is only a part of it"
            )
            raise Failure(
                f"it cannot be taken over from {named}, because {problem} ({refusal}); "
                "give the whole object, or apply this in an item with patch: true"
            )
        return self._with_whole_spec(Inheritance(live, [], is_whole=False))

    def check_may_join(self, live: Object, desired: Object, inheritance: Inheritance) -> None:
        """Raise Failure if `desired` would take the object from an ApplySet that has not given it up."""
        takes_the_label = PART_OF in labels_of(desired) and self._declaration.other_applyset(live)
        if not takes_the_label or self._task.neighbours.set_that_dropped(self._target.ref, labels_of(live)[PART_OF]):
            return
        label = ("f:metadata", "f:labels", f"f:{PART_OF}")
        holder = next((set_of(each) for each in entries_of(live) if dig(fields_of(each), *label) == {}), None)
        if holder is None or holder == self._set.name:
            raise Failure(f"it belongs to another ApplySet; to move it, remove its label {PART_OF}")
        if f"{SET_MANAGER_PREFIX}{holder}" not in inheritance.predecessors:
            raise Failure(
                f"it belongs to another ApplySet, that of the set {holder}. If that set was renamed or is to give it "
                f"up, add take_over_from: [{SET_MANAGER_PREFIX}{holder}] to this one; afterwards, running {holder} "
                "with prune and state: withdrawn removes what is left of it"
            )

    def _candidate(self, live: Object) -> Inheritance:
        named = [*self._set.take_over_from, *self._sets_that_hand_over(live)]
        return self._with_whole_spec(inherit(self._set, self._declaration.body, live, named))

    def _sets_that_hand_over(self, live: Object) -> list[str]:
        """Return the managers of the site's sets that have dropped an object which this one now declares."""
        if owned_by(live, self._set.manager) is not None:
            return []
        labels = (PART_OF, *(ManifestSet(name).second_part_of_label for name in sets_on(live)))
        names = (
            self._task.neighbours.set_that_dropped(self._target.ref, labels_of(live).get(label)) for label in labels
        )
        managers = [f"{SET_MANAGER_PREFIX}{name}" for name in names if name]
        return [manager for manager in managers if not self._set.patch or _has_only_borrowed(manager, live)]

    def _with_whole_spec(self, inheritance: Inheritance) -> Inheritance:
        if not self._target.manifest.owns_whole_spec:
            return inheritance
        return inheritance._replace(heir=inherit_whole_spec(self._set, inheritance.heir))

    def _refusal_of_manifest_alone(self) -> Refusal | None:
        """Tell a fragment from a whole object, by whether the server would create it."""
        try:
            self._task.api.create(self._target.ref, content_of(self._declaration.body), MANAGER, dry_run=True)
        except Refusal as refusal:
            if refusal.is_transient:
                raise
            is_denied = refusal.lacks_permission and not self._task.check_mode
            return refusal if refusal.lacks_required_fields or is_denied else None
        return None


def _has_only_borrowed(manager: str, live: Object) -> bool:
    name = set_of({"manager": manager})
    return name is not None and not ownership.is_own(ManifestSet(name), live)
