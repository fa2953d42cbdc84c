"""Puts reports into words."""

from __future__ import annotations

DOCUMENTATION = r"""
name: summary
short_description: Put the roles' reports into lines of text
version_added: 1.0.0
author: The operatorless.k8s contributors
description:
  - Gives a headline for each role, and under it what changed, what failed, node IDs, and the certificates that are
    pending or about to expire.
options:
  _input:
    description: Maps a role's name to its entries from P(operatorless.k8s.report#filter).
    type: dict
    required: true
  drift:
    description: Word the changes as drift that was found, list them all, and leave out the node IDs.
    type: bool
    default: false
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
from ..plugin_utils._reports import role_lines


def summary(reports: Mapping[str, Sequence[ReportEntry]], *, drift: bool = False) -> list[str]:
    return [
        line
        for role, entries in reports.items()
        if entries
        for line in role_lines(role, entries, FEATURES, drift=drift)
    ]


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"summary": summary}
