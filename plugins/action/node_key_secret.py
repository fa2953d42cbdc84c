"""Runs node_key_secret on the controller where it can."""

from __future__ import annotations

from ..module_utils._jobs.node_key_secret.operation import OPERATION
from ..plugin_utils._action import OperationAction


class ActionModule(OperationAction):
    operation = OPERATION
