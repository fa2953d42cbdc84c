"""Private to this collection."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  create_namespace:
    description: Create O(namespace) if it does not exist. One that exists is never edited.
    type: bool
    default: false
  labels:
    description: Labels for the module's objects. One that is dropped from here is removed. Other people's are kept.
    type: dict
  annotations:
    description: Annotations for the module's objects, treated like O(labels).
    type: dict
  owner:
    description:
      - The object on whose behalf the task acts. Changes and failures are recorded as Events on it.
      - It must exist, except when the task removes things.
    type: dict
    suboptions:
      api_version: {description: The owner's API version., type: str, required: true}
      kind: {description: The owner's kind., type: str, required: true}
      name: {description: The owner's name., type: str, required: true}
      namespace: {description: The owner's namespace. The default is O(namespace)., type: str}
  take_over:
    description: Change or delete an object even if it has a controller other than O(owner).
    type: bool
    default: false
"""

    NAMESPACE = r"""
options:
  namespace:
    description: The namespace of the module's objects.
    type: str
    required: true
"""

    DELETE_WITH_OWNER = r"""
options:
  delete_with_owner:
    description:
      - V(true) makes O(owner) the Secret's controller, so that Kubernetes deletes the Secret along with it.
      - V(false) removes the Secret's owner references.
      - Unset, references are left as they are, and a Secret that has one draws a warning.
    type: bool
"""

    REVEAL = r"""
options:
  reveal:
    description: Return the secret values in RV(revealed). Refused unless the task has C(no_log=true).
    type: bool
    default: false
"""

    RESTART = r"""
options:
  restart:
    description:
      - Workloads in O(namespace) that roll when the value changes, because their pod templates hold RV(checksum).
      - Adding a workload here rolls it once. One that does not exist draws a warning.
    type: list
    elements: dict
    default: []
    suboptions:
      kind:
        description: The workload's kind.
        type: str
        required: true
        choices: [DaemonSet, Deployment, StatefulSet]
      name: {description: The workload's name., type: str, required: true}
"""

    ITEMS = r"""
options:
  node_keys:
    description:
      - The options of M(operatorless.k8s.node_key_secret) tasks, as in C(cosmos_nodes_items).
      - The keys of replicas that were scaled down are included.
    type: list
    elements: dict
    default: []
  agent_tokens:
    description: The options of M(operatorless.k8s.agent_token) tasks, as in C(scylla_agent_items).
    type: list
    elements: dict
    default: []
  generated_secrets:
    description: The options of M(operatorless.k8s.generated_secret) tasks, as in C(generated_secrets_items).
    type: list
    elements: dict
    default: []
"""
