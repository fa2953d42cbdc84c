"""Opens the Vault file on the controller for restore_secrets."""

from __future__ import annotations

import json

from ..module_utils._backup.restore_secrets import OPERATION
from ..module_utils._failure import Failure
from ..module_utils._task.operation import Params
from ..plugin_utils._action import OperationAction, Result
from ..plugin_utils._kept_items import with_role_items
from ..plugin_utils._vault_file import VaultFile


class ActionModule(OperationAction):
    operation = OPERATION

    def perform(self, arguments: Params) -> Result:
        arguments = with_role_items(self, arguments)
        params = self.operation.validate({**arguments, "_history": ""})
        file = VaultFile(self.project_path(params["path"]), self._loader._vault)
        history = file.read()
        if history is None:
            raise Failure(f"the backup {file.path} does not exist")
        return super().perform({**arguments, "_history": json.dumps(history)})
