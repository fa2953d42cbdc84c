"""Server-side apply of one object, with no request at all if it is converged."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from .._client.errors import Refusal
from .._input.failure import Failure, about
from .._input.pointers import Pointer
from .._objects.compare import merge, with_defaults
from .._objects.fieldsets import (
    describe,
    entries_of,
    fields_in,
    fields_of,
    in_present_version,
    owned_by,
    set_of,
    transfer,
    union,
    value_at,
)
from .._objects.marks import LEFT_BEHIND, PART_OF
from .._objects.resources import (
    CONFIG_MAP,
    JOB,
    SECRET,
    Object,
    Ref,
    content_of,
    dig,
    labels_of,
    merge_patch,
    owns_its_claims,
)
from .._objects.stored import Stored
from .._objects.workloads import is_workload
from .._secrets.values import save_replaced
from .._write.change import Change, refuse_if_being_deleted
from .._write.context import Context
from .._write.guards import Act, PlannedWrite, check
from .._write.readiness import job_result
from .._write.report import Outcome
from .declaration import Appending, Declaration, without_ignored
from .manifest import RBAC
from .sets import ManifestSet, co_owners, is_own, ownership_marks
from .takeover import Takeover, leftovers, take_whole_spec
from .targets import Target, may_have_autoscaler
from .trust import Trust
from .update_plan import REPLICAS, UpdatePlan, find_obstacles, plan_update

# No stored object has this version. So the server creates the object, or answers 409 if someone else just has.
_CREATE_ONLY = {"resourceVersion": "1"}


class SetChange(Change):
    """What applying and withdrawing have in common: a server-side apply, after a change of who owns which fields."""

    def __init__(
        self, context: Context, manifest_set: ManifestSet, ref: Ref, live: Object | None, *, can_dry_run: bool = True
    ) -> None:
        super().__init__(context, ref, live)
        # False where a dry run would be judged by a CRD that check mode has not really written.
        self.can_dry_run = can_dry_run
        self.manifest_set = manifest_set
        # Only then must it be as it was read. Other objects change too often for that precondition.
        self.depends_on_reads = ref.resource == SECRET

    def deletion(self, act: Act, live: Object, declared: Object | None, *, is_borrowed: bool) -> PlannedWrite:
        """Describe deleting the object. Of a Secret's keys, the set may lose those that its manifests have given."""
        given: set[str] = set()
        if self.ref.resource == SECRET:
            given = {step[2:] for step in dig(owned_by(live, self.manifest_set.manager), "f:data") or ()}
            ignored = self.manifest_set.ignored_in(self.ref)
            data = dig(without_ignored(declared or {}, ignored), "data") or {}
            given.update(key for key, value in data.items() if value)
            given -= {*Stored(live).write_once_keys, *Stored(live).given_keys}
        return PlannedWrite(
            act,
            self.context,
            self.ref,
            live,
            own_keys=given,
            set_name=self.manifest_set.name,
            is_borrowed=is_borrowed,
            co_owners=co_owners(self.manifest_set, live),
        )

    def overwrite(self, live: Object, replaced_keys: Collection[str] = ()) -> PlannedWrite:
        return PlannedWrite(Act.OVERWRITE, self.context, self.ref, live, replaced_keys, set_name=self.manifest_set.name)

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

    def dry_run_patch(self, live: Object, draft: Object) -> Object:
        """Return what the server would make of `draft` in the place of `live`. Raise its refusal."""
        patch = merge_patch(content_of(live), draft)
        if self.context.check_mode and not self.can_dry_run:
            return draft
        answers = []

        def send(_dry_run: bool) -> Object:  # noqa: FBT001
            answers.append(self.api.try_patch(self.ref, patch, self.manifest_set.manager))
            return answers[0]

        # Where an earlier item has predicted a change, the answer lacks that, and still shows the server's defaults.
        return self.write(send, lambda: with_defaults(draft, content_of(live), answers[0]) if answers else draft)

    def _reassign_and_send(self, live: Object, reassigned: Object, desired: Object) -> Object:
        # A dry run of the apply would go by the old owners. And no field is to move for an apply that then fails.
        predicted = self.dry_run_patch(live, merge(desired, reassigned, self.manifest_set.manager))
        if not self.context.check_mode:
            patch = merge_patch(content_of(live), content_of(reassigned))
            owners = {"managedFields": dig(reassigned, "metadata", "managedFields")}
            live = self.api.patch(
                self.ref, live, {**patch, "metadata": {**patch.get("metadata", {}), **owners}}, LEFT_BEHIND
            )
        self.changed = True
        return predicted if self.context.check_mode else self._send(live, desired, is_reapplied=False)

    def _send(self, live: Object, desired: Object, *, is_reapplied: bool) -> Object:
        manager = self.manifest_set.manager

        def predict() -> Object:
            self.changed = True
            return merge(desired, live, manager, is_reapplied=is_reapplied, keeps_defaults=True)

        if self.context.check_mode and not self.can_dry_run:
            return predict()
        fields = ("uid", "resourceVersion") if self.depends_on_reads else ("uid",)
        body = {**desired, "metadata": {**desired["metadata"], **{field: live["metadata"][field] for field in fields}}}
        after = self.write(lambda dry_run: self.api.apply(self.ref, body, manager, dry_run=dry_run), predict)
        self.changed |= content_of(after) != content_of(live) or owned_by(after, manager) != owned_by(live, manager)
        return after


