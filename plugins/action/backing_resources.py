"""Reads and renders the files of backing_resources on the controller."""

from __future__ import annotations

from ..module_utils._jobs.backing_resources.job import JOB, WORKLOADS
from ..module_utils._task.operation import Params
from ..plugin_utils._action import OperationAction
from ..plugin_utils._job_action import JobAction
from ..plugin_utils._source_files import SourceFiles


class ActionModule(JobAction):
    job = JOB
    other_roles = (WORKLOADS,)

    @staticmethod
    def prepare(action: OperationAction, arguments: Params) -> Params:
        if arguments.get("src") is None:
            return arguments
        params = JOB.operation.validate(arguments)
        namespace = {"target_namespace": params["namespace"]} if params["namespace"] else {}
        files = SourceFiles(action, {**namespace, **(params["template_vars"] or {})})
        return {**arguments, "src": files.read(params["src"]), "template_vars": None}
