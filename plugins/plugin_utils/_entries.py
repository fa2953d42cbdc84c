"""Templates a list's entries one by one, so that a mistake in one stops no other, and merges them with a task's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..module_utils._client.connection import CONNECTION_OPTIONS
from ..module_utils._failure import Failure
from ..module_utils._input import limits, names
from ..module_utils._task.operation import Params
from ._action import OperationAction

_ONE_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_LOGIN = ("kubeconfig", "context", "host", "api_key", "client_cert", "client_key")
_TRUST = ("ca_cert", "validate_certs", "plain_http")


def entries_of(action: OperationAction, value: object, what: str) -> list[Any] | None:
    """Return the list that `value` is or gives, if any, with its entries left to be templated where they can be."""
    variable = _ONE_VARIABLE.fullmatch(value) if isinstance(value, str) else None
    if variable and isinstance(action.variables.get(variable[1]), list):
        value = action.variables[variable[1]]
    entries = value if isinstance(value, list) else action.templated(value)
    if entries and not isinstance(entries, list):
        raise Failure(f"{what} must be a list; begin each of its items with '- '")
    limits.check_objects(len(entries or ()), what)
    return None if entries is None else entries or []


def options_of(action: OperationAction, entry: object) -> dict[str, Any]:
    """Return a templated entry, whose values still say whether they came from Vault."""
    options = action.templated(entry)
    if not isinstance(options, dict):
        raise Failure("it must be a mapping of options")
    return options


def inherited(task: Params, entry: Params) -> Params:
    """Return the task's options with the entry's in their place. An entry for another cluster gets no credential."""
    dropped = {name for name in CONNECTION_OPTIONS if _spellings(name) & entry.keys()}
    if entry.get("host") or entry.get("kubeconfig"):
        dropped.update(_LOGIN, _TRUST if entry.get("kubeconfig") else ())
    spellings = {spelling for name in dropped for spelling in _spellings(name)}
    return {**{name: value for name, value in task.items() if name not in spellings}, **entry}


def name_of(entry: object, default: str | None = None) -> str | None:
    """Return the entry's name, or else its namespace, if that is valid and so safe to show."""
    candidates = (entry.get("name"), default, entry.get("namespace")) if isinstance(entry, Mapping) else ()
    return next((str(each) for each in candidates if names.NAME.accepts(each)), None)


def namespace_of(entry: object) -> str | None:
    """Return the entry's namespace, unless it is not valid and so may be a secret in the wrong place."""
    namespace = entry.get("namespace") if isinstance(entry, Mapping) else None
    return str.__str__(namespace) if isinstance(namespace, str) and names.NAMESPACE.accepts(namespace) else None


def _spellings(name: str) -> set[str]:
    return {name, *CONNECTION_OPTIONS[name].get("aliases", ())}
