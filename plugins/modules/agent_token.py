#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: agent_token
short_description: Keep the token that Scylla Manager's agents require
version_added: 1.0.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - Keeps the Secret C(NAME-auth-token), with the data key C(auth-token.yaml).
  - The token is the one in O(config_secret), else the existing one, else 128 random characters. An empty token
    counts as none. A token Secret that cannot be read is never replaced by a generated token.
  - With O(owner), that object becomes the Secret's controller and gets RV(conditions) in its status.
options:
  name:
    description:
      - The name of the Scylla cluster.
      - Required, here or in the entries of O(each).
    type: str
  secret_name:
    description: The token Secret's name, instead of C(NAME-auth-token).
    type: str
  config_secret:
    description:
      - A Secret whose key C(scylla-manager-agent.yaml) may set C(auth_token).
      - If it is missing or unreadable, the agent is secured with the existing or a generated token, and then the task
        fails.
    type: str
  rotation:
    description:
      - The token is replaced once when this is higher than the number recorded on the Secret.
      - A token from O(config_secret) is not rotated.
    type: int
    default: 0
  state:
    description: V(absent) deletes the Secret, unless it holds other keys too.
    type: str
    choices: [present, absent]
    default: present
seealso:
  - ref: ansible_collections.operatorless.k8s.docsite.guides_agent-token
    description: The guide C(docs/guides/agent-token.md).
  - module: operatorless.k8s.generated_secret
  - module: operatorless.k8s.backup_secrets
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s._each
  - operatorless.k8s.connection
  - operatorless.k8s.common
  - operatorless.k8s._secrets.rotate_before
  - operatorless.k8s._each.namespace
  - operatorless.k8s._secrets.restart
  - operatorless.k8s._secrets.reveal
"""

EXAMPLES = r"""
- name: Secure the agents
  operatorless.k8s.agent_token:
    name: events
    namespace: scylla
    create_namespace: true

- name: Rotate the token once, and roll the pods that mount it
  operatorless.k8s.agent_token:
    name: events
    namespace: scylla
    rotation: 1
    restart:
      - kind: StatefulSet
        name: events-rack1
"""

RETURN = r"""
source:
  description: Where the token came from.
  returned: when the Secret is present
  type: str
  choices: [config, existing, generated]
rotated:
  description: Whether this run replaced the token because of O(rotation).
  returned: when the Secret is present
  type: bool
checksum:
  description:
    - A hash that changes with the value. It is keyed with the Secret's uid, so it is no help in guessing.
    - Null where check mode would generate a value.
  returned: when the Secret is present
  type: str
revealed:
  description: The token, under C(auth_token).
  returned: when O(reveal=true)
  type: dict
held_back:
  description:
    - Each C(workload) whose own strategy keeps C(pods) on an old Secret or ConfigMap, with a C(message) that says why.
  returned: when there is one
  type: list
  elements: dict
  version_added: 1.2.0
resources:
  description:
    - Each object's C(api_version), C(kind), C(namespace), C(name) and C(action), with C(error) where it failed.
    - The action is V(created), V(updated), V(recreated), V(deleted), V(unchanged), V(kept) or V(failed).
    - A Secret that a teardown was to delete, and that a guard has kept, also has the C(reason).
  returned: always
  type: list
  elements: dict
differences:
  description: The paths of the fields that changed, for each updated object.
  returned: always
  type: dict
effects:
  description: Each deletion, recreation, rotation, restart and Job, with its C(effect), C(object) and C(reason).
  returned: if there is any
  type: list
  elements: dict
  version_added: 2.0.0
minor_changes:
  description: The updated objects that are records, or in which only version labels and hashes have changed.
  returned: if there is any
  type: list
  elements: str
  version_added: 2.0.0
conditions:
  description: The Kubernetes-style conditions C(AgentTokenControllerProgressing) and C(AgentTokenControllerDegraded).
  returned: always
  type: list
  elements: dict
results:
  description: One result like this for each entry of O(each), in order.
  returned: with O(each), in the place of the other values
  type: list
  elements: dict
  version_added: 1.1.0
cluster:
  description: The URL of the API server.
  returned: always
  type: str
"""

from ..module_utils._features.agent_token import FEATURE
from ..module_utils._run.module import run_feature


def main() -> None:
    run_feature(FEATURE)


if __name__ == "__main__":
    main()
