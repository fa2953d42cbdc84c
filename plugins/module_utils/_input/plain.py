"""Task arguments as plain JSON values, whichever way they arrived."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._failure import Failure
from . import limits

# Options and lists wrap a manifest in a few levels of their own.
_DEEPEST = limits.MAX_DEPTH + 4


def plain(value: object, depth: int = 0) -> Any:
    """Copy `value` without Ansible's tagged and lazy types, so that nothing in it is ever trusted as a template."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    if depth > _DEEPEST:
        raise Failure(f"an option is nested deeper than the limit of {limits.MAX_DEPTH} levels")
    if isinstance(value, Mapping):
        return {_key(key): plain(item, depth + 1) for key, item in value.items()}
    return _plain_other(value, depth)


def _plain_other(value: object, depth: int) -> Any:
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, (Sequence, set)) and not hasattr(value, "encode"):
        return [plain(item, depth + 1) for item in value]
    return plain(str(value))


def _key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(plain(key))


def leaves_of(value: object) -> Iterator[object]:
    """Yield the values inside nested lists and mappings."""
    if isinstance(value, (dict, list)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(each)
    else:
        yield value
