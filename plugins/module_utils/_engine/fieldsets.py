"""Who owns which fields of an object, from its `managedFields`.

A field set is a tree. `f:NAME` is a field, `k:KEY` an item of a keyed list, `v:VALUE` an item of a set, and `.` the
node itself. An empty node is a leaf: a scalar, or a list or map that is owned whole.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from .._client.resources import Object
from .objects import MANAGER, dig

FieldSet = dict[str, Any]


def entries_of(obj: Object | None) -> list[dict[str, Any]]:
    return [entry for entry in dig(obj, "metadata", "managedFields") or () if entry.get("subresource") != "status"]


def is_in_a_set(obj: Object | None) -> bool:
    return any(entry["manager"].startswith(f"{MANAGER}/") for entry in entries_of(obj))


def is_applied_by(entry: dict[str, Any], manager: str) -> bool:
    return entry.get("manager") == manager and entry.get("operation") == "Apply"


def owned_by(obj: Object | None, manager: str) -> FieldSet | None:
    return next((entry.get("fieldsV1", {}) for entry in entries_of(obj) if is_applied_by(entry, manager)), None)


def owned_by_others(obj: Object, manager: str) -> list[FieldSet]:
    return [entry.get("fieldsV1", {}) for entry in entries_of(obj) if not is_applied_by(entry, manager)]


def below(fieldsets: list[FieldSet], step: str) -> list[FieldSet]:
    return [fields[step] for fields in fieldsets if step in fields]


def union(first: FieldSet, second: FieldSet) -> FieldSet:
    return {step: union(first.get(step, {}), second.get(step, {})) for step in {**first, **second}}


def without(fields: FieldSet, removed: FieldSet) -> FieldSet:
    kept = {}
    for step, node in fields.items():
        rest = without(node, removed[step]) if step in removed else node
        if rest or step not in removed:
            kept[step] = rest
    return kept


def step_for(item: Any, *fieldsets: FieldSet) -> str | None:
    """Return the step that stands for this item of a keyed list."""
    if isinstance(item, dict):
        for step in (step for fields in fieldsets for step in fields if step.startswith("k:")):
            if matches(item, step):
                return step
    return None


def matches(item: Any, step: str) -> bool:
    # A port's protocol is part of its key, and the only such part that manifests leave out.
    return isinstance(item, dict) and all(
        item.get(name, "TCP" if name == "protocol" else None) == value for name, value in _key(step).items()
    )


def transfer(obj: Object, manager: str, claim: Callable[[dict[str, Any]], FieldSet]) -> list[dict[str, Any]] | None:
    """Return `managedFields` with what `claim` picks from each other entry moved to `manager`. None if nothing is."""
    ours, entries, has_moved = owned_by(obj, manager) or {}, [], False
    for entry in dig(obj, "metadata", "managedFields") or ():
        if is_applied_by(entry, manager):
            continue
        claimed = claim(entry) if not entry.get("subresource") and entry["apiVersion"] == obj["apiVersion"] else {}
        ours, has_moved = union(ours, claimed), has_moved or bool(claimed)
        if rest := without(entry.get("fieldsV1", {}), claimed):
            entries.append({**entry, "fieldsV1": rest})
    own = {"manager": manager, "operation": "Apply", "apiVersion": obj["apiVersion"], "fieldsType": "FieldsV1"}
    return [{**own, "fieldsV1": ours}, *entries] if has_moved else None


@lru_cache(maxsize=4096)
def _key(step: str) -> dict[str, Any]:
    return dict(json.loads(step[2:]))
