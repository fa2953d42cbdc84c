"""What applying and withdrawing have in common: a server-side apply, after a change of who owns which fields."""

from __future__ import annotations

from collections.abc import Collection

from .._client.errors import Refusal
from .._objects.compare import merge
from .._objects.managers import in_present_version, owned_by
from .._objects.marks import LEFT_BEHIND
from .._objects.metadata import content_of, dig, merge_patch
from .._objects.resources import SECRET, Object, Ref
from .._objects.stored import Stored
from .._task.context import Task
from .._write.change import Change
from .._write.guards import Act, Threat
from .apply.ignore import without_ignored
from .manifest_set import ManifestSet
from .ownership import co_owners


class SetChange(Change):
    def __init__(
        self, task: Task, manifest_set: ManifestSet, ref: Ref, live: Object | None, *, can_dry_run: bool = True
    ) -> None:
        super().__init__(task, ref, live)
        # False where a dry run would be judged by a CRD that check mode has not really written.
        self.can_dry_run = can_dry_run
        self.manifest_set = manifest_set
        # Only then must it be as it was read. Other objects change too often for that precondition.
        self.depends_on_reads = ref.resource == SECRET

    def deletion(self, act: Act, live: Object, declared: Object | None, *, is_borrowed: bool) -> Threat:
        """Describe deleting the object. Of a Secret's keys, the set may lose those that its manifests have given."""
        given: set[str] = set()
        if self.ref.resource == SECRET:
            given = {step[2:] for step in dig(owned_by(live, self.manifest_set.manager), "f:data") or ()}
            ignored = self.manifest_set.ignored_in(self.ref)
            data = dig(without_ignored(declared or {}, ignored), "data") or {}
            given.update(key for key, value in data.items() if value)
            given -= {*Stored(live).write_once_keys, *Stored(live).given_keys}
        return Threat(
            act,
            self.task,
            self.ref,
            live,
            own_keys=given,
            set_name=self.manifest_set.name,
            is_borrowed=is_borrowed,
            co_owners=co_owners(self.manifest_set, live),
        )

    def overwrite(self, live: Object, replaced_keys: Collection[str] = ()) -> Threat:
        return Threat(Act.OVERWRITE, self.task, self.ref, live, replaced_keys, set_name=self.manifest_set.name)

    def apply(self, live: Object, reassigned: Object, desired: Object, *, is_reapplied: bool = False) -> Object:
        """Apply `desired` to `live`, once that has been made like `reassigned`. Return the result."""
        try:
            if reassigned is live:
                return self._send(live, desired, is_reapplied=is_reapplied)
            return self._reassign_and_send(live, reassigned, desired)
        except Refusal as refusal:
            if not refusal.names_removed_version:
                raise
        return self._reassign_and_send(live, in_present_version(reassigned), desired)

    def rehearse(self, live: Object, draft: Object) -> Object:
        """Return what the server would make of `draft` in the place of `live`. Raise its refusal."""
        patch = merge_patch(content_of(live), draft)
        if self.task.check_mode and not self.can_dry_run:
            return draft
        return self.write(lambda _: self.api.try_patch(self.ref, patch, self.manifest_set.manager), lambda: draft)

    def _reassign_and_send(self, live: Object, reassigned: Object, desired: Object) -> Object:
        # A dry run of the apply would go by the old owners. And no field is to move for an apply that then fails.
        predicted = self.rehearse(live, merge(desired, reassigned, self.manifest_set.manager))
        if not self.task.check_mode:
            patch = merge_patch(content_of(live), content_of(reassigned))
            owners = {"managedFields": dig(reassigned, "metadata", "managedFields")}
            live = self.api.patch(
                self.ref, live, {**patch, "metadata": {**patch.get("metadata", {}), **owners}}, LEFT_BEHIND
            )
        self.changed = True
        return predicted if self.task.check_mode else self._send(live, desired, is_reapplied=False)

    def _send(self, live: Object, desired: Object, *, is_reapplied: bool) -> Object:
        manager = self.manifest_set.manager

        def predict() -> Object:
            self.changed = True
            return merge(desired, live, manager, is_reapplied=is_reapplied, keeps_defaults=True)

        if self.task.check_mode and not self.can_dry_run:
            return predict()
        fields = ("uid", "resourceVersion") if self.depends_on_reads else ("uid",)
        body = {**desired, "metadata": {**desired["metadata"], **{field: live["metadata"][field] for field in fields}}}
        after = self.write(lambda dry_run: self.api.apply(self.ref, body, manager, dry_run=dry_run), predict)
        self.changed |= content_of(after) != content_of(live) or owned_by(after, manager) != owned_by(live, manager)
        return after
