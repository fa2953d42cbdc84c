#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: list_secrets
short_description: List the values that are kept, without showing any
version_added: 1.1.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - Gives each write-once value of the items, with its age, rotation and consumers, and whether a backup has it.
  - It only reads. If a Secret cannot be read, the task lists the rest, and then fails.
  - The playbook C(operatorless.k8s.credentials) calls this with the roles' items, and so lists what expires too.
options:
  path:
    description: The Vault file to compare with. A relative path starts at C(operatorless_project_dir).
    type: str
  rotate_before:
    description: A date or a time. Each value that was made before then, or has no recorded age, is marked as older.
    type: str
    version_added: 1.2.0
seealso:
  - ref: ansible_collections.operatorless.k8s.docsite.guides_someone-has-left
    description: The guide C(docs/guides/someone-has-left.md).
  - module: operatorless.k8s.backup_secrets
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s.connection
  - operatorless.k8s._secrets
  - operatorless.k8s._secrets.git
"""

EXAMPLES = r"""
- name: See whether the node keys are in the backup
  operatorless.k8s.list_secrets:
    path: backups/production.vault
    node_keys:
      - {name: juno, namespace: chain, replicas: 3}
"""

RETURN = r"""
credentials:
  description:
    - For each value, its C(role), C(namespace), C(secret) and C(key), whether it C(exists), C(rotation) and C(note).
    - The times are C(since), which is null if unknown, C(secret_since) and C(expires).
    - C(expiring) says whether it is due for renewal.
    - C(consumers) names workloads and copies, and is null if the workloads may not be listed.
    - C(backup) is V(yes), V(no), V(another value), V(not needed) or V(unknown).
    - C(older) says why the value is older than O(rotate_before) or its item's own, and is null if it is not.
  returned: success
  type: list
  elements: dict
table:
  description: The same, as the lines of a table.
  returned: success
  type: list
  elements: str
older:
  description: A line for each value that is older.
  returned: success
  type: list
  elements: str
  version_added: 1.2.0
cluster:
  description: The URL of the API server.
  returned: always
  type: str
"""

from ..module_utils._backup.list_secrets import OPERATION
from ..module_utils._run.module import run_module


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
