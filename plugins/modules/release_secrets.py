#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: release_secrets
short_description: Keep write-once Secrets from being deleted along with their owners
version_added: 1.0.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - Removes the owner references of each Secret that an item names. It creates nothing.
  - A Secret with a controller other than its item's C(owner) fails the task, unless the item has C(take_over).
  - Every such Secret that exists is reported as V(kept), and so is each record of node IDs.
  - The playbook C(operatorless.k8s.teardown) calls this before it deletes anything.
seealso:
  - ref: ansible_collections.operatorless.k8s.docsite.guides_moving
    description: The guide C(docs/guides/moving.md).
  - module: operatorless.k8s.backup_secrets
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s.connection
  - operatorless.k8s._secrets
"""

EXAMPLES = r"""
- name: Keep the token when its ScyllaCluster is deleted, from scylla-operator 1.15
  operatorless.k8s.release_secrets:
    agent_tokens:
      - name: events
        namespace: scylla
        owner: {api_version: scylla.scylladb.com/v1alpha1, kind: ScyllaDBDatacenter, name: events}
"""

RETURN = r"""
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
cluster:
  description: The URL of the API server.
  returned: always
  type: str
"""

from ..module_utils._backup.release_secrets import OPERATION
from ..module_utils._run.module import run_module


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
