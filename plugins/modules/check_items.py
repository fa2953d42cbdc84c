#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: check_items
short_description: Check the variables of this collection's playbooks
version_added: 1.1.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - The first task of each playbook. It runs on the controller, and reaches no cluster.
  - It refuses misspelt variables and tags, and for C(site) finds the mistakes in all items, files and templates.
  - It is meant for those playbooks alone, and its result may change in any release.
options:
  playbook:
    description: The playbook to plan.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Check the variables
  operatorless.k8s.check_items:
    playbook: site
"""

RETURN = r"""
roles:
  description: The roles to run, in order.
  returned: success
  type: list
  elements: str
"""
