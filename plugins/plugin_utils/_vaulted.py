"""Keeps what came from Ansible Vault out of messages, under whichever option it was put."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ansible._internal._datatag._tags import Origin
from ansible.parsing.vault import VaultHelper, is_encrypted_file

from ..module_utils._engine.operation import Operation

# Masking shorter values would garble ordinary words.
_SHORTEST = 6
# Messages cut long values off, but never this early.
_START = 40


def is_vaulted(value: object) -> bool:
    """Say whether it was encrypted, alone or with its file. Ansible forgets that for text that a template has built."""
    origin = Origin.get_tag(value)
    is_inline = VaultHelper.get_ciphertext(value, with_tags=False) is not None
    return is_inline or bool(origin and origin.path and _is_encrypted(origin.path))


def place_of(value: object) -> str:
    """Return the file and line where it was defined."""
    return str(Origin.get_tag(value) or "an unknown place")


def masked(result: dict[str, Any], operation: Operation, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return `result` with the option's name wherever a message quotes a vaulted value."""
    places = {form: place for place, text in _vaulted_arguments(operation, arguments) for form in _forms(text)}
    if not places:
        return result
    forms = (re.escape(form) + (r"\S*" if len(form) == _START else "") for form in sorted(places, key=len)[::-1])
    pattern = re.compile("|".join(forms))

    def mask(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return [mask(item) for item in value]
        if not isinstance(value, str):
            return value
        return pattern.sub(lambda found: f"(vaulted {places.get(found[0]) or places[found[0][:_START]]})", value)

    # A module's `exception` only repeats its message, and its warnings arrive wrapped.
    result = {key: value for key, value in result.items() if key != "exception"}
    if "warnings" in result:
        result["warnings"] = [each.event.msg if hasattr(each, "event") else each for each in result["warnings"]]
    if "resources" in result:
        result["resources"] = [mask(each) if each["action"] == "failed" else each for each in result["resources"]]
    messages = ("msg", "warnings", "conditions", "invocation", *(["cluster"] if result.get("failed") else []))
    return {key: mask(value) if key in messages else value for key, value in result.items()}


def _vaulted_arguments(operation: Operation, arguments: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    def search(value: object, place: str, option: Mapping[str, Any], *, expects_secrets: bool) -> Iterator[Any]:
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from search(item, f"{place}[{index}]", option, expects_secrets=expects_secrets)
        elif isinstance(value, Mapping):
            # No message quotes the secrets of such an option, and its other words are needed to say what is wrong.
            for key, item in () if expects_secrets else value.items():
                inner = option.get("options", {})
                path = f"{place}.{key}" if key in inner else place
                yield from search(item, path, inner.get(key, {}), expects_secrets=False)
        elif is_vaulted(value) and value not in list(option.get("choices", ())):
            yield place, str(value)

    for name, option in operation.argument_spec.items():
        yield from search(arguments.get(name), name, option, expects_secrets=name in operation.withheld)


def _forms(text: str) -> set[str]:
    # Ansible reads text that ends in base64's padding as KEY=VALUE where it expects a mapping.
    whole = {text.strip(), repr(text.strip())[1:-1], text.strip().rstrip("=")}
    return {form for each in whole for form in (each, each[:_START]) if len(form) >= _SHORTEST}


@cache
def _is_encrypted(path: str) -> bool:
    try:
        # Variables may have come through a pipe, which must not be opened again.
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as file:
            return bool(is_encrypted_file(file))
    except OSError:
        return False
