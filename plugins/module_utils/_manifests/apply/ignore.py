"""Takes the fields that are left to others out of what is applied to an existing object."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..._input import pointers
from ..._input.pointers import Pointer
from ..._objects.fieldsets import FieldSet, Path, below, from_paths, is_atomic, step_for, value_at
from ..._objects.managers import entries_of, fields_of
from ..._objects.resources import Object


def without_ignored(body: Object, ignored: Iterable[Pointer]) -> Object:
    for pointer in sorted(set(ignored), key=pointers.last_first, reverse=True):
        body = pointers.replaced(body, pointer, None)
    return body


def leave_to_others(body: Object, live: Object, ignored: Iterable[Pointer]) -> tuple[Object, FieldSet]:
    """Return what to apply in the place of `body`, and the region that the set must stop owning first."""
    paths = []
    for pointer in sorted(set(ignored), key=pointers.last_first, reverse=True):
        path, rest = _locate(pointer, body, [fields_of(entry) for entry in entries_of(live)])
        if path is None:
            continue
        # Part of a value that is only ever written whole cannot be left out, so it is sent as it is.
        present = pointers.resolve(value_at(live, path), rest) if rest else None
        body = pointers.replaced(body, pointer, present)
        paths += [] if rest else [path]
    return body, from_paths(paths)


def _locate(pointer: Pointer, declared: Any, owners: list[FieldSet]) -> tuple[Path | None, Pointer]:
    """Return the path as far as ownership is tracked, and the rest. No path if it is in a list item yet to be made."""
    path: Path = ()
    for position, token in enumerate(pointer):
        if is_atomic(owners):
            return path, pointer[position:]
        child = pointers.resolve(declared, (token,))
        step = step_for(child, *owners) if isinstance(declared, list) else f"f:{token}"
        if step is None:
            return None, ()
        path, declared, owners = (*path, step), child, below(owners, step)
    return path, ()
