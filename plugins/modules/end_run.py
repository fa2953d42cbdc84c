#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: end_run
short_description: Sum up a run of this collection's playbooks
version_added: 1.2.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - The last tasks of C(site), C(drift) and C(teardown). It runs on the controller, and reaches no cluster.
  - It is meant for those playbooks alone, and may change in any release.
options:
  step:
    description: Publish the report of C(drift), show the summary, or free the run's state and fail if anything has.
    type: str
    required: true
    choices: [publish, summary, verdict]
"""

EXAMPLES = r"""
- name: Summary
  operatorless.k8s.end_run:
    step: summary
"""

RETURN = r"""
msg:
  description: The lines of the summary.
  returned: for O(step=summary)
  type: list
  elements: str
"""
