"""What `site` includes: the roles, and the steps around them. A run that needs no such step gets no task for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..module_utils._jobs.job import Job
from ..module_utils._run.execute import Result
from . import _auto_backup
from ._action import OperationAction
from ._preparation import PreparedItem, PreparedRole

# In playbooks/roles, since they are of no use in any other play.
_BACKUP, _ROTATION = "operatorless_auto_backup", "operatorless_rotation"


def site_steps(action: OperationAction, roles: Mapping[Job, PreparedRole]) -> list[Result]:
    steps = [_step(job.role, f"operatorless.k8s.{job.role}", "converge") for job in roles]
    if repeated_roles(action, roles):
        steps.append(_step("the stages of rotations", _ROTATION, "stages"))
    if _auto_backup.is_wanted(action, roles):
        steps = [_step("before the roles", _BACKUP, "before"), *steps, _step("after the roles", _BACKUP, "after")]
    has_own_time = any(item.options.get("rotate_before") for role in roles.values() for item in role.items)
    if has_own_time or action.rotate_before:
        steps.append(_step("older credentials", _ROTATION, "older"))
    return steps


def in_two_parts(steps: Sequence[Mapping[str, str]]) -> tuple[list[Mapping[str, str]], list[Mapping[str, str]]]:
    """Return the steps up to the last role, and the rest, which begin with another turn of the repeated roles."""
    end = next((at for at, step in enumerate(steps) if step["tasks"] == "stages"), len(steps))
    rest = [{**step, "tasks": "stage"} if step["tasks"] == "stages" else step for step in steps[end:]]
    return list(steps[:end]), rest


def repeated_roles(action: OperationAction, roles: Mapping[Job, PreparedRole]) -> list[str]:
    """Return the role that has a login, and after it those that may follow its stages. Check mode takes only one."""
    staged = [job for job, role in roles.items() if any(map(_may_have_stages, role.items))]
    if action.is_check_mode or not staged:
        return []
    return [staged[0].role, *(job.role for job in roles if job.applies_sets or job.may_follow == staged[0].role)]


def _may_have_stages(item: PreparedItem) -> bool:
    return "fields" in item.unknown or bool(item.footprint and item.footprint.has_stages)


def _step(name: str, role: str, tasks: str) -> Result:
    return {"name": name, "role": role, "tasks": tasks}
