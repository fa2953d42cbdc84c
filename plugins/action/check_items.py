"""Checks the playbooks' variables on the controller, and plans which roles run, in which order."""

from __future__ import annotations

from collections.abc import Sequence

from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._failure import Failure
from ..module_utils._jobs.all_jobs import BY_ROLE, JOBS
from ..module_utils._jobs.job import Job
from ..module_utils._task.operation import Operation, Params
from ..plugin_utils._action import OperationAction, Result
from ..plugin_utils._auto_backup import site_steps
from ..plugin_utils._item_check import CheckedItem, ItemCheck
from ..plugin_utils._reports import role_lines
from ..plugin_utils._selection import PREFIX, near_misses, selected_roles


class ActionModule(OperationAction):
    operation = Operation(
        lambda _params, _task: None, {"playbook": {"type": "str", "required": True}}, common_options={}
    )

    _supports_async = False

    def perform(self, arguments: Params) -> Result:
        playbook = self.operation.validate(arguments)["playbook"]
        misses = {
            name: f"{name} is not a variable of this collection; did you mean {meant}?"
            for name, meant in near_misses(self.variables)
        }
        result = {"changed": False, "warnings": [miss for name, miss in misses.items() if not name.startswith(PREFIX)]}
        try:
            if refused := [miss for name, miss in misses.items() if name.startswith(PREFIX)]:
                raise Failure("\n".join(refused))
            return {**result, **self._plan(playbook)}
        except Failure as failure:
            return {**result, "failed": True, "msg": str(failure)}

    def _plan(self, playbook: str) -> Result:
        check = ItemCheck(self)
        with_items = [job for job in JOBS if check.has_items(job)]
        jobs = self._selected(with_items)
        if playbook in ("backup", "restore", "credentials"):
            return _roles(jobs)
        if not jobs:
            # The tags are meant for another play, so not even a Secret is freed from its owner.
            return {**_roles([]), "keeping": []}
        if playbook == "teardown":
            return self._plan_teardown(check, jobs, with_items)

        items = [item for job in with_items for item in check.check_role(job)]
        clusters = list(dict.fromkeys(filter(None, (item.cluster for item in items if item.job in jobs))))
        if playbook == "site" and any(item.mistakes for item in items if item.job in jobs):
            return {**_roles([]), "clusters": clusters, **self._refusal(jobs, items)}
        jobs = _in_order(jobs, items)
        more = site_steps(self, jobs) if playbook == "site" else {"on_expiry": self.switch(f"{PREFIX}drift_on_expiry")}
        return {**_roles(jobs), **more, "clusters": clusters, "footprints": _for_sets(items)}

    def _refusal(self, jobs: Sequence[Job], items: Sequence[CheckedItem]) -> Result:
        """Return the summary's lines, and the report of each role that has a mistake."""
        lines, reports = [], {}
        for job in jobs:
            own = [item for item in items if item.job is job]
            if not any(item.mistakes for item in own):
                lines.append(f"{job.role}: not reached")
                continue
            reports[job.role] = [item.report_entry(item.name or item.label) for item in own]
            lines += role_lines(job.role, [item.report_entry(item.title) for item in own], [], drift=False)
        return {"has_failed": True, "lines": lines, **self.published(reports)}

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

    def _plan_teardown(self, check: ItemCheck, jobs: list[Job], with_items: list[Job]) -> Result:
        removes_secrets = boolean(self.variable("operatorless_teardown_secrets", default=False), strict=False)
        removed = [job for job in jobs if removes_secrets or not job.outlasts_teardown]
        staying = [job for job in with_items if job not in removed]
        # What stays is handed over by a set that it has left. A mistake there must not hold up the teardown.
        items = [item for job in staying for item in check.check_role(job) if item.footprint]
        return {
            **_roles(removed[::-1]),
            "keeping": [job.role for job in with_items if job in staying or not job.outlasts_teardown],
            "lines": [f"{job.role}: kept" for job in jobs if job not in removed],
            "footprints": [item.for_sets() for item in items],
        }


def _roles(jobs: Sequence[Job]) -> Result:
    return {"roles": [job.role for job in jobs], "steps": [], "result_variables": [job.result_variable for job in jobs]}


def _in_order(jobs: Sequence[Job], items: Sequence[CheckedItem]) -> list[Job]:
    """Move a role forward only if one that may follow it uses what it declares."""
    footprints = {job.role: [item.footprint for item in items if item.job is job and item.footprint] for job in jobs}
    roles = list(footprints)
    for job in jobs:
        if job.may_follow is not None and job.may_follow in roles:
            used = {ref for footprint in footprints[job.role] for ref in footprint.uses}
            if any(used.intersection(footprint.declares) for footprint in footprints[job.may_follow]):
                roles.remove(job.may_follow)
                roles.insert(roles.index(job.role), job.may_follow)
    return [BY_ROLE[role] for role in roles]


def _for_sets(items: Sequence[CheckedItem]) -> list[Result]:
    """Only a set that has another item beside it needs to know."""
    has_set = any(item.job.applies_sets for item in items)
    return [item.for_sets() for item in items] if has_set and len(items) > 1 else []
