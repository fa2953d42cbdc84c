"""Adds what backup_secrets has read to the Vault file on the controller."""

from __future__ import annotations

import json
from contextlib import nullcontext
from datetime import UTC, datetime

from cryptography.fernet import Fernet

from ..module_utils._backup.backup_secrets import OPERATION
from ..module_utils._backup.history import extended, overtaken_versions, surprises, with_earlier_versions
from ..module_utils._backup.items import kept_items
from ..module_utils._backup.origins import Version
from ..module_utils._failure import Failure
from ..module_utils._jobs.backup_policy import backup_name
from ..module_utils._task.operation import Params
from ..plugin_utils._action import Result
from ..plugin_utils._kept_items import KeptItemsAction
from ..plugin_utils._vault_file import VaultFile


class ActionModule(KeptItemsAction):
    operation = OPERATION

    _supports_async = False

    def perform_on_items(self, arguments: Params) -> Result:
        params = self.operation.validate(arguments := {**arguments, "_seal": Fernet.generate_key().decode()})
        file = VaultFile(self.project_path(params["path"]), self.vault)
        if self.step:
            # A wrong ID must show before the roles make values, even if there is nothing to save yet.
            file.password(params["vault_id"])
        if self.step and self.step.is_last and self.is_check_mode:
            return {**_predicted(params, self.step.changed_by_roles()), "path": str(file.path)}
        earlier = file.read() or {}
        result, current, identities = self._read_cluster(arguments)
        if current is None:
            return {**result, "path": str(file.path)}
        with nullcontext() if self._task.check_mode else file.locked():
            history = in_file = file.read() or {}
            if overtaken := overtaken_versions(earlier, in_file, current):
                # No other backup can get in between while the lock is held.
                result, current, identities = self._read_cluster(arguments)
                current = current or {}
                history = with_earlier_versions(earlier, in_file, overtaken, current)
            longer = extended(history, current, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}")
            saved = sorted(name for name in longer if longer[name] != in_file.get(name))
            if saved and not self._task.check_mode:
                file.write(longer, params["vault_id"])
        warnings = [*result.get("warnings", ()), *dict.fromkeys(surprises(history, current, identities))]
        result.update(changed=bool(saved), saved=saved, warnings=warnings, path=str(file.path))
        if not (longer or result.get("failed") or self.step):
            result.update(failed=True, msg=f"{result['cluster']} has none of the Secrets named, so there is no backup")
        return result

    def _read_cluster(self, arguments: Params) -> tuple[Result, dict[str, Version] | None, dict[str, list[str]]]:
        """Return the result, the Secrets unless it has failed altogether, and their identities."""
        result = super().perform_on_items(arguments)
        sealed = result.pop("_sealed", None)
        if sealed is None and result.get("failed"):
            return result, None, {}
        if sealed is None:
            raise Failure("the module's result was hidden, so nothing was saved; it is safe without no_log")
        current, identities = json.loads(Fernet(arguments["_seal"]).decrypt(sealed))
        return result, current, identities


def _predicted(params: Params, changed: set[str]) -> Result:
    """Return what would be new to the backup, had the roles really made their changes."""
    saved = sorted(
        {backup_name(ref) for item in kept_items(params) for ref in item.policy.secrets if str(ref) in changed}
    )
    return {"changed": bool(saved), "saved": saved}
