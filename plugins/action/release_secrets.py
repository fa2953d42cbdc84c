"""Runs release_secrets on the controller where it can."""

from __future__ import annotations

from ..module_utils._backup.items import ITEM_OPTIONS
from ..module_utils._backup.release_secrets import OPERATION
from ..module_utils._task.operation import Params
from ..plugin_utils._action import OperationAction, Result
from ..plugin_utils._kept_items import with_role_items


class ActionModule(OperationAction):
    operation = OPERATION

    def perform(self, arguments: Params) -> Result:
        with_items = with_role_items(self, arguments)
        if "_roles" in arguments and not any(map(with_items.get, ITEM_OPTIONS)):
            # The playbook's other items may all be for clusters of their own.
            return {"changed": False}
        return super().perform(with_items)
