"""The list of features, in the order in which `site` runs them."""

from __future__ import annotations

from .agent_token import FEATURE as AGENT_TOKEN
from .backing_resources.feature import FEATURE as BACKING_RESOURCES
from .backing_resources.feature import WORKLOADS
from .certificate_authority.feature import FEATURE as CERTIFICATE_AUTHORITY
from .generated_secret.feature import FEATURE as GENERATED_SECRET
from .kubeconfig_secret.feature import FEATURE as KUBECONFIG_SECRET
from .node_ca_daemonset import FEATURE as NODE_CA_DAEMONSET
from .node_key_secret.feature import FEATURE as NODE_KEY_SECRET

FEATURES = (
    BACKING_RESOURCES,
    CERTIFICATE_AUTHORITY,
    NODE_KEY_SECRET,
    AGENT_TOKEN,
    KUBECONFIG_SECRET,
    NODE_CA_DAEMONSET,
    GENERATED_SECRET,
    WORKLOADS,
)
BY_ROLE = {feature.role: feature for feature in FEATURES}
