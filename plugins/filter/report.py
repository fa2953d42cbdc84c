"""Reduces registered results to what is worth publishing."""

from __future__ import annotations

DOCUMENTATION = r"""
name: report
short_description: Reduce this collection's results to a report that is safe to publish
version_added: 1.0.0
author: The operatorless.k8s contributors
description:
  - Gives one entry for each item of a loop or of C(each), as the roles publish in C(operatorless_report).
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

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from ..module_utils._features.all_features import FEATURES
from ..plugin_utils._reports import Registered, report_entry

_PUBLISHED = [key for feature in FEATURES for key in feature.published]


def report(tasks: Sequence[Registered], items: Sequence[Registered] = ()) -> list[dict[str, Any]]:
    entries = []
    for index, results in enumerate(
        zip_longest(*(task.get("results", [task]) for task in tasks if task), fillvalue={})
    ):
        item = items[index] if index < len(items) else {}
        entries.append(report_entry(results, item.get("name"), item.get("namespace"), _PUBLISHED))
    return entries


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"report": report}
