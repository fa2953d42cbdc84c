"""Adds what backup_secrets has read to the Vault file on the controller."""

from __future__ import annotations

import json
from contextlib import nullcontext
from datetime import UTC, datetime

from cryptography.fernet import Fernet

from ..module_utils._backup import history as backup
from ..module_utils._backup.backup_secrets import OPERATION
from ..module_utils._failure import Failure
from ..module_utils._task.operation import Params
from ..plugin_utils._action import OperationAction, Result
from ..plugin_utils._kept_items import with_role_items
from ..plugin_utils._vault_file import VaultFile


class ActionModule(OperationAction):
    operation = OPERATION

    _supports_async = False

    def perform(self, arguments: Params) -> Result:
        arguments = with_role_items(self, arguments)
        params = self.operation.validate(arguments := {**arguments, "_seal": Fernet.generate_key().decode()})
        file = VaultFile(self.project_path(params["path"]), self._loader._vault)
        result: Result = {**super().perform(arguments), "path": str(file.path)}
        sealed = result.pop("_sealed", None)
        if sealed is None and result.get("failed"):
            return result
        if sealed is None:
            raise Failure("the module's result was hidden, so nothing was saved; it is safe without no_log")
        current = json.loads(Fernet(params["_seal"]).decrypt(sealed))

        with nullcontext() if self._task.check_mode else file.locked():
            history = file.read() or {}
            extended = backup.extended(history, current, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}")
            saved = sorted(name for name in current if extended[name] != history.get(name))
            if saved and not self._task.check_mode:
                file.write(extended, params["vault_id"])
        warnings = [*result.get("warnings", ()), *dict.fromkeys(backup.surprises(history, current))]
        result.update(changed=bool(saved), saved=saved, warnings=warnings)
        if not (extended or result.get("failed")):
            result.update(failed=True, msg=f"{result['cluster']} has none of the Secrets named, so there is no backup")
        return result
