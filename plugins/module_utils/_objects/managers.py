"""Reads an object's `managedFields`, and moves fields from one manager to another.

An apply removes the fields that only its manager owns and that it no longer has. So moving a field to the manager makes
an apply remove it, and moving it away keeps an apply from that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .fieldsets import FieldSet, extracted, union, within, without
from .marks import LEFT_BEHIND, SET_MANAGER_PREFIX
from .metadata import dig
from .resources import Object, Ref

ManagerEntry = dict[str, Any]


def entries_of(obj: Object | None) -> list[ManagerEntry]:
    return [entry for entry in dig(obj, "metadata", "managedFields") or () if entry.get("subresource") != "status"]


def fields_of(entry: ManagerEntry) -> FieldSet:
    return entry.get("fieldsV1") or {}


def set_of(entry: ManagerEntry) -> str | None:
    """Return the name of the set that the entry is of, if it is one of ours."""
    manager = entry.get("manager", "")
    return manager.removeprefix(SET_MANAGER_PREFIX) if manager.startswith(SET_MANAGER_PREFIX) else None


def sets_on(obj: Object | None) -> set[str]:
    return set(filter(None, map(set_of, entries_of(obj))))


def is_applied_by(entry: ManagerEntry, manager: str) -> bool:
    return entry.get("manager") == manager and entry.get("operation") == "Apply"


def owned_by(obj: Object | None, manager: str) -> FieldSet | None:
    return next((fields_of(entry) for entry in entries_of(obj) if is_applied_by(entry, manager)), None)


def owned_by_others(obj: Object, manager: str) -> list[FieldSet]:
    return [fields_of(entry) for entry in entries_of(obj) if not is_applied_by(entry, manager)]


def can_give_fields(entry: ManagerEntry, obj: Object) -> bool:
    """Say whether the entry's paths fit the object. Those of another version or of a subresource may not."""
    return not entry.get("subresource") and entry["apiVersion"] == obj["apiVersion"]


def transfer(
    obj: Object, manager: str, claim: Callable[[ManagerEntry], FieldSet], unowned: FieldSet | None = None
) -> Object:
    """Return `obj` with `unowned`, and what `claim` picks from each other entry, moved to `manager`."""
    gained, entries = [unowned or {}], []
    for entry in _all_entries(obj):
        if not is_applied_by(entry, manager):
            gained.append(claim(entry) if can_give_fields(entry, obj) else {})
            entries.append({**entry, "fieldsV1": without(fields_of(entry), gained[-1])})
    if not any(gained):
        return obj
    return _with_entries(obj, [_entry(obj, manager, "Apply", union(owned_by(obj, manager) or {}, *gained)), *entries])


def leave_behind(obj: Object, manager: str, region: FieldSet) -> Object:
    """Return `obj` with what `manager` owns in `region` moved out of the reach of its next apply."""
    ours = owned_by(obj, manager) or {}
    left = within(ours, region)
    if not left:
        return obj
    earlier = [entry for entry in _all_entries(obj) if entry.get("manager") == LEFT_BEHIND]
    entries = [
        {**entry, "fieldsV1": without(ours, left)} if is_applied_by(entry, manager) else entry
        for entry in _all_entries(obj)
        if entry not in earlier
    ]
    return _with_entries(obj, [*entries, _entry(obj, LEFT_BEHIND, "Update", union(left, *map(fields_of, earlier)))])


def in_present_version(obj: Object) -> Object:
    return _with_entries(obj, [{**entry, "apiVersion": obj["apiVersion"]} for entry in _all_entries(obj)])


def _all_entries(obj: Object) -> list[ManagerEntry]:
    return dig(obj, "metadata", "managedFields") or []


def _entry(obj: Object, manager: str, operation: str, fields: FieldSet) -> ManagerEntry:
    version = obj["apiVersion"]
    return {
        "manager": manager,
        "operation": operation,
        "apiVersion": version,
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    }


def _with_entries(obj: Object, entries: list[ManagerEntry]) -> Object:
    return {**obj, "metadata": {**obj["metadata"], "managedFields": list(filter(fields_of, entries))}}


def applied_by(manager: str, ref: Ref, live: Object) -> Object:
    """Return the manifest of all that `manager` owns in the object."""
    owned, blank = extracted(live, owned_by(live, manager) or {".": {}}), ref.blank()
    return {**owned, **blank, "metadata": {**owned.get("metadata", {}), **blank["metadata"]}}
