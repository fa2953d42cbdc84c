"""Takes the fields that are left to others out of what is applied to an existing object."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from ..._failure import Failure
from ..._input import pointers
from ..._input.pointers import Pointer
from ..._objects.fieldsets import FieldSet, Path, below, from_paths, is_atomic, step_for, value_at
from ..._objects.managers import entries_of, fields_of
from ..._objects.resources import Object


def without_ignored(body: Object, ignored: Iterable[Pointer]) -> Object:
    for pointer in pointers.last_first(ignored):
        body = _without(body, pointer)
    return body


def leave_to_others(body: Object, live: Object, ignored: Iterable[Pointer]) -> tuple[Object, FieldSet]:
    """Return what to apply in the place of `body`, and the region that the set must stop owning first."""
    paths = []
    for pointer in pointers.last_first(ignored):
        path, rest = _locate(pointer, body, live)
        if path and rest:
            # Part of a value that is only ever written whole cannot be left out, so it is sent as it is.
            body = pointers.replaced(body, pointer, pointers.resolve(value_at(live, path), rest))
        elif path or pointer[-1].isdecimal():
            body = _without(body, pointer)
            paths += [path] if path else []
    return body, from_paths(paths)


def with_present_values(body: Object, live: Object, ignored: Iterable[Pointer]) -> Object:
    """Return `body` with the ignored fields as `live` has them, for the object that is to replace that."""
    for pointer in pointers.last_first(ignored):
        path, rest = _locate(pointer, body, live)
        if path:
            body = pointers.replaced(body, pointer, pointers.resolve(value_at(live, path), rest))
    return body


def _without(body: Object, pointer: Pointer) -> Object:
    """Take out a field, and each parent that this leaves empty: an empty map would be a declaration of its own."""
    if pointers.resolve(body, pointer) is None:
        return body
    body = pointers.replaced(body, pointer, None)
    return _without(body, pointer[:-1]) if pointers.resolve(body, pointer[:-1]) in ({}, []) else body


def _locate(pointer: Pointer, declared: Any, live: Object) -> tuple[Path | None, Pointer]:
    """Return the path as far as ownership is tracked, and the rest. No path if `live` lacks a list item on the way."""
    path: Path = ()
    owners = [fields_of(entry) for entry in entries_of(live)]
    for position, token in enumerate(pointer):
        if is_atomic(owners):
            return path, pointer[position:]
        if path and path[-1].startswith("k:") and token in json.loads(path[-1][2:]):
            raise Failure(f"its {token} cannot be ignored, since it tells a list's items apart; ignore the whole item")
        child = pointers.resolve(declared, (token,))
        step = step_for(child, *owners) if isinstance(declared, list) else f"f:{token}"
        if step is None:
            return None, ()
        path, declared, owners = (*path, step), child, below(owners, step)
    return path, ()
