#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: end_run
short_description: Sum up a run of this collection's playbooks
version_added: 1.2.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - The last task of each playbook. It runs on the controller, and reaches no cluster.
  - It is meant for those playbooks alone, and may change in any release.
options:
  step:
    description: Publish the report of C(drift), or show the summary, free the run's state and fail if anything has.
    type: str
    default: summary
    choices: [publish, summary]
"""

EXAMPLES = r"""
- name: Summary
  operatorless.k8s.end_run:
"""

RETURN = r"""
summary:
  description: The lines of the summary.
  returned: unless the default callback is in use, under which they are printed
  type: list
  elements: str
  version_added: 2.0.0
"""
