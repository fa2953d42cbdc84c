"""Runs kubeconfig_secret on the controller where it can."""

from __future__ import annotations

from ..module_utils._jobs.kubeconfig_secret.job import JOB
from ..module_utils._libraries import required
from ..module_utils._objects.metadata import dig
from ..module_utils._task.operation import Params
from ..plugin_utils._action import OperationAction
from ..plugin_utils._job_action import JobAction

# Ansible loads this file before it forks, so its workers need not each import this.
with required("cryptography"):
    import cryptography.x509  # noqa: F401


class ActionModule(JobAction):
    job = JOB

    @staticmethod
    def prepare(action: OperationAction, arguments: Params) -> Params:
        """Find the files of the target's connection as those of the task's own are found."""
        connection = dig(arguments, "service_account", "connection")
        if not isinstance(connection, dict):
            return arguments
        account = {**arguments["service_account"], "connection": action.with_anchored_paths(connection)}
        return {**arguments, "service_account": account}
