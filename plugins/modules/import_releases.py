#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: import_releases
short_description: Write the variables that adopt a cluster's Helm releases
version_added: 2.0.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - The task of the playbook C(import). It only reads the cluster, and overwrites no file.
  - It is meant for that playbook alone, and may change in any release.
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s.connection
"""

EXAMPLES = r"""
- name: Import
  operatorless.k8s.import_releases:
"""

RETURN = r"""
changed:
  description: Whether a file was written.
  returned: always
  type: bool
"""

from ..module_utils._run.module import run_module
from ..module_utils._status.releases import OPERATION


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
