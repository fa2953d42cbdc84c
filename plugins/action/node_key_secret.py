"""Runs node_key_secret on the controller where it can."""

from __future__ import annotations

from ..module_utils._operations.node_key_secret import OPERATION
from ..plugin_utils._action import OperationAction


class ActionModule(OperationAction):
    operation = OPERATION
