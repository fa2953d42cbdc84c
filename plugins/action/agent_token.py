"""Runs agent_token on the controller where it can."""

from __future__ import annotations

from ..module_utils._jobs.agent_token.job import JOB
from ..plugin_utils._job_action import JobAction


class ActionModule(JobAction):
    job = JOB
