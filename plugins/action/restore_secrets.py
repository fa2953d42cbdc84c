"""Opens the Vault file on the controller for restore_secrets."""

from __future__ import annotations

import json

from cryptography.fernet import Fernet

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
        file = VaultFile(self.project_path(params["path"]), self.vault)
        history = file.read()
        if history is None and self.step:
            warning = f"the backup {file.path} does not exist, so nothing is restored; that is right for a first run"
            return {"changed": False, "path": str(file.path), "warnings": [warning]}
        if history is None:
            raise Failure(f"the backup {file.path} does not exist")
        arguments = {**arguments, "_history": json.dumps(history)}
        if not self.step:
            return super().perform_on_items(arguments)

        seal = Fernet.generate_key()
        result = {**super().perform_on_items({**arguments, "_seal": seal.decode()}), "path": str(file.path)}
        if sealed := result.pop("_sealed", None):
            # The roles get it from this task's result, which -v prints.
            result["assumed"] = self.vault.encrypt(Fernet(seal).decrypt(sealed), file.password(None)[1]).decode()
        return result
