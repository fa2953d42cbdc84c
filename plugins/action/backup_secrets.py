"""Adds what backup_secrets has read to the Vault file on the controller."""

from __future__ import annotations

import time
from contextlib import nullcontext
from itertools import islice
from typing import NamedTuple

from ..module_utils._backup.backup_secrets import OPERATION
from ..module_utils._backup.history import (
    History,
    Version,
    extended,
    overtaken_versions,
    unexplained_changes,
    with_earlier_versions,
)
from ..module_utils._client.progress import pauses
from ..module_utils._input import times
from ..module_utils._input.failure import Failure
from ..module_utils._input.text import counted
from ..module_utils._run.execute import Result
from ..module_utils._write.context import Params
from ..module_utils._write.report import SECRETS
from ..plugin_utils._backup_action import KeptItemsAction, saved_lines, without_failure
from ..plugin_utils._reports import report_entry
from ..plugin_utils._run_state import RunState, StepResult
from ..plugin_utils._vault_file import VaultFile

_MOST_LOST_RACES = 60


class _Found(NamedTuple):
    result: Result
    # None if the read has failed altogether.
    secrets: dict[str, Version] | None
    identities: dict[str, list[str]]
    # Whether a rotation is about to start.
    is_due: bool


class ActionModule(KeptItemsAction):
    operation = OPERATION

    _supports_async = False

    def perform_on_items(self, arguments: Params) -> Result:
        params = self.operation.validate(arguments)
        self._vault_id: str | None = params["vault_id"]
        self._is_in_git = bool(params["repository"])
        with self.backup_file(params) as file:
            file.check_has_password()
            if self.step:
                # A wrong ID must show before the roles make values, even if there is nothing to save yet.
                file.password(params["vault_id"])
            earlier = file.read() or {}
            found = self._read_cluster(arguments)
            if found.secrets is None:
                return {**found.result, "path": str(file)}
            for pause in islice(pauses(0.1, 2), _MOST_LOST_RACES):
                with nullcontext() if self.is_check_mode else file.locked():
                    if result := self._add(file, earlier, found, arguments):
                        return {**result, "path": str(file)}
                time.sleep(pause)
            raise Failure(f"the backup {file} was not saved, because others keep pushing; run again")

    def conclude(self, state: RunState, result: Result, /) -> Result:
        entry = report_entry([result])
        saved = [f"Secret {name}" for name in result.get("saved", ())]
        lines = saved_lines("backup", saved, "would be saved" if self.is_check_mode else "saved", entry)
        if not entry["failed"]:
            lines.append(f"{result['path']} covers {counted(len(result['resources']), 'Secret')}")
        state.steps["backup"] = StepResult(
            lines, clusters=list(filter(None, [entry.get("cluster")])), has_failed=entry["failed"]
        )
        return without_failure(self, result)

    def _add(self, file: VaultFile, earlier: History, found: _Found, arguments: Params) -> Result | None:
        """Return None if another backup has won a race for the file."""
        history = in_file = file.read() or {}
        if overtaken := overtaken_versions(earlier, in_file, found.secrets or {}):
            # If another backup gets in between once more, the write fails.
            found = self._read_cluster(arguments)
            history = with_earlier_versions(earlier, in_file, overtaken, found.secrets or {})
        result, current = found.result, found.secrets or {}
        longer = extended(history, current, times.to_text(times.now()))
        known = self.step.already_saved() if self.step and self.is_check_mode else ()
        stored = in_file if file.exists else {}
        saved = sorted(name for name in longer if longer[name] != stored.get(name) and name not in known)
        # Only a push shows that the repository would take the values of a rotation.
        if (saved or found.is_due) and not (self.is_check_mode or file.write(longer, self._vault_id)):
            return None
        warnings = [
            *result.get("warnings", ()),
            *dict.fromkeys(unexplained_changes(history, current, found.identities)),
        ]
        result.update(changed=bool(saved), saved=saved, warnings=warnings)
        if not (longer or result.get("failed") or self.step):
            result.update(failed=True, msg=f"{result['cluster']} has none of the Secrets named, so there is no backup")
        return result

    def _read_cluster(self, arguments: Params) -> _Found:
        result = super().perform_on_items(arguments)
        if SECRETS not in result and not (result.get("failed") or result.get("unknown")):
            raise Failure("the module's result was hidden, so nothing was saved; it is safe without no_log")
        secrets, identities = result.pop(SECRETS, (None, {}))
        return _Found(result, secrets, identities, result.pop("_is_due", False) and self._is_in_git)
