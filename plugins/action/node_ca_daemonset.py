"""Hands node_ca_daemonset its shell script, since only Python files travel with a module."""

from __future__ import annotations

from pathlib import Path

from ..module_utils._jobs.node_ca_daemonset.operation import OPERATION
from ..module_utils._task.operation import Params
from ..plugin_utils._action import OperationAction, Result

_SCRIPT = Path(__file__).parent.parent / "plugin_utils" / "node_ca.sh"


class ActionModule(OperationAction):
    operation = OPERATION

    def perform(self, arguments: Params) -> Result:
        return super().perform({**arguments, "_script": _SCRIPT.read_text()})
