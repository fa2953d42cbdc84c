"""The list of features, in the order in which `site` runs them."""

from __future__ import annotations

from .agent_token import JOB as AGENT_TOKEN
from .backing_resources.feature import JOB as BACKING_RESOURCES
from .backing_resources.feature import WORKLOADS
from .certificate_authority.feature import JOB as CERTIFICATE_AUTHORITY
from .generated_secret.feature import JOB as GENERATED_SECRET
from .kubeconfig_secret.feature import JOB as KUBECONFIG_SECRET
from .node_ca_daemonset import JOB as NODE_CA_DAEMONSET
from .node_key_secret.feature import JOB as NODE_KEY_SECRET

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
