"""Runs release_secrets on the controller where it can."""

from __future__ import annotations

from dataclasses import replace

from ..module_utils._backup.release_secrets import OPERATION
from ..module_utils._run.execute import Result
from ..plugin_utils._backup_action import KeptItemsAction
from ..plugin_utils._preparation import PreparedRole
from ..plugin_utils._reports import report_entry
from ..plugin_utils._run_state import RunState, StepResult


class ActionModule(KeptItemsAction):
    operation = OPERATION

    def covered(self, state: RunState, role: PreparedRole, /) -> PreparedRole:
        return replace(role, items=[item for item in role.items if item.label in state.to_release])

    def without_items(self, _roles: list[str], /) -> Result:
        """Connect to no cluster, since the teardown's items may all be for clusters of their own."""
        return {"changed": False}

    def conclude(self, state: RunState, result: Result, /) -> Result:
        """Fail the task if this has failed, since the roles must then remove no owner."""
        step = StepResult.of("owners of kept Secrets", [report_entry([result])], state.wording)
        state.steps["release"] = replace(step, lines=[*step.lines, "Namespaces are always kept."], clusters=())
        state.is_over = step.has_failed
        return result
