"""Compares what list_secrets has read with the Vault file on the controller."""

from __future__ import annotations

import json
from collections.abc import Mapping

from cryptography.fernet import Fernet

from ..module_utils._backup.list_secrets import OPERATION
from ..module_utils._backup.origins import History
from ..module_utils._failure import Failure
from ..module_utils._input import times
from ..module_utils._jobs.all_jobs import JOBS
from ..module_utils._task.operation import Params
from ..plugin_utils._action import Result
from ..plugin_utils._credentials_table import Row, table
from ..plugin_utils._item_check import ItemCheck
from ..plugin_utils._kept_items import KeptItemsAction
from ..plugin_utils._vault_file import VaultFile


class ActionModule(KeptItemsAction):
    operation = OPERATION
    _supports_async = False
    only_lists = True
    _unread: list[str]

    def without_items(self, _roles: list[str], /) -> Result:
        return {"changed": False, "credentials": [], "table": [], "cluster": None}

    def further_arguments(self, roles: list[str], /) -> Params:
        """Name the TLS Secrets among the manifests for the run's own cluster, which only the controller can read."""
        check = ItemCheck(self)
        items = [item for job in JOBS if job.applies_sets and job.role in roles for item in check.check_role(job)]
        self._unread = [item.title for item in items if item.footprint is None]
        own = (item for item in items if not item.has_own_connection)
        found = [
            [item.job.role, ref.namespace, ref.name]
            for item in own
            if item.footprint
            for ref in item.footprint.tls_secrets
        ]
        return {"_tls_secrets": found}

    def perform(self, arguments: Params) -> Result:
        self._unread = []
        result = super().perform(arguments)
        left_out = [f"{title} was left out, because its manifests cannot be read yet" for title in self._unread]
        return {**result, "warnings": [*result.get("warnings", ()), *left_out]}

    def perform_on_items(self, arguments: Params) -> Result:
        params = self.operation.validate(arguments := {**arguments, "_seal": Fernet.generate_key().decode()})
        result = super().perform_on_items(arguments)
        sealed = result.pop("_sealed", None)
        if sealed is None:
            return result
        values = json.loads(Fernet(params["_seal"]).decrypt(sealed))
        try:
            history = self._history(params["path"])
        except Failure as failure:
            history = None
            result["warnings"] = [*result.get("warnings", ()), f"what the backup has is unknown: {failure}"]
        entries = [{**entry, "backup": _backup_of(entry, values, history)} for entry in result["credentials"]]
        return {**result, "credentials": entries, "table": table(entries, times.now())}

    def _history(self, path: str | None) -> History | None:
        if not path:
            return None
        file = self.project_path(path)
        return (VaultFile(file, self.vault).read() if file.exists() else None) or {}


def _backup_of(entry: Row, values: Mapping[str, Mapping[str, str]], history: History | None) -> str:
    name, key = f"{entry['namespace']}/{entry['secret']}", entry["key"]
    if name not in values:
        return "not needed"
    if history is None:
        return "unknown"
    saved = [version["data"] for version in history.get(name, ()) if not key or version["data"].get(key)]
    if not saved:
        return "no"
    return "yes" if not entry["exists"] or any(data[key] == values[name][key] for data in saved) else "another value"
