"""Server-side apply of one object, with no request at all if it is converged."""

from __future__ import annotations

from ..._client.errors import Refusal
from ..._failure import Failure, about
from ..._objects.compare import merge
from ..._objects.fieldsets import describe
from ..._objects.managers import SET_MANAGER_PREFIX, entries_of, fields_of, owned_by, set_of
from ..._objects.metadata import MANAGER, content_of, dig, labels_of, owns_its_claims
from ..._objects.resources import SECRET, Object
from ..._task.context import Task
from ..._task.report import Outcome
from ..._wait.readiness import job_result
from ..._write.change import refuse_if_being_deleted
from ..._write.guards import Act, check
from .. import ownership
from ..manifest import RBAC
from ..manifest_set import PART_OF, ManifestSet
from ..set_change import SetChange
from ..targets import Target
from .autoscaling import may_have_autoscaler
from .declaration import Declaration
from .inherit import Inheritance, inherit, inherit_whole_spec, leftovers
from .repair import Search
from .update_plan import UpdatePlan, plan_update

# No stored object has this version. So the server creates the object, or answers 409 if someone else just has.
_CREATE_ONLY = {"resourceVersion": "1"}


class Apply(SetChange):
    def __init__(self, task: Task, manifest_set: ManifestSet, target: Target, live: Object | None) -> None:
        super().__init__(task, manifest_set, target.ref, live)
        self._target = target
        self._declaration = Declaration(task, manifest_set, target.ref, target.manifest.body)
        self.origin = target.manifest.origin
        self.declared = {*labels_of(self._declaration.body), PART_OF, *task.annotations}

    def is_needed(self, live: Object | None) -> bool:
        refuse_if_being_deleted(live)
        if live is None or not self._declaration.is_held_by(live) or self._inheritance(live).heir is not live:
            return True
        return self._declaration.stays_headless(live) and ownership.is_own(self.manifest_set, live)

    def carry_out(self, live: Object | None) -> Object | None:
        if live is None and self.manifest_set.patch:
            self._report_missing()
            return None
        if live is None:
            return self._create()
        after = self._update(live)
        # The first apply to an object without managedFields shows whose its fields are.
        has_more_to_inherit = (
            self._target.manifest.owns_whole_spec and inherit_whole_spec(self.manifest_set, after) is not after
        )
        return self._update(after) if has_more_to_inherit and not self.task.check_mode else after

    def warn_of_leftovers(self, outcome: Outcome) -> None:
        """Name what another tool still has beside the manifest's own items, such as a container that was renamed."""
        live = outcome.before if self.task.check_mode else outcome.after
        if (
            live is None
            or outcome.after is None
            or self.manifest_set.patch
            or ownership.is_own(self.manifest_set, outcome.after)
        ):
            return
        for manager, items in leftovers(self._declaration.body, live):
            if manager not in self.manifest_set.take_over_from:
                self._warn(
                    f"it also has {describe(items)} from {manager}; to remove what the manifest does not have, "
                    f"set take_over_from: [{manager}], and to keep it, patch: true"
                )

    def _report_missing(self) -> None:
        if not self.task.check_mode:
            raise Failure("it does not exist, and patch creates nothing; create it first")
        self._warn("it does not exist, and patch creates nothing; check mode assumes that it will be there")

    def _create(self) -> Object:
        desired = self._new_object()
        body = {**desired, "metadata": {**desired["metadata"], **_CREATE_ONLY}}
        if self.can_dry_run or not self.task.check_mode:
            desired = self.write(
                lambda dry_run: self.api.apply(self.ref, body, self.manifest_set.manager, dry_run=dry_run),
                lambda: desired,
            )
        self.changed = True
        return desired

    def _new_object(self) -> Object:
        return self._declaration.for_creation(ownership.marks(self.manifest_set, None))

    def _update(self, live: Object) -> Object:
        plan = self._plan(live)
        self._check_may_apply(plan)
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
        for warning in plan.warnings(after):
            self._warn(warning)
        return after

    def _apply(self, plan: UpdatePlan) -> Object:
        is_reapplied = self._declaration.is_reapplied(plan.live)
        return self.apply(plan.live, plan.reassigned, plan.desired, is_reapplied=is_reapplied)

    def _plan(self, live: Object) -> UpdatePlan:
        inheritance = self._inheritance(live)
        if inheritance.predecessors and (refusal := self._refusal_of_manifest_alone()):
            if named := [each for each in inheritance.predecessors if each in self.manifest_set.take_over_from]:
                raise Failure(
                    f"it cannot be taken over from {', '.join(named)}, because the manifest is not a whole object "
                    f"({refusal}); complete it, or apply it in an item with patch: true"
                )
            inheritance = self._with_whole_spec(Inheritance(live, [], is_whole=False))
        return plan_update(
            self.manifest_set,
            self._declaration,
            live,
            inheritance,
            is_always_own=self._target.manifest.is_always_own,
            is_autoscaled=self._is_autoscaled,
        )

    def _is_autoscaled(self) -> bool:
        is_declared = self._target.is_autoscaled or self.ref in self.manifest_set.site.autoscaled
        return is_declared or may_have_autoscaler(self.api, self.ref)

    def _inheritance(self, live: Object) -> Inheritance:
        named = list(self.manifest_set.take_over_from)
        if (giver := self._set_that_hands_over(live)) and owned_by(live, self.manifest_set.manager) is None:
            named.append(f"{SET_MANAGER_PREFIX}{giver}")
        return self._with_whole_spec(inherit(self.manifest_set, self._declaration.body, live, named))

    def _with_whole_spec(self, inheritance: Inheritance) -> Inheritance:
        if not self._target.manifest.owns_whole_spec:
            return inheritance
        return inheritance._replace(heir=inherit_whole_spec(self.manifest_set, inheritance.heir))

    def _set_that_hands_over(self, live: Object) -> str | None:
        return self.manifest_set.site.set_that_dropped(self.ref, labels_of(live).get(PART_OF))

    def _refusal_of_manifest_alone(self) -> Refusal | None:
        """Tell a fragment from a whole object, by whether the server would create it."""
        try:
            self.api.create(self.ref, content_of(self._new_object()), MANAGER, dry_run=True)
        except Refusal as refusal:
            if refusal.is_transient:
                raise
            is_denied = refusal.lacks_permission and not self.task.check_mode
            return refusal if refusal.lacks_required_fields or is_denied else None
        return None

    def _check_may_apply(self, plan: UpdatePlan) -> None:
        live, desired = plan.live, plan.desired
        after = merge(desired, plan.reassigned, self.manifest_set.manager) if self.ref.resource == SECRET else {}
        stored = live.get("data", {}) if after else {}
        check(self.overwrite(live, [key for key, value in stored.items() if dig(after, "data", key) != value]))
        if after and "ownerReferences" in desired["metadata"]:
            with about("a manifest cannot give it an owner, which could get it deleted"):
                check(self.deletion(Act.RECREATE, live, desired, is_borrowed=False))
        takes_the_label = PART_OF in labels_of(desired) and self._declaration.other_applyset(live)
        if takes_the_label and not self._set_that_hands_over(live):
            self._check_succeeds_the_other_applyset(plan)

    def _check_succeeds_the_other_applyset(self, plan: UpdatePlan) -> None:
        label = ("f:metadata", "f:labels", f"f:{PART_OF}")
        holder = next((set_of(each) for each in entries_of(plan.live) if dig(fields_of(each), *label) == {}), None)
        if holder is None or holder == self.manifest_set.name:
            raise Failure(f"it belongs to another ApplySet; to move it, remove its label {PART_OF}")
        if f"{SET_MANAGER_PREFIX}{holder}" not in plan.inheritance.predecessors:
            raise Failure(
                f"it belongs to another ApplySet, that of the set {holder}. If that set was renamed or is to give it "
                f"up, add take_over_from: [{SET_MANAGER_PREFIX}{holder}] to this one; afterwards, running {holder} "
                "with prune and state: withdrawn removes what is left of it"
            )

    def _repaired(self, plan: UpdatePlan, refusal: Refusal) -> UpdatePlan:
        """Return the plan that also removes what is in its way, or raise `refusal`. No key of a Secret ever is."""
        live = plan.live

        def validate(draft: Object) -> list[str]:
            try:
                self.rehearse(live, draft)
            except Refusal as answer:
                if answer.is_transient:
                    raise
                # A refusal that names no field is no step forward.
                return answer.invalid_fields or [*refusal.invalid_fields, ""]
            return []

        if refusal.invalid_fields and self.ref.resource != SECRET:
            owners = [fields_of(entry) for entry in entries_of(live)]
            spares_items = self.manifest_set.patch and not self._declaration.is_reapplied(live)
            search = Search(plan.desired, owners, validate, plan.ignored, spares_items)
            if obstacles := search.obstacles(merge(plan.desired, plan.reassigned, self.manifest_set.manager)):
                return plan.removing(obstacles)
        raise refusal

    @property
    def _is_binding(self) -> bool:
        return self.ref.identity[:2] in ((RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding"))

    def _recreate(self, plan: UpdatePlan, problem: str, detail: str = "") -> Object:
        live = plan.live
        if self.manifest_set.patch:
            raise Failure(f"{problem}{detail}, and patch recreates nothing")
        threat = self.deletion(Act.RECREATE, live, plan.desired, is_borrowed=plan.overrides is not None)
        with about(f"{problem}, and it cannot be recreated"):
            check(threat)
        has_run = self.manifest_set.run_jobs_once and job_result(self.ref, live) is not None
        if not (self.manifest_set.recreate or self._is_binding or has_run):
            raise Failure(f"{problem}{detail}; set recreate to delete it and create it again")
        self.clear_the_way(threat, self._new_object())
        if owns_its_claims(live) and dig(live, "spec", "selector") != dig(plan.body, "spec", "selector"):
            self._warn("its old pods stay, so that their claims do; delete the pods to let the new ones start")
        return self._new_object() if self.task.check_mode else self._create()

    def _warn(self, message: str) -> None:
        self.task.report.warn(f"{self.ref}: {message}")
