"""The list of jobs, in the order in which `site` runs them."""

from __future__ import annotations

from .agent_token.job import JOB as AGENT_TOKEN
from .backing_resources.job import JOB as BACKING_RESOURCES
from .backing_resources.job import WORKLOADS
from .certificate_authority.job import JOB as CERTIFICATE_AUTHORITY
from .generated_secret.job import JOB as GENERATED_SECRET
from .kubeconfig_secret.job import JOB as KUBECONFIG_SECRET
from .node_ca_daemonset.job import JOB as NODE_CA_DAEMONSET
from .node_key_secret.job import JOB as NODE_KEY_SECRET

JOBS = (
    BACKING_RESOURCES,
    CERTIFICATE_AUTHORITY,
    NODE_KEY_SECRET,
    AGENT_TOKEN,
    KUBECONFIG_SECRET,
    NODE_CA_DAEMONSET,
    GENERATED_SECRET,
    WORKLOADS,
)
BY_ROLE = {job.role: job for job in JOBS}
