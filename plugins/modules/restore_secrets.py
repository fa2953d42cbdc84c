#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: restore_secrets
short_description: Put back missing node keys, tokens and generated secrets from a backup
version_added: 1.0.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - Creates the Secrets that the items name, with their namespaces, from a file of M(operatorless.k8s.backup_secrets).
    A Secret that exists gets only the keys that it lacks.
  - A live value is never replaced. The task restores what it can, and then fails and names each conflict or error.
  - A value of which the cluster shows a later one is left out and fails the task, unless O(as_of) or O(from_cluster)
    is given.
  - The cluster's own newest version is used, or else its predecessor's. For a node key, a pinned or recorded ID comes
    first. Where the file has several clusters that could be meant, the Secret is refused until O(from_cluster) is set.
  - A Secret C(NAME-replaced) that was saved with a token or a generated secret comes back too.
  - The playbook C(operatorless.k8s.restore) calls this with the roles' items.
options:
  path:
    description: The Vault file on the controller. A relative path starts at C(operatorless_project_dir).
    type: str
    required: true
  as_of:
    description: Leave out the versions saved after this time, or after this day, in ISO 8601. The default zone is UTC.
    type: str
  from_cluster:
    description:
      - Restore what this cluster saved. It is the uid of its namespace C(kube-system), or its API server's URL.
      - A refusal lists the clusters to choose from.
    type: str
    version_added: 1.1.0
seealso:
  - ref: ansible_collections.operatorless.k8s.docsite.guides_backup
    description: The guide C(docs/guides/backup.md).
  - module: operatorless.k8s.backup_secrets
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s.connection
  - operatorless.k8s._secrets
  - operatorless.k8s._secrets.git
"""

EXAMPLES = r"""
- name: Put back the node keys that are missing
  operatorless.k8s.restore_secrets:
    path: backups/production.vault
    node_keys:
      - {name: juno, namespace: chain, replicas: 3}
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

from ..module_utils._backup.restore_secrets import OPERATION
from ..module_utils._run.module import run_module


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
