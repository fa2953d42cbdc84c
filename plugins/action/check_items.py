"""Finds out, on the controller, what each item of the playbooks' variables declares."""

from __future__ import annotations

import os
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils._client.connection import resolve
from ..module_utils._failure import Failure
from ..module_utils._input.plain import plain
from ..module_utils._jobs.footprints import ROLES
from ..module_utils._task.operation import Params
from ..plugin_utils._action import OperationAction, Result
from ..plugin_utils._source_files import with_files_read


class ActionModule(OperationAction):
    def run(self, _tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        self.variables = task_vars or {}
        items = [(role, index, item) for role in ROLES for index, item in enumerate(self._items(role))]
        return {"changed": False, "footprints": [self._footprint(*each) for each in items]}

    def _items(self, role: str) -> list[Any]:
        items = self.variables.get(f"{role}_items")
        items = items if isinstance(items, list) else self._resolved(items)
        return items if isinstance(items, list) else []

    def _resolved(self, value: object) -> Any:
        """Leave out the options that use what an earlier role has yet to report."""
        try:
            return plain(self._templar.template(value))
        except AnsibleError:
            return {key: self._resolved(item) for key, item in value.items()} if isinstance(value, dict) else None

    def _footprint(self, role: str, index: int, given: object) -> dict[str, Any]:
        footprint: dict[str, Any] = {
            "label": f"{role}_items[{index}]",
            "cluster": None,
            "objects": [],
            "autoscaled": [],
        }
        item, operation = self._resolved(given), ROLES[role].operation
        if not isinstance(item, dict):
            return {**footprint, "is_known": False}
        try:
            private = {"_script": ""} if role == "registry_trust" else {}
            connection = self._resolved(self.variables.get("operatorless_connection")) or {}
            params = operation.validate(self._with_anchored_paths({**connection, **item, **private}))
            footprint["cluster"] = _cluster(params)
            declared = ROLES[role].footprint(with_files_read(self, params) if role == "installer" else params)
        except Failure:
            return {**footprint, "is_known": False}
        leaves: dict[str, Any] = (
            {"objects": [], "autoscaled": []} if params.get("state", "present") != "present" else {}
        )
        return plain({**footprint, **declared, **leaves, "is_known": True})  # type: ignore[no-any-return]


def _cluster(params: Params) -> str | None:
    try:
        return str(resolve(params, os.environ).cluster["server"])
    except Failure:
        return None
