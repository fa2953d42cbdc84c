"""Reduces registered results to what is worth publishing."""

from __future__ import annotations

DOCUMENTATION = r"""
name: report
short_description: Reduce this collection's results to a report that is safe to publish
version_added: 1.0.0
author: The operatorless.k8s contributors
description:
  - Gives one entry for each item of a looped task, as the roles publish in C(operatorless_report).
  - An entry has the item's C(name) and C(namespace), C(changed), C(failed), C(errors), C(changes) and the module's
    own return values. It never has C(revealed).
positional: items
options:
  _input:
    description: Registered results. Those of later tasks over the same items are folded into the first's entries.
    type: list
    elements: dict
    required: true
  items:
    description: The items that the tasks looped over.
    type: list
    elements: dict
    default: []
"""

EXAMPLES = r"""
report: "{{ [registered] | operatorless.k8s.report(my_items) }}"
"""

RETURN = r"""
_value:
  description: The entries, in the order of the items.
  type: list
  elements: dict
"""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from ..module_utils._task.report import object_names

Result = Mapping[str, Any]

_PUBLISHED = (
    *("cluster", "conditions", "nodes", "persistent_peers", "source", "checksum", "generated", "rotated"),
    *("pending", "expiring", "not_after", "generation", "rollout", "management_state"),
)


def report(tasks: Sequence[Result], items: Sequence[Result] = ()) -> list[dict[str, Any]]:
    by_item = zip_longest(*(task.get("results", [task]) for task in tasks if task), fillvalue={})
    return [_entry(results, items[index] if index < len(items) else {}) for index, results in enumerate(by_item)]


def _entry(results: Sequence[Result], item: Result) -> dict[str, Any]:
    errors = [line for each in results if each.get("failed") for line in str(each.get("msg", "failed")).splitlines()]
    return {
        "name": item.get("name"),
        "namespace": item.get("namespace"),
        "changed": any(each.get("changed") for each in results),
        "failed": bool(errors),
        "errors": errors,
        "changes": _folded_changes(results),
        **{key: results[0][key] for key in _PUBLISHED if key in results[0]},
    }


def _folded_changes(results: Sequence[Result]) -> list[dict[str, Any]]:
    """In check mode, each of an item's tasks predicts the namespace that only the first would create."""
    changes: list[dict[str, Any]] = []
    for result in results:
        changes += [change for change in _changes(result) if change not in changes]
    return changes


def _changes(result: Result) -> list[dict[str, Any]]:
    resources = result.get("resources", ())
    return [
        {"object": name, "action": resource["action"], "fields": result["differences"].get(name, [])}
        for name, resource in zip(object_names(resources), resources, strict=True)
        if resource["action"] not in ("unchanged", "failed")
    ]


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"report": report}
