"""The `fields` option of `generated_secret`: literal values, and recipes for random ones."""

from __future__ import annotations

import secrets
import string
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..._failure import Failure
from ..._input import limits
from ..._input.numbers import whole_number
from ..._input.spelling import did_you_mean
from ..._input.text import encode, to_base64

_DEFAULT_LENGTH = 32
_SETTINGS = {"password": ("length", "characters"), "hex": ("length",), "base64": ("length",), "uuid": ()}


class Field(NamedTuple):
    """`value` is the bytes themselves, or makes new ones each time."""

    value: bytes | Callable[[], bytes]
    rotation: int


def parse_field(spec: object) -> Field:
    """Check one entry of `fields`. No message quotes it, since a misplaced part of it may be the secret."""
    settings = {key: item for key, item in spec.items() if item is not None} if isinstance(spec, dict) else {}
    if ("value" in settings) == ("generate" in settings):
        advice = _advice(settings.keys() - {"value", "generate"}, ("value", "generate"))
        raise Failure(f"it must be a mapping with either value or generate{advice}")
    rotation = whole_number(settings.pop("rotation", 0), "rotation")
    return Field(_literal(settings) if "value" in settings else _generator(settings), rotation)


def _literal(settings: dict[str, Any]) -> bytes:
    if unknown := settings.keys() - {"value"}:
        raise Failure(f"value goes only with rotation{_advice(unknown, ['rotation'])}")
    if not isinstance(settings["value"], str):
        raise Failure("its value is not text; quote it")
    return encode(settings["value"])


def _generator(settings: dict[str, Any]) -> Callable[[], bytes]:
    kind = settings["generate"]
    if not isinstance(kind, str) or kind not in _SETTINGS:
        raise Failure(f"generate must be one of {', '.join(_SETTINGS)}{did_you_mean(kind, _SETTINGS)}")
    allowed = (*_SETTINGS[kind], "rotation")
    if unknown := settings.keys() - {"generate", *allowed}:
        raise Failure(f"generate: {kind} goes only with {', '.join(allowed)}{_advice(unknown, allowed)}")
    make = _recipe(kind, settings)
    return lambda: encode(make())


def _advice(unknown: Iterable[str], allowed: Sequence[str]) -> str:
    return next(filter(None, (did_you_mean(key, allowed) for key in unknown)), "")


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
