"""JSON Pointers (RFC 6901)."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from .failure import Failure

Pointer = tuple[str, ...]


def parse(text: str) -> Pointer:
    if not re.fullmatch(r"(/([^/~]|~[01])*)+", text):
        raise Failure("a field must be a JSON Pointer, such as /spec/replicas; write a key's / as ~1, and its ~ as ~0")
    return tuple(token.replace("~1", "/").replace("~0", "~") for token in text.split("/")[1:])


def resolve(value: Any, pointer: Pointer) -> Any:
    """Return what `pointer` leads to. None if it leads nowhere."""
    for token in pointer:
        if isinstance(value, list):
            value = value[int(token)] if token.isdecimal() and int(token) < len(value) else None
        else:
            value = value.get(token) if isinstance(value, dict) else None
    return value


def replaced(value: Any, pointer: Pointer, new: Any) -> Any:
    """Return a copy with `new` at `pointer`, or for None with nothing there. A missing parent is not created."""
    token, rest = pointer[0], pointer[1:]
    child = resolve(value, (token,))
    if child is None and (rest or not isinstance(value, dict)):
        return value
    child = replaced(child, rest, new) if rest else new
    if isinstance(value, list):
        return [*value[: int(token)], *([] if child is None else [child]), *value[int(token) + 1 :]]
    return {key: item for key, item in {**value, token: child}.items() if key != token or child is not None}


def last_first(pointers: Iterable[Pointer]) -> list[Pointer]:
    """Return each once, in an order in which taking out one item of a list does not move the next."""
    return sorted(set(pointers), key=lambda pointer: [(len(token), token) for token in pointer], reverse=True)
