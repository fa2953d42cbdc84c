"""Opens the Vault file on the controller for restore_secrets."""

from __future__ import annotations

import json

from ..module_utils._backup.restore_secrets import OPERATION
from ..module_utils._failure import Failure
from ..module_utils._task.operation import Params
from ..plugin_utils._action import Result
from ..plugin_utils._kept_items import KeptItemsAction
from ..plugin_utils._vault_file import VaultFile


class ActionModule(KeptItemsAction):
    operation = OPERATION

    def perform_on_items(self, arguments: Params) -> Result:
        params = self.operation.validate({**arguments, "_history": ""})
        file = VaultFile(self.project_path(params["path"]), self._loader._vault)
        history = file.read()
        if history is None:
            raise Failure(f"the backup {file.path} does not exist")
        return super().perform_on_items({**arguments, "_history": json.dumps(history)})
