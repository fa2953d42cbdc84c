"""Starts a playbook's run: checks its variables, prepares its items, and plans which roles run, in which order."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Mapping, Sequence

from ..module_utils._features.all_features import BY_ROLE, JOBS
from ..module_utils._features.feature import Footprint, Job
from ..module_utils._input.failure import Failure
from ..module_utils._objects.mask import Mask
from ..module_utils._run.execute import Result
from ..module_utils._write.context import Neighbour, Operation, Params
from ..plugin_utils._action import OperationAction
from ..plugin_utils._conflicts import PREFIX, near_misses, selected_roles, without_conflicts
from ..plugin_utils._preparation import Connection, Listed, Preparation, PreparedItem, PreparedRole
from ..plugin_utils._reports import report_entry, role_lines
from ..plugin_utils._run_state import RunState, Step
from ..plugin_utils._site_steps import note_reads, plan_of_later_round, repeated_roles, site_steps

Roles = Mapping[Job, PreparedRole]

# Python would otherwise spend a tenth of a converged run looking for garbage as it exits. Only our playbooks load this.
atexit.register(gc.freeze)


class ActionModule(OperationAction):
    operation = Operation(
        lambda _params, _task: None,
        {
            "playbook": {"type": "str", "required": True},
            "_round": {"type": "int", "default": 1},
            "_rounds": {"type": "int", "default": 1},
        },
        common_options={},
    )

    _supports_async = False

    def perform(self, arguments: Params) -> Result:
        params = self.operation.validate(arguments)
        if params["_round"] > 1:
            return plan_of_later_round(self, is_last=params["_round"] == params["_rounds"])
        state, self._has_later_rounds = RunState(params["playbook"]), params["_rounds"] > 1
        misses = {
            name: f"{name} is not a variable of this collection; did you mean {meant}?"
            for name, meant in near_misses(self.variables)
        }
        result = {"changed": False, "warnings": [miss for name, miss in misses.items() if not name.startswith(PREFIX)]}
        try:
            if refused := [miss for name, miss in misses.items() if name.startswith(PREFIX)]:
                raise Failure("\n".join(refused))
            plan, roles = self._plan(state)
        except Failure as failure:
            return {**result, "failed": True, "msg": str(failure)}
        state.prepared = [job.role for job in roles]
        for job, role in roles.items():
            state.store_role(job.role, role)
        state.store()
        return {**result, "roles": [], "steps": [], "is_postponed": False, **plan, "state": state.key}

    def _plan(self, state: RunState) -> tuple[Result, Roles]:
        """Return what the playbook needs to know, and the roles that its tasks need."""
        lists = {job: Listed.of(self, job) for job in JOBS}
        self._lists = {job: listed for job, listed in lists.items() if listed.may_have_items}
        jobs = self._selected(list(self._lists))
        state.keeping = [job.role for job in jobs]
        if not jobs:
            # The tags are meant for another play, so not even a Secret is freed from its owner.
            return {}, {}
        self._connection_options = Connection.of(self)
        if state.playbook in ("site", "drift"):
            return self._plan_convergence(state, jobs)
        if state.playbook == "teardown":
            return self._plan_teardown(state, jobs)
        is_list = state.playbook == "credentials"
        sets = self._prepared([job for job in jobs if is_list and job.applies_sets], checks=True)
        self._lists = {job: listed.only_with(job.keeps_only_with) for job, listed in self._lists.items()}
        wanted = [job for job in jobs if job not in sets and (job.keeps or (is_list and job.renews))]
        return {}, {**sets, **self._prepared(wanted, checks=False)}

    def _selected(self, with_items: Sequence[Job]) -> list[Job]:
        if not with_items:
            variables = ", ".join(job.items_variable for job in JOBS)
            raise Failure(f"No role has items. Set one of {variables} in the inventory or with -e @vars.yml.")
        roles = selected_roles(self.variables, self._task.tags)
        jobs = [job for job in with_items if job.role in roles]
        if roles and not jobs:
            raise Failure(
                f"No role that the tags select has items; these have: {', '.join(job.role for job in with_items)}"
            )
        return jobs

    def _prepared(self, jobs: Sequence[Job], *, checks: bool, is_teardown: bool = False) -> dict[Job, PreparedRole]:
        preparation, roles = Preparation(self, {}, checks=checks, is_teardown=is_teardown), {}
        for job in jobs:
            self.reports_to_come = {each.report_variable for each in JOBS[: JOBS.index(job)]}
            roles[job] = preparation.prepare(job, self._lists[job], self._connection_options)
        return roles

    def _plan_convergence(self, state: RunState, jobs: list[Job]) -> tuple[Result, Roles]:
        everything = without_conflicts(self._prepared(list(self._lists), checks=True))
        roles = {job: everything[job] for job in jobs}
        items = [item for role in roles.values() for item in role.items]
        clusters = list(dict.fromkeys(item.cluster_signs[0] for item in items if item.cluster_signs))
        if state.playbook == "site" and any(item.mistakes for item in items):
            self.vaulted.update(each for role in roles.values() for each in role.all_vaulted.items())
            lines, reports = _refusal(roles, self.mask())
            state.steps["check"] = Step(lines, clusters, has_failed=True)
            return self.published(reports), {}
        jobs = _in_order(roles)
        steps = []
        if state.playbook == "site":
            in_order = {job: roles[job] for job in jobs}
            steps, state.repeated = site_steps(self, in_order), repeated_roles(self, in_order)
        on_expiry = state.playbook == "drift" and self.switch(f"{PREFIX}drift_on_expiry")
        state.steps["check"], state.fails_on_expiry = Step(clusters=clusters), on_expiry
        if any(job.applies_sets for job in jobs):
            state.store_neighbours(_as_neighbours([item for role in everything.values() for item in role.items]))
        reads = note_reads(self, roles) if self._has_later_rounds and not self.is_check_mode else 0
        if reads:
            state.postponed_steps, steps = steps, []
        plan = {"steps": steps, "repeated": state.repeated, "reads": reads, "is_postponed": bool(state.postponed_steps)}
        return {"roles": [job.role for job in jobs], **plan}, roles

    def _plan_teardown(self, state: RunState, jobs: list[Job]) -> tuple[Result, Roles]:
        removes_secrets = self.switch(f"{PREFIX}teardown_secrets", is_strict=False)
        removed = [job for job in jobs if removes_secrets or not job.outlasts_teardown]
        staying = self._prepared([job for job in self._lists if job not in removed], checks=True)
        roles = {**staying, **self._prepared(removed, checks=False, is_teardown=True)}
        state.keeping = [
            job.role for job in roles if not job.applies_sets and (job in staying or not job.outlasts_teardown)
        ]
        state.steps["check"] = Step([f"{job.role}: kept" for job in jobs if job not in removed])
        # What stays is handed over by a set that it has left. A mistake there must not hold up the teardown.
        known = [item for role in staying.values() for item in role.items if item.footprint and item.footprint.is_whole]
        state.store_neighbours(_as_neighbours(known))
        return {"roles": [job.role for job in reversed(removed)]}, roles


def _refusal(roles: Roles, mask: Mask) -> tuple[list[str], Result]:
    """Return the summary's lines, and the report of each role that has a mistake."""

    def entry(prepared: PreparedItem, name: str) -> Result:
        result = {"failed": bool(prepared.mistakes), "msg": mask.text("\n".join(prepared.mistakes)), "conditions": []}
        cluster = next(iter(prepared.cluster_signs), None)
        return report_entry([{**result, "cluster": cluster}], mask.text(name), prepared.item.namespace, ())

    lines, reports = [], {}
    for job, role in roles.items():
        if any(item.mistakes for item in role.items):
            reports[job.role] = [entry(each, each.item.name or each.item.label) for each in role.items]
            lines += role_lines(job.role, [entry(each, each.title) for each in role.items], [], drift=False)
        else:
            lines.append(f"{job.role}: not reached")
    return lines, reports


def _in_order(roles: Roles) -> list[Job]:
    """Return the jobs. One moves forward only if a role that may follow it uses what it declares."""
    footprints = {job.role: [item.footprint for item in role.items if item.footprint] for job, role in roles.items()}
    order = list(footprints)
    for job in roles:
        if job.may_follow is not None and job.may_follow in order:
            used = {ref for footprint in footprints[job.role] for ref in footprint.uses}
            if any(used.intersection(footprint.declares) for footprint in footprints[job.may_follow]):
                order.remove(job.may_follow)
                order.insert(order.index(job.role), job.may_follow)
    return [BY_ROLE[role] for role in order]


def _as_neighbours(items: Sequence[PreparedItem]) -> Sequence[Neighbour]:
    unknown = Footprint(is_whole=False)
    return [(each.footprint or unknown).as_neighbour(each.item.label, each.cluster_signs) for each in items]
