"""The options of the modules that handle write-once Secrets. Private."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  items:
    description:
      - For each role, by its name, a list such as the variable C(ROLE_items) has.
      - This covers all that the playbooks do, such as the CAs of C(certificates) and the charts of C(workloads).
    type: dict
    version_added: 2.0.0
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

    GIT = r"""
options:
  repository:
    description:
      - The URL of a Git repository that has the file, at O(path) inside it. A save counts only once it is pushed.
      - It needs C(git) on the controller, whose own credentials apply. A login in an https URL is never shown.
      - While the repository has no such file, the one on the controller's disk stands in for it.
    type: str
    version_added: 1.2.0
  branch:
    description: The branch of O(repository). The first save creates it if it is missing.
    type: str
    default: main
    version_added: 1.2.0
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

    ROTATE_BEFORE = r"""
options:
  rotate_before:
    description:
      - A date or a time, in UTC unless it names a zone. What was made before then, or has no recorded age, is rotated
        once, as by a higher rotation. A time in the future is refused.
      - The variable C(operatorless_rotate_before) gives it to every item of the roles. The later of the two applies.
    type: str
    version_added: 1.2.0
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
      - Adding a workload here restarts only pods that are older than the value. A missing workload gives a warning.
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
