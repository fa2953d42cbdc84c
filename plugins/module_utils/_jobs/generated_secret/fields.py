"""The `fields` option of `generated_secret`: literal values, and recipes for random ones."""

from __future__ import annotations

import secrets
import string
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._failure import Failure
from ..._input import limits
from ..._input.numbers import whole_number
from ..._input.text import encode, to_base64

_DEFAULT_LENGTH = 32
_SETTINGS = {"password": ("length", "characters"), "hex": ("length",), "base64": ("length",), "uuid": ()}


class Field(NamedTuple):
    """`value` is the bytes themselves, or makes new ones each time."""

    value: bytes | Callable[[], bytes]
    rotation: int


def parse_field(spec: object) -> Field:
    """No message quotes the spec: a misplaced part of it may be the secret."""
    spec = {key: item for key, item in spec.items() if item is not None} if isinstance(spec, dict) else {}
    if ("value" in spec) == ("generate" in spec):
        raise Failure("it must be a mapping with either value or generate")
    rotation = whole_number(spec.pop("rotation", 0), "rotation")
    if "value" in spec:
        if len(spec) > 1:
            raise Failure("value goes only with rotation")
        if not isinstance(spec["value"], str):
            raise Failure("its value is not text; quote it")
        return Field(encode(spec["value"]), rotation)
    kind = spec.pop("generate")
    if not isinstance(kind, str) or kind not in _SETTINGS:
        raise Failure(f"generate must be one of {', '.join(_SETTINGS)}")
    if spec.keys() - _SETTINGS[kind]:
        raise Failure(f"generate: {kind} goes only with {', '.join((*_SETTINGS[kind], 'rotation'))}")
    make = _recipe(kind, spec)
    return Field(lambda: encode(make()), rotation)


def _recipe(kind: str, settings: dict[str, Any]) -> Callable[[], str]:
    length = whole_number(settings.get("length", _DEFAULT_LENGTH), "length", 1, limits.MAX_GENERATED_LENGTH)
    characters = settings.get("characters", string.ascii_letters + string.digits)
    alphabet = sorted(set(characters)) if isinstance(characters, str) else []
    if len(alphabet) <= 1:
        raise Failure("characters must be text with at least two different characters")
    recipes: dict[str, Callable[[], str]] = {
        "password": lambda: "".join(secrets.choice(alphabet) for _ in range(length)),
        "hex": lambda: secrets.token_hex(length),
        "base64": lambda: to_base64(secrets.token_bytes(length)),
        "uuid": lambda: str(uuid.uuid4()),
    }
    return recipes[kind]
