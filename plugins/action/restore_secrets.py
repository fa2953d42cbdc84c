"""Opens the Vault file on the controller for restore_secrets."""

from __future__ import annotations

import json
from collections.abc import Container

from ..module_utils._backup.history import History, with_values_hashed
from ..module_utils._backup.restore_secrets import OPERATION, names_to_restore
from ..module_utils._input.failure import Failure
from ..module_utils._run.execute import Result
from ..module_utils._write.context import Params
from ..plugin_utils._backup_action import KeptItemsAction, without_failure
from ..plugin_utils._reports import report_entry
from ..plugin_utils._run_state import RunState, StepResult


class ActionModule(KeptItemsAction):
    operation = OPERATION

    def perform_on_items(self, arguments: Params) -> Result:
        params = self.operation.validate({**arguments, "_history": ""})
        with self.backup_file(params) as file:
            file.check_has_password()
            history = file.read()
        if history is None and self.step:
            warning = f"the backup {file} does not exist, so nothing is restored; that is right for a first run"
            return {"changed": False, "path": str(file), "warnings": [warning]}
        if history is None:
            raise Failure(f"the backup {file} does not exist")
        if not self.step:
            return self._restore(arguments, history, names_to_restore(params, history))
        opened: set[str] = set()
        while needed := (result := self._restore(arguments, history, opened)).pop("_needs", None):
            opened.update(needed)
        return {**result, "path": file.source}

    def conclude(self, state: RunState, result: Result, /) -> Result:
        state.steps["restore"] = StepResult.of("restore", [report_entry([result])], state.wording)
        return without_failure(self, result)

    def _restore(self, arguments: Params, history: History, opened: Container[str]) -> Result:
        """Run the operation. As an ordinary module, it gets the values of the `opened` Secrets alone."""
        given = history if self.can_run_here() else with_values_hashed(history, but=opened)
        return super().perform_on_items({**arguments, "_history": json.dumps(given)})
