"""Takes one object out of a set. The guards decide whether it is deleted, loses the set's fields, or stays as it is."""

from __future__ import annotations

from ..._client.errors import Refusal
from ..._failure import Failure
from ..._objects.fieldsets import FieldSet, describe, from_paths, leaves, union
from ..._objects.managers import entries_of, fields_of, leave_behind, owned_by, set_of
from ..._objects.marks import MANAGER, PART_OF
from ..._objects.metadata import (
    annotations_of,
    content_of,
    dig,
    is_being_deleted,
    labels_of,
    merge_patch,
    with_metadata,
)
from ..._objects.resources import SECRET, Object, Ref
from ..._objects.stored import Stored
from ..._task.context import Task
from ..._write.guards import Act, Remedy, Threat, check, first_objection
from .. import ownership
from ..apply.append import Appending
from ..manifest import Manifest
from ..manifest_set import ManifestSet
from ..set_change import SetChange


def warn_of_remade(task: Task, ref: Ref) -> None:
    task.report.warn(f"{ref} stays: it has the set's marks, but another tool has made it again; delete it if it can go")


class Departure(SetChange):
    def __init__(
        self, task: Task, manifest_set: ManifestSet, ref: Ref, live: Object | None, manifest: Manifest | None, act: Act
    ) -> None:
        super().__init__(task, manifest_set.beside_namesake(live), ref, live)
        self.origin = manifest.origin if manifest else ""
        self._manifest = manifest
        self._act = act
        self.is_spared = False

    @property
    def will_delete(self) -> bool:
        return self.before is not None and not self.is_settled() and not self._withdraws(self.before)

    def is_needed(self, live: Object | None) -> bool:
        if live is None or is_being_deleted(live):
            return False
        remedy = self._remedy(live)
        self.is_spared = remedy is Remedy.KEEP or (
            remedy is Remedy.WITHDRAW and not ownership.has_applied(self.manifest_set, live)
        )
        return not self.is_spared

    def carry_out(self, live: Object | None) -> Object | None:
        if live is not None and self._remedy(live) is Remedy.WITHDRAW:
            return self._withdraw(live)
        if live is not None:
            self.delete(self._deletion(live))
        return None

    def _withdraws(self, live: Object) -> bool:
        try:
            return self._remedy(live) is Remedy.WITHDRAW
        except Failure:
            # It fails again at its turn, where that is reported.
            return False

    def _remedy(self, live: Object) -> Remedy | None:
        objection = first_objection(self._deletion(live))
        return objection.remedy if objection else None

    def _deletion(self, live: Object) -> Threat:
        body = self._manifest.body if self._manifest else None
        if body:
            # A keep annotation counts even if it has not been applied yet.
            live = with_metadata(live, labels_of(live), {**annotations_of(body), **annotations_of(live)})
        return self.deletion(self._act, live, body, is_borrowed=not self._is_own(live))

    def _is_own(self, live: Object) -> bool:
        if self.manifest_set.patch or not ownership.has_applied(self.manifest_set, live):
            return False
        return bool(self._manifest and self._manifest.is_always_own) or ownership.is_own(self.manifest_set, live)

    def _withdraw(self, live: Object) -> Object:
        check(self.overwrite(live))
        if self.manifest_set.own_annotation in annotations_of(live) and not self._is_own(live):
            warn_of_remade(self.task, self.ref)
        ours = owned_by(live, self.manifest_set.manager)
        if ours is None and self.manifest_set.appended_annotation not in annotations_of(live):
            return self._unmark(live)
        staying = {} if self._is_own(live) else ownership.overridden(self.manifest_set, live)
        if self.ref.resource == SECRET:
            write_once = from_paths(("f:data", f"f:{key}") for key in Stored(live).write_once_keys)
            staying = ownership.merged_regions(staying, write_once)
        try:
            return self._apply_nothing(live, staying, "the set had overridden them")
        except Refusal as refusal:
            if not refusal.invalid_fields:
                raise
        content: FieldSet = {step: {} for step in ours or () if step != "f:metadata"}
        staying = ownership.merged_regions(staying, content)
        return self._apply_nothing(live, staying, "the object would not be valid without them")

    def _apply_nothing(self, live: Object, staying: FieldSet, reason: str) -> Object:
        appending = Appending(self.manifest_set, {}, live)
        left = leave_behind(
            live, self.manifest_set.manager, ownership.merged_regions(staying, from_paths(appending.lists))
        )
        after = self.apply(live, appending.onto(left), self.ref.blank())
        self.changed = True
        if kept := list(leaves(ownership.only_ours(self.manifest_set, live, staying))):
            self.task.report.warn(f"{self.ref}: these fields keep their values, as {reason}: {describe(kept)}")
        return self._unmark(after)

    def _unmark(self, live: Object) -> Object:
        """Remove the marks that no apply can, since the object has lost its `managedFields` at some time."""

        # A set of the same name needs the label too.
        of_other_sets = union(
            *(fields_of(each) for each in entries_of(live) if set_of(each) not in (None, self.manifest_set.name))
        )
        is_shared = dig(of_other_sets, "f:metadata", "f:labels", f"f:{self.manifest_set.label}") is not None
        marks = [key for key in self.manifest_set.marks if not (is_shared and key == self.manifest_set.label)]

        def unmarked(entries: dict[str, str]) -> dict[str, str]:
            ours = {key: entries[key] for key in marks if key in entries}
            ours[PART_OF] = self.manifest_set.applyset_id or ""
            return {key: value for key, value in entries.items() if ours.get(key) != value}

        draft = with_metadata(content_of(live), unmarked(labels_of(live)), unmarked(annotations_of(live)))
        if (labels_of(draft), annotations_of(draft)) == (labels_of(live), annotations_of(live)):
            return live
        if not self.task.check_mode:
            draft = self.api.patch(self.ref, live, merge_patch(content_of(live), draft), MANAGER)
        self.changed = True
        return draft
