"""Finds the values that came from Ansible Vault, so that no diff or message shows them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils._failure import Failure
from ..module_utils._input.documents import load_all
from ..module_utils._input.text import decode
from ..module_utils._task.operation import Operation
from ._core_versions import Core

# In an encrypted file, these say what something is, and messages need their words.
_STRUCTURE = ("apiVersion", "kind", "generate")
_ASSIGNMENT = re.compile(rb"""^[ \t]*(?:export )?[\w.-]+ ?= ?(["']?)([^=\s].*?)\1[ \t\r]*$""", re.MULTILINE)


def values_in_plaintext(plaintext: bytes) -> list[str | bytes]:
    """Return the text, unless it is of manifests, and each value that it has as YAML, JSON or KEY=VALUE."""
    try:
        documents = [each for each in load_all(decode(plaintext)) if isinstance(each, (dict, list))]
    except Failure:
        documents = []
    is_manifest = any(isinstance(each, dict) and "apiVersion" in each for each in documents)
    assigned = [value for _quote, value in _ASSIGNMENT.findall(plaintext)]
    return [*([] if is_manifest else [plaintext, *assigned]), *map(str, _leaves(documents))]


def vaulted_variables(core: Core, variables: Mapping[str, Any]) -> Iterator[str]:
    """Yield the values of the inline Vault variables, used or not, and of the encrypted files that Ansible has read."""
    own = {name: value for name, value in variables.items() if name not in ("hostvars", "vars")}
    for leaf in _leaves([own, core.encrypted_files()]):
        # Another password's value cannot be opened, and so cannot be shown either.
        with suppress(AnsibleError):
            if core.is_vaulted(leaf):
                yield str.__str__(str(leaf))


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict):
        for key, item in value.items():
            is_identity = key == "metadata" and "apiVersion" in value and isinstance(item, dict)
            inner = (
                {name: each for name, each in item.items() if name not in ("name", "namespace")}
                if is_identity
                else item
            )
            yield from () if key in _STRUCTURE else _leaves(inner)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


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


@dataclass
class SecretValues:
    # What items have put into Secrets, or are going to.
    credentials: set[str] = field(default_factory=set)
    # What Vault has decrypted. It is taken apart only when something has to be masked.
    plaintexts: set[bytes] = field(default_factory=set)
    # Decrypting every variable takes time, so only the first task that has something to mask does that.
    has_read_variables: bool = False
