"""Converts correct arguments as Ansible's validator would, without its passes over rules that we do not use.

`each` may have ten thousand entries, and the validator takes over half a millisecond for one.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.parameters import DEFAULT_TYPE_VALIDATORS

Spec = Mapping[str, Mapping[str, Any]]

_KNOWN_RULES = frozenset(("type", "elements", "options", "choices", "default", "required", "aliases", "no_log"))
_NEEDS_NO_CONVERSION = {"str": str, "bool": bool, "int": int, "float": float}


class NeedsValidator(Exception):
    """The arguments have a mistake, or they or their spec have something unusual."""


def converted(spec: Spec, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the arguments, converted and with their defaults."""
    result = {}
    for name, option in spec.items():
        if not _KNOWN_RULES.issuperset(option):
            raise NeedsValidator
        spelling = name
        for alias in option.get("aliases", ()):
            if alias in given:
                spelling, result[alias] = alias, copied(given[alias])
        if spelling in given:
            result[name] = _option_value(option, given[spelling])
            if option.get("no_log"):
                _have_masked(given[spelling])
        elif option.get("required"):
            raise NeedsValidator
        else:
            result[name] = None if option.get("default") is None else _option_value(option, option["default"])
    if not given.keys() <= result.keys():
        raise NeedsValidator
    return result


def copied(value: Any) -> Any:
    """Return a deep copy, which for JSON values is several times as fast as `deepcopy`."""
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    if type(value) is list:
        return [copied(item) for item in value]
    return value if value is None or isinstance(value, (str, int, float)) else deepcopy(value)


def _have_masked(secret: object) -> None:
    """Show the validator a `no_log` value. From ansible-core 2.22 on, that is what masks it in all output."""
    ArgumentSpecValidator({"secret": {"type": "raw", "no_log": True}}).validate({"secret": secret})


def _option_value(option: Mapping[str, Any], value: object) -> Any:
    if "elements" not in option:
        return _single_value(option, option.get("type", "str"), value)
    if type(value) is not list:
        raise NeedsValidator
    return [_single_value(option, option["elements"], element) for element in value]


def _single_value(option: Mapping[str, Any], wanted: str, value: Any) -> Any:
    if "options" in option:
        if wanted != "dict" or type(value) is not dict:
            raise NeedsValidator
        return converted(option["options"], value)
    if type(value) is not _NEEDS_NO_CONVERSION.get(wanted):
        value = _as_type(wanted, value)
    if "choices" in option and value not in option["choices"]:
        raise NeedsValidator
    return value


def _as_type(wanted: str, value: object) -> Any:
    # What a null means depends on the option's other rules, and on Ansible's version.
    if value is None:
        raise NeedsValidator
    try:
        return DEFAULT_TYPE_VALIDATORS[wanted](copied(value))
    except (KeyError, TypeError, ValueError):
        raise NeedsValidator from None
