"""Runs certificate_authority on the controller where it can."""

from __future__ import annotations

# Ansible loads this file before it forks, so its workers need not each import the slow part.
from ..module_utils._jobs.certificate_authority import converge  # noqa: F401
from ..module_utils._jobs.certificate_authority.job import JOB
from ..module_utils._task.operation import Params
from ..plugin_utils._action import OperationAction
from ..plugin_utils._job_action import JobAction


class ActionModule(JobAction):
    job = JOB

    @staticmethod
    def prepare(action: OperationAction, arguments: Params) -> Params:
        return action.with_anchored_connection(arguments, "issuer")
