"""Adds what backup_secrets has read to the Vault file on the controller."""

from __future__ import annotations

from contextlib import nullcontext
from datetime import UTC, datetime

from ..module_utils._backup.backup_secrets import OPERATION
from ..module_utils._backup.history import extended, overtaken_versions, surprises, with_earlier_versions
from ..module_utils._backup.origins import Version
from ..module_utils._failure import Failure
from ..module_utils._run.execute import Result
from ..module_utils._task.operation import Params
from ..module_utils._task.report import SECRETS
from ..plugin_utils._kept_items import KeptItemsAction
from ..plugin_utils._vault_file import VaultFile


class ActionModule(KeptItemsAction):
    operation = OPERATION

    _supports_async = False

    def perform_on_items(self, arguments: Params) -> Result:
        params = self.operation.validate(arguments)
        file = VaultFile(self.project_path(params["path"]), self.vault)
        if self.step:
            # A wrong ID must show before the roles make values, even if there is nothing to save yet.
            file.password(params["vault_id"])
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
            known = self.step.already_saved() if self.step and self.is_check_mode else ()
            saved = sorted(name for name in longer if longer[name] != in_file.get(name) and name not in known)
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
        if SECRETS not in result and not result.get("failed"):
            raise Failure("the module's result was hidden, so nothing was saved; it is safe without no_log")
        current, identities = result.pop(SECRETS, (None, {}))
        return result, current, identities
