"""Keeps what came from Ansible Vault out of messages, under whichever option it was put."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..module_utils._task.operation import Operation
from ._core_versions import Core

# Masking shorter values would garble ordinary words.
_SHORTEST = 6
# Messages cut long values off, but never this early.
_START = 40
_MESSAGES = ("msg", "exception", "warnings", "conditions", "invocation")


class VaultMask:
    """Puts the option's name wherever a message quotes a vaulted argument. `vaulted` has each text, with its option."""

    def __init__(self, vaulted: Mapping[str, str]) -> None:
        self._places = {form: place for text, place in vaulted.items() for form in _forms(text)}
        forms = sorted(self._places, key=len, reverse=True)
        self._pattern = re.compile(
            "|".join(re.escape(form) + (r"\S*" if len(form) == _START else "") for form in forms)
        )

    def result(self, result: dict[str, Any]) -> dict[str, Any]:
        if not self._places:
            return result
        messages = (*_MESSAGES, "cluster") if result.get("failed") else _MESSAGES
        masked = {key: self._mask(value) if key in messages else value for key, value in result.items()}
        if "resources" in result:
            masked["resources"] = [self._mask(each) if "error" in each else each for each in result["resources"]]
        if "results" in result:
            masked["results"] = [self.result(each) for each in result["results"]]
        return masked

    def text(self, message: str) -> str:
        return self._pattern.sub(self._placeholder, message) if self._places else message

    def module_output(self, output: str) -> str:
        """Return `output` with its result masked, and what a login shell printed around it as it was."""
        start = re.search(r"(?m)^\{", output) if self._places else None
        if start is None:
            return output
        try:
            result, end = json.JSONDecoder().raw_decode(output, start.start())
        except ValueError:
            return output
        return output[: start.start()] + json.dumps(self.result(result)) + output[end:]

    def _mask(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._mask(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _placeholder(self, found: re.Match[str]) -> str:
        return f"(vaulted {self._places.get(found[0]) or self._places[found[0][:_START]]})"


def vaulted_arguments(core: Core, operation: Operation, arguments: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each text that came from Vault, and its option. The arguments must be as Ansible gave them."""

    def search(value: object, place: str, option: Mapping[str, Any], *, expects_secrets: bool) -> Iterator[Any]:
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from search(item, f"{place}[{index}]", option, expects_secrets=expects_secrets)
        elif isinstance(value, Mapping):
            # No message quotes the secrets of such an option, and its other words are needed to say what is wrong.
            for key, item in _connections_in(value) if expects_secrets else value.items():
                inner = option.get("options", {})
                path = f"{place}.{key}" if key in inner else place
                yield from search(item, path, inner.get(key, {}), expects_secrets=False)
        elif core.is_vaulted(value) and value not in list(option.get("choices", ())):
            yield str.__str__(str(value)), str.__str__(place)

    for name in arguments.keys() & operation.argument_spec.keys():
        yield from search(
            arguments[name], name, operation.argument_spec[name], expects_secrets=name in operation.withheld
        )


def _connections_in(options: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from [(key, value)] if key == "connection" else _connections_in(value)


def _forms(text: str) -> set[str]:
    # Ansible reads text that ends in base64's padding as KEY=VALUE where it expects a mapping.
    whole = {text.strip(), repr(text.strip())[1:-1], text.strip().rstrip("=")}
    return {form for each in whole for form in (each, each[:_START]) if len(form) >= _SHORTEST}