class Apply(SetChange):
    """Applies one manifest as a member of its set."""

    def __init__(
        self, context: Context, manifest_set: ManifestSet, target: Target, live: Object | None, *, can_dry_run: bool
    ) -> None:
        super().__init__(context, manifest_set, target.ref, live, can_dry_run=can_dry_run)
        self._declare(target)
        self._filled_for = live
        self.depends_on_reads |= bool(target.filled) or bool(manifest_set.append)
        self.origin = target.manifest.origin
        self.declared = {*labels_of(self._declaration.body), PART_OF, *context.annotations}

    def is_needed(self, live: Object | None) -> bool:
        refuse_if_being_deleted(live)
        if self._target.manifest.fill and live is not self._filled_for:
            # After a lost race. The CA is read after the object, so that a slow run cannot put back an older bundle.
            self._declare(self._target._replace(filled=self._target.manifest.fill(Trust(self.context))))
            self._filled_for = live
        if live is None or not self._declaration.is_held_by(live) or self._takeover.is_due(live):
            return True
        return self._declaration.stays_headless(live) and is_own(self.manifest_set, live)

    def carry_out(self, live: Object | None) -> Object | None:
        if live is None and self.manifest_set.patch:
            self._report_missing()
            return None
        if live is None:
            return self._create(self._declaration.marked(self._declaration.body, None, self._own_mark))
        after = self._update(live)
        # The first apply to an object without managedFields shows whose its fields are.
        has_more_to_take = (
            self._target.manifest.owns_whole_spec and take_whole_spec(self.manifest_set, after) is not after
        )
        return self._update(after) if has_more_to_take and not self.context.check_mode else after

    def as_stored(self, predicted: Object) -> Object:
        manager = self.manifest_set.manager
        if owned_by(predicted, manager) is not None:
            return predicted
        managers = {"managedFields": dig(self.before, "metadata", "managedFields") or []}
        applied = fields_in(self._declaration.marked(self._declaration.body, self.before, {}))
        return transfer(
            {**predicted, "metadata": {**predicted["metadata"], **managers}}, manager, lambda _: {}, applied
        )

    def warn_of_leftovers(self, outcome: Outcome) -> None:
        """Name what another tool still has beside the manifest's own items, such as a container that was renamed."""
        live = outcome.before if self.context.check_mode else outcome.after
        if live is None or outcome.after is None or self.manifest_set.patch or is_own(self.manifest_set, outcome.after):
            return
        for manager, items in leftovers(self._declaration.body, live):
            if manager not in self.manifest_set.take_over_from:
                self._warn(
                    f"it also has {describe(items)} from {manager}; to remove what the manifest does not have, "
                    f"set take_over_from: [{manager}], and to keep it, patch: true"
                )

    def _declare(self, target: Target) -> None:
        self._target = target
        self._declaration = Declaration(self.context, self.manifest_set, target)
        self._takeover = Takeover(self.context, self.manifest_set, target, self._declaration)

    def _report_missing(self) -> None:
        if not self.context.check_mode:
            raise Failure("it does not exist, and patch creates nothing; create it first")
        self._warn("it does not exist, and patch creates nothing; check mode assumes that it will be there")

    def _create(self, desired: Object) -> Object:
        body = {**desired, "metadata": {**desired["metadata"], **_CREATE_ONLY}}
        if self.can_dry_run or not self.context.check_mode:
            desired = self.write(
                lambda dry_run: self.api.apply(self.ref, body, self.manifest_set.manager, dry_run=dry_run),
                lambda: desired,
            )
        self.changed = True
        return desired

    def _update(self, live: Object) -> Object:
        if self.manifest_set.append:
            self._learn_defaults(self._plan(live))
        plan = self._plan(live)
        replaced = self._replaced_keys(plan)
        self._check_may_apply(plan, replaced)
        self._save_theirs(live, replaced)
        if plan.overrides is None and self._declaration.stays_headless(plan.reassigned):
            return self._recreate(plan, "spec.clusterIP cannot change from None to an address")
        try:
            after = self._apply(plan)
        except Refusal as refusal:
            if refusal.immutable_fields:
                return self._recreate(plan, f"{', '.join(refusal.immutable_fields)} cannot change", f" ({refusal})")
            plan = self._repaired(plan, refusal)
            after = self._apply(plan)
        if self._is_binding and after["roleRef"] != live["roleRef"]:
            # Only a prediction that the server has not seen gets here.
            return self._recreate(plan, "roleRef cannot change")
        if self.is_unvalidated and plan.taken.predecessors:
            after = self._with_what_may_be_defaults(plan, after)
        if self.is_unvalidated and self.ref.resource == JOB and _has_other_pods(live, after):
            return self._recreate(plan, "spec.template cannot change")
        if self.is_unvalidated and self.manifest_set.recreate and self.context.report.is_for_plan:
            reason = "only a dry run, which takes the right to write, shows whether it can be changed in place"
            self.context.report.note_unknown("recreate", self.ref, reason)
        for warning in plan.warnings(after):
            self._warn(warning)
        return after

    def _with_what_may_be_defaults(self, plan: UpdatePlan, predicted: Object) -> Object:
        """Return a takeover's prediction with the fields that it drops. Only a dry run shows which come back."""
        kept = with_defaults(predicted, content_of(plan.live), plan.live)
        if self.context.report.is_for_plan and kept.get("spec") != predicted.get("spec"):
            reason = f"only a dry run shows which fields of {', '.join(plan.taken.predecessors)} are defaults, and stay"
            self.context.report.note_unknown("roll" if is_workload(self.ref) else "change", self.ref, reason)
        return kept if self.ref.resource not in (SECRET, CONFIG_MAP) else predicted

    def _learn_defaults(self, plan: UpdatePlan) -> None:
        draft = merge(plan.desired, plan.reassigned, self.manifest_set.manager)
        # The apply then meets the same refusal, and deals with it.
        with suppress(Refusal):
            self._declaration.learn_defaults(plan.live, self.dry_run_patch(plan.live, draft))

    def _with_defaults(self, plan: UpdatePlan) -> Object | None:
        """Return the object as the server would store it. None in check mode, if the server cannot try that."""
        draft = merge(plan.desired, plan.reassigned, self.manifest_set.manager)
        try:
            dry_run_result = self.dry_run_patch(plan.live, draft)
        except Refusal:
            return draft
        return None if dry_run_result is draft else dry_run_result

    def _apply(self, plan: UpdatePlan) -> Object:
        is_reapplied = self._declaration.is_reapplied(plan.live)
        return self.apply(plan.live, plan.reassigned, plan.desired, is_reapplied=is_reapplied)

    def _plan(self, live: Object) -> UpdatePlan:
        return plan_update(
            self.manifest_set,
            self._declaration,
            live,
            self._takeover.taken(live),
            is_always_own=self._target.manifest.is_always_own,
            is_autoscaled=self._is_autoscaled,
        )

    def _is_autoscaled(self) -> bool:
        is_declared = self._target.is_autoscaled or self.ref in self.context.other_items.autoscaled
        return is_declared or may_have_autoscaler(self.api, self.ref)

    def _replaced_keys(self, plan: UpdatePlan) -> list[str]:
        """Return the keys whose values a Secret would lose."""
        if self.ref.resource != SECRET:
            return []
        after = merge(plan.desired, plan.reassigned, self.manifest_set.manager)
        return [key for key, value in plan.live.get("data", {}).items() if dig(after, "data", key) != value]

    def _check_may_apply(self, plan: UpdatePlan, replaced: list[str]) -> None:
        live, desired = plan.live, plan.desired
        check(self.overwrite(live, replaced))
        Appending(self.manifest_set, plan.body, live).check_nothing_is_dropped(lambda: self._with_defaults(plan))
        if self.ref.resource == SECRET and "ownerReferences" in desired["metadata"]:
            with about("a manifest cannot give it an owner, which could get it deleted"):
                check(self.deletion(Act.RECREATE, live, desired, is_borrowed=False))
        self._takeover.check_may_join(live, desired, plan.taken)

    def _save_theirs(self, live: Object, replaced: list[str]) -> None:
        """Save the values that a Secret would lose, and that neither a set nor another module of ours has written."""
        stored = Stored(live)
        applied = union(*(fields_of(entry) for entry in entries_of(live) if set_of(entry))).get("f:data", {})
        theirs = [key for key in replaced if key in stored.foreign_keys and f"f:{key}" not in applied]
        save_replaced(self.context, self.ref, stored, theirs)

    def _repaired(self, plan: UpdatePlan, refusal: Refusal) -> UpdatePlan:
        """Return the plan that also removes what is in its way, or raise `refusal`. No key of a Secret ever is."""
        is_repairable = refusal.invalid_fields and self.ref.resource != SECRET
        obstacles = find_obstacles(plan, lambda draft: self.dry_run_patch(plan.live, draft)) if is_repairable else []
        if not obstacles:
            raise refusal
        return plan.removing(obstacles)

    @property
    def _own_mark(self) -> dict[str, str]:
        return ownership_marks(self.manifest_set, self._declaration.body, None)

    @property
    def _is_binding(self) -> bool:
        return self.ref.identity[:2] in ((RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding"))

    def _recreate(self, plan: UpdatePlan, problem: str, detail: str = "") -> Object:
        live = plan.live
        if self.manifest_set.patch:
            raise Failure(f"{problem}{detail}, and patch recreates nothing")
        planned = self.deletion(Act.RECREATE, live, plan.desired, is_borrowed=plan.overrides is not None)
        with about(f"{problem}, and it cannot be recreated"):
            check(planned)
        sets_a_login = self.ref.resource == JOB and bool(self._target.checksums)
        has_run = (self.manifest_set.run_jobs_once or sets_a_login) and job_result(self.ref, live) is not None
        if sets_a_login and not has_run:
            # Its pod could set an old password after the new Job has set the new one.
            raise Failure(
                "it is still running as it was before; run again when it has ended, or delete it and its pods"
            )
        if not (self.manifest_set.recreate or self._is_binding or has_run):
            raise Failure(f"{problem}{detail}; set recreate to delete it and create it again")
        is_scaled_by_others = (
            value_at(plan.body, REPLICAS) is None and value_at(live, REPLICAS) and self._is_autoscaled()
        )
        also_ignored: list[Pointer] = [("spec", "replicas")] if is_scaled_by_others else []
        replacement = self._declaration.for_replacing(live, also_ignored, self._own_mark)
        self.reason = problem
        self.delete_for_recreation(planned, replacement)
        if owns_its_claims(live) and dig(live, "spec", "selector") != dig(plan.body, "spec", "selector"):
            self._warn("its old pods stay, so that their claims do; delete the pods to let the new ones start")
        if not self.context.check_mode:
            return self._create(replacement)
        # No dry run works while the old object exists. Every manager's fields go with it, and the defaults come back.
        manager = self.manifest_set.manager
        return merge(replacement, transfer(live, manager, fields_of), manager, keeps_defaults=True)

    def _warn(self, message: str) -> None:
        self.context.report.warn(f"{self.ref}: {message}")


def _has_other_pods(job: Object, predicted: Object) -> bool:
    """Say whether a Job's template would change, which Kubernetes allows only in parts, and while it is suspended."""
    return dig(job, "spec", "template") != dig(predicted, "spec", "template") and not dig(job, "spec", "suspend")
