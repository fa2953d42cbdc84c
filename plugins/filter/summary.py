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

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Entry = Mapping[str, Any]

_AS_DRIFT = {"created": "missing", "updated": "drifted", "recreated": "drifted", "deleted": "surplus"}
_MOST_LINES = 20


def summary(reports: Mapping[str, Sequence[Entry]], *, drift: bool = False) -> list[str]:
    lines = []
    for role, entries in reports.items():
        if entries:
            lines.append(f"{role}: {_headline(entries, drift=drift)}")
            lines += [f"  {line}" for entry in entries for line in _details(entry, drift=drift)]
    return lines


def _headline(entries: Sequence[Entry], *, drift: bool) -> str:
    counts = Counter(_verb(change, drift=drift) for entry in entries for change in entry["changes"])
    counts["failed"] = sum(entry["failed"] for entry in entries)
    return ", ".join(f"{count} {verb}" for verb, count in counts.items() if count) or "unchanged"


def _details(entry: Entry, *, drift: bool) -> Iterator[str]:
    changes = [
        f"{_verb(change, drift=drift)} {change['object']}: {', '.join(change['fields'])}".removesuffix(": ")
        for change in entry["changes"]
    ]
    if drift:
        yield from changes
    else:
        yield from _shortened(changes)
        yield from _shortened([f"{node['secret']} is {node['node_id'] or 'new'}" for node in entry.get("nodes", ())])
    yield from (f"failed: {error}" for error in entry["errors"])
    if entry.get("pending"):
        yield f"{entry['name']} is waiting for its certificate"
    if entry.get("expiring"):
        yield f"{entry['name']} has a certificate that expires at {entry['not_after']}"


def _verb(change: Entry, *, drift: bool) -> str:
    return str(_AS_DRIFT.get(change["action"], change["action"]) if drift else change["action"])


def _shortened(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES} more"]


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"summary": summary}
