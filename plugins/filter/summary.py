"""Puts reports into words."""

from __future__ import annotations

DOCUMENTATION = r"""
name: summary
short_description: Put the roles' reports into lines of text
version_added: 1.0.0
author: The operatorless.k8s contributors
description:
  - Gives first the deletions, recreations, rotations, restarts and Jobs. Then comes a headline for each role, and under
    it what changed, what failed, new node IDs, and the certificates that are pending or about to expire.
options:
  _input:
    description: Maps a role's name to its entries from P(operatorless.k8s.report#filter).
    type: dict
    required: true
  drift:
    description: Word the changes as drift that was found, list them all, and leave out the node IDs.
    type: bool
    default: false
  check:
    description: Word the changes as predicted. Give it C(ansible_check_mode).
    type: bool
    default: false
    version_added: 2.0.0
"""

EXAMPLES = r"""
lines: "{{ {'cosmos_nodes': cosmos_nodes_report} | operatorless.k8s.summary }}"
"""

RETURN = r"""
_value:
  description: The lines.
  type: list
  elements: str
"""

from collections.abc import Mapping, Sequence

from ..module_utils._features.all_features import FEATURES
from ..module_utils._features.feature import ReportEntry
from ..plugin_utils._summary import Wording, in_order, notices_in, role_lines


def summary(reports: Mapping[str, Sequence[ReportEntry]], *, drift: bool = False, check: bool = False) -> list[str]:
    wording = Wording.of(is_drift=drift, is_check_mode=check)
    notices = in_order(notices_in((entry for entries in reports.values() for entry in entries), wording))
    roles = (role_lines(role, entries, FEATURES, wording) for role, entries in reports.items() if entries)
    return [*map(str, notices), *(line for lines in roles for line in lines)]


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"summary": summary}
