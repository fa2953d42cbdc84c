#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_key_secret
short_description: Give each replica of a CometBFT node a key that it keeps
version_added: 1.0.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - Keeps one immutable Secret C(NAME-node-key-ORDINAL) for each replica, with the data key C(node_key.json).
  - Keys are never changed and never deleted, not even on scaling down.
  - The ConfigMap C(NAME-node-ids) records each node ID. A key that is recorded or pinned but absent is lost, and
    fails the task. So do a corrupt key and one key in two replicas, before anything is written.
options:
  name:
    description:
      - The name of the set of nodes, of at most 63 characters.
      - Required, here or in the entries of O(each).
    type: str
  replicas:
    description: How many replicas need a key, up to 5000.
    type: int
    default: 1
  start:
    description: The first ordinal.
    type: int
    default: 0
  import_keys:
    description:
      - Maps an ordinal to the C(node_key.json), as text or as a mapping, to store instead of a generated key.
      - It never replaces a key. One that differs from the live key or the known ID fails the task.
    type: dict
  node_ids:
    description: Maps an ordinal to the node ID that it must have. Unlike the record, this outlives the namespace.
    type: dict
  on_lost:
    description: V(generate) gives up a recorded ID whose key is lost, and makes a new key. Never a pinned one.
    type: str
    choices: [fail, generate]
    default: fail
  peer_address:
    description: Each replica's C(HOST:PORT), in which C({name}), C({ordinal}) and C({namespace}) are filled in.
    type: str
    default: "{name}-p2p-{ordinal}.{namespace}.svc.cluster.local:26656"
seealso:
  - ref: ansible_collections.operatorless.k8s.docsite.guides_node-keys
    description: The guide C(docs/guides/node-keys.md).
  - module: operatorless.k8s.backup_secrets
  - module: operatorless.k8s.restore_secrets
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s._each
  - operatorless.k8s.connection
  - operatorless.k8s.common
  - operatorless.k8s._each.namespace
  - operatorless.k8s._secrets.delete_with_owner
  - operatorless.k8s._secrets.reveal
"""

EXAMPLES = r"""
- name: Give three replicas their keys
  operatorless.k8s.node_key_secret:
    name: juno
    namespace: chain
    create_namespace: true
    replicas: 3
  register: juno

- name: Scale up, and insist on the first replica's identity
  operatorless.k8s.node_key_secret:
    name: juno
    namespace: chain
    replicas: 4
    node_ids:
      0: "{{ juno.nodes[0].node_id }}"
"""

RETURN = r"""
nodes:
  description: The replicas, by ordinal.
  returned: success
  type: list
  elements: dict
  contains:
    ordinal: {description: The replica's ordinal., type: int}
    secret: {description: The name of its Secret., type: str}
    node_id: {description: Its node ID. Null where check mode would generate the key., type: str}
    peer: {description: Its address as C(ID@HOST:PORT). Null along with the ID., type: str}
persistent_peers:
  description: Every replica's peer address, joined by commas. Null if one of them is.
  returned: success
  type: str
revealed:
  description: Each ordinal's C(node_key.json), in the form that O(import_keys) takes.
  returned: when O(reveal=true)
  type: dict
resources:
  description:
    - Each object's C(api_version), C(kind), C(namespace), C(name) and C(action), with C(error) where it failed.
    - The action is V(created), V(updated), V(recreated), V(deleted), V(unchanged), V(kept) or V(failed).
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
  description: The Kubernetes-style condition C(Ready).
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

from ..module_utils._features.node_key_secret.feature import FEATURE
from ..module_utils._run.module import run_feature


def main() -> None:
    run_feature(FEATURE)


if __name__ == "__main__":
    main()
