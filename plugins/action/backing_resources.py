"""Reads and renders the files of backing_resources on the controller."""

from __future__ import annotations

from ..module_utils._jobs.backing_resources.operation import OPERATION
from ..module_utils._task.operation import Params
from ..plugin_utils._action import OperationAction, Result
from ..plugin_utils._source_files import with_files_read


class ActionModule(OperationAction):
    operation = OPERATION

    def perform(self, arguments: Params) -> Result:
        if arguments.get("src") is None:
            return super().perform(arguments)
        files = with_files_read(self, self.operation.validate(arguments))["src"]
        return super().perform({**arguments, "src": files, "template_vars": None})
