"""Who owns which fields of an object: its `managedFields`, and the field sets in them.

`f:NAME` is a field, `k:KEY` an item of a keyed list, `v:VALUE` an item of a set, and `.` the node itself. An empty node
is a leaf: a scalar, or a list or map that is owned whole. A path is the steps from the root to a node.

An apply removes the fields that only its manager owns and that it no longer has. So moving a field to the manager makes
an apply remove it, and moving it away prevents that.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from .._input.text import listed
from .marks import LEFT_BEHIND, SET_MANAGER_PREFIX
from .resources import Object, Ref, dig

FieldSet = dict[str, Any]
Path = tuple[str, ...]

ManagerEntry = dict[str, Any]


def is_path(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_step, value))


def is_fieldset(value: object) -> bool:
    return isinstance(value, dict) and all(_is_step(step) and is_fieldset(node) for step, node in value.items())


def _is_step(value: object) -> bool:
    if not isinstance(value, str) or not value.startswith(("k:", "v:")):
        return isinstance(value, str)
    try:
        return isinstance(_key(value), dict) or value.startswith("v:")
    except ValueError:
        return False


def below(fieldsets: Iterable[FieldSet], step: str) -> list[FieldSet]:
    return [fields[step] for fields in fieldsets if step in fields]


def is_atomic(nodes: list[FieldSet]) -> bool:
    """Say whether all who own something of a map or a list own it whole."""
    return bool(nodes) and not any(nodes)


def union(*fieldsets: FieldSet) -> FieldSet:
    steps = dict.fromkeys(step for fields in fieldsets for step in fields)
    return {step: union(*below(fieldsets, step)) for step in steps}


def without(fields: FieldSet, removed: FieldSet) -> FieldSet:
    kept = {}
    for step, node in fields.items():
        rest = without(node, removed[step]) if step in removed else node
        if rest or step not in removed:
            kept[step] = rest
    return kept


def within(fields: FieldSet, region: FieldSet) -> FieldSet:
    """Return the part of `fields` that lies at or below a leaf of `region`, or that is a leaf above one."""
    part = {}
    for step in fields.keys() & region.keys():
        if not (fields[step] and region[step]):
            part[step] = fields[step]
        elif inner := within(fields[step], region[step]):
            part[step] = inner
    return part


def from_paths(paths: Iterable[Path]) -> FieldSet:
    fields: FieldSet = {}
    for path in paths:
        node = fields
        for step in path:
            node = node.setdefault(step, {})
    return fields


def fields_in(value: Any) -> FieldSet:
    """Return roughly the fields that an apply of `value` owns. Only the server knows how each list is keyed."""
    if isinstance(value, dict):
        return {f"f:{key}": fields_in(item) for key, item in value.items()}
    if isinstance(value, list) and all(isinstance(item, dict) and "name" in item for item in value):
        return {f"k:{json.dumps({'name': item['name']})}": {".": {}, **fields_in(item)} for item in value}
    return {}


def leaves(fields: FieldSet, path: Path = ()) -> Iterator[Path]:
    for step, node in fields.items():
        if step != ".":
            yield from leaves(node, (*path, step)) if node else [(*path, step)]


def undeclared(fields: FieldSet, declared: Any, path: Path = ()) -> Iterator[Path]:
    """Yield the outermost paths of `fields` that lead nowhere in `declared`."""
    for step, node in fields.items():
        if step != ".":
            value = value_at(declared, (step,))
            yield from [(*path, step)] if value is None else undeclared(node, value, (*path, step))


def value_at(value: Any, path: Path) -> Any:
    """Return what `path` leads to in an object. None if it leads nowhere."""
    for step in path:
        if step.startswith("f:"):
            value = value.get(step[2:]) if isinstance(value, dict) else None
        else:
            value = next((item for item in value if matches(item, step)), None) if isinstance(value, list) else None
    return value


def has_values(obj: Any, values: Mapping[Path, Any]) -> bool:
    return all(value_at(obj, path) == value for path, value in values.items())


def with_values(obj: Any, values: Mapping[Path, Any]) -> Any:
    """Return `obj` with these values. Missing fields are added on the way, but no list's items."""
    for path, value in values.items():
        obj = _with_value(obj, path, value)
    return obj


def extracted(value: Any, fields: FieldSet) -> Any:
    """Return the part of `value` that `fields` covers."""
    if fields and isinstance(value, dict):
        return {key: extracted(item, fields[f"f:{key}"]) for key, item in value.items() if f"f:{key}" in fields}
    if fields and isinstance(value, list):
        steps = (next((step for step in fields if matches(item, step)), None) for item in value)
        return [extracted(item, fields[step]) for item, step in zip(value, steps) if step]
    return value


def step_for(item: Any, *fieldsets: FieldSet) -> str | None:
    """Return the step that stands for this item of a keyed list."""
    return next(
        (step for fields in fieldsets for step in fields if step.startswith("k:") and matches(item, step)), None
    )


def matches(item: Any, step: str) -> bool:
    if not step.startswith("k:"):
        return step.startswith("v:") and item == _key(step)
    # A port's protocol is part of its key, and the only such part that manifests leave out.
    return isinstance(item, dict) and all(
        item.get(name, "TCP" if name == "protocol" else None) == value for name, value in _key(step).items()
    )


def describe(paths: Iterable[Path]) -> str:
    """Return the paths for a message, as in `spec.containers[main].image, spec.ports[80/TCP]`."""
    return listed(sorted("".join(map(_describe_step, path)).lstrip(".") for path in paths), most=20)


def _with_value(node: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    step, rest = path[0], path[1:]
    if step.startswith("f:") and isinstance(node or {}, dict):
        return {**(node or {}), step[2:]: _with_value((node or {}).get(step[2:]), rest, value)}
    if isinstance(node, list):
        return [_with_value(item, rest, value) if matches(item, step) else item for item in node]
    return node


def _describe_step(step: str) -> str:
    if step.startswith("f:"):
        return f".{step[2:]}"
    key = _key(step)
    return f"[{'/'.join(map(str, key.values())) if isinstance(key, dict) else key}]"


@lru_cache(maxsize=4096)
def _key(step: str) -> Any:
    return json.loads(step[2:])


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
    owned = extracted(live, owned_by(live, manager) or {".": {}})
    blank = ref.blank()
    return {**owned, **blank, "metadata": {**owned.get("metadata", {}), **blank["metadata"]}}
