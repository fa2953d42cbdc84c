#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: backup_secrets
short_description: Save node keys, tokens and generated secrets to an Ansible Vault file
version_added: 1.0.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - Adds the Secrets that the items name to a Vault file, which is written atomically with mode 0600.
  - A token's or a generated secret's C(NAME-replaced), where a rotation has made one, is saved too.
  - The file keeps every version that it ever held. A Secret or a generated key that is missing or corrupt draws a
    warning, and so does a node ID that has changed, or a value that has changed with no rotation.
  - If a Secret cannot be read, the task saves the rest, and then fails.
  - The password is the run's Vault password. The cluster is only read, and C(changed) says whether the file changed.
  - The playbook C(operatorless.k8s.backup) calls this with the roles' items.
options:
  path:
    description: The Vault file on the controller. A relative path starts at C(operatorless_project_dir).
    type: str
    required: true
  vault_id:
    description: Which of several Vault passwords to use. The default is the file's own, else the first.
    type: str
seealso:
  - ref: ansible_collections.operatorless.k8s.docsite.guides_backup
    description: The guide C(docs/guides/backup.md).
  - module: operatorless.k8s.restore_secrets
  - module: operatorless.k8s.list_secrets
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s.connection
  - operatorless.k8s._secrets
  - operatorless.k8s._secrets.git
"""

EXAMPLES = r"""
- name: Save the node keys
  operatorless.k8s.backup_secrets:
    path: backups/production.vault
    node_keys:
      - {name: juno, namespace: chain, replicas: 3}
"""

RETURN = r"""
path:
  description: The file's absolute path.
  returned: success
  type: str
saved:
  description: The Secrets that have a new version in the file, as C(NAMESPACE/NAME).
  returned: success
  type: list
  elements: str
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

from ..module_utils._backup.backup_secrets import OPERATION
from ..module_utils._run.module import run_module


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
