"""Runs kubeconfig_secret on the controller where it can."""

from __future__ import annotations

from ..module_utils._jobs.kubeconfig_secret.job import JOB
from ..module_utils._libraries import required
from ..plugin_utils._job_action import JobAction

# Ansible loads this file before it forks, so its workers need not each import this.
with required("cryptography"):
    import cryptography.x509  # noqa: F401


class ActionModule(JobAction):
    job = JOB
