#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: orphans
short_description: Compare a cluster with the items of this collection's playbooks
version_added: 2.0.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - A task of C(status), C(drift) and C(teardown). It finds the objects that this collection has made and that no item
    declares. In C(teardown) it removes those that C(operatorless_orphans) names.
  - It is meant for those playbooks alone, and may change in any release.
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s.connection
"""

EXAMPLES = r"""
- name: Look for orphans
  operatorless.k8s.orphans:
"""

RETURN = r"""
changed:
  description: Whether an orphan was removed, or has lost its project's label.
  returned: always
  type: bool
"""

from ..module_utils._run.module import run_module
from ..module_utils._status.operation import OPERATION


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
