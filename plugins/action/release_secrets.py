"""Runs release_secrets on the controller where it can."""

from __future__ import annotations

from ..module_utils._backup.release_secrets import OPERATION
from ..plugin_utils._action import OperationAction


class ActionModule(OperationAction):
    operation = OPERATION
