"""Turns a task's arguments into plain, validated values. No message quotes one, since it may be a secret."""

from __future__ import annotations

import datetime
import difflib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, cast

from ansible.module_utils import errors
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from . import limits, names
from .failure import Failure
from .text import did_you_mean

# Options and lists wrap a manifest in a few levels of their own.
_DEEPEST = limits.MAX_DEPTH + 4

ArgumentSpec = Mapping[str, Mapping[str, Any]]
_WITHHELD = "(withheld)"
# Such as dns_names, keyStores, pkcs12 and x509_name.
_WORDS = re.compile(r"[a-z_]+([A-Z][a-z]{2,}){0,3}|[a-z]{1,6}[0-9]{1,3}(_[a-z_]+)?")
_LONGEST_WORD = 24
# Ansible's other errors quote the value.
_NAME_ONLY_OPTIONS = (
    errors.MutuallyExclusiveError,
    errors.RequiredByError,
    errors.RequiredError,
    errors.RequiredIfError,
    errors.RequiredOneOfError,
    errors.RequiredTogetherError,
)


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


def validated(
    spec: ArgumentSpec,
    given: Mapping[str, Any],
    option_parents: Mapping[str, str] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Return a copy of the arguments, converted and with their defaults. Raise Failure for the first mistake.

    `option_parents` says where the settings belong that the spec does not know. With `defaults`, which is the result
    for no arguments, Ansible's validator gets only the options that are given or required. It takes time for each.
    """
    in_use = spec if defaults is None else {name: each for name, each in spec.items() if _is_in_use(name, each, given)}
    # The validator parses text where a mapping belongs, and quotes it if that fails.
    validation = ArgumentSpecValidator(in_use).validate(given) if _has_right_shape(spec, given) else None
    if validation and not validation.errors.errors:
        # It hands out the spec's own defaults.
        return cast("dict[str, Any]", plain({**(defaults or {}), **validation.validated_parameters}))
    for fault in _faults(spec, given, "", option_parents):
        raise Failure(fault)
    if validation and isinstance(validation.errors[0], _NAME_ONLY_OPTIONS):
        raise Failure(validation.errors[0].msg)
    empty = next(_empty_options(spec, given, ""), None)
    raise Failure(f"{empty} has no value; give it one" if empty else "an option is not valid; see ansible-doc")


def _is_in_use(name: str, option: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Say whether the option may get anything other than its default, or be missed."""
    is_given = name in given or not given.keys().isdisjoint(option.get("aliases", ()))
    return is_given or "required" in option or "fallback" in option or "apply_defaults" in option


def for_logs(spec: ArgumentSpec, given: Mapping[str, Any], withheld: Collection[str]) -> dict[str, Any]:
    """Return the arguments with only the values that cannot be secret: switches, numbers, choices and the name."""

    def is_harmless(name: str, value: object) -> bool:
        if name in withheld or name not in spec:
            return False
        if name == "name":
            return names.NAME.accepts(value)
        if spec[name].get("type") in ("bool", "int", "float"):
            return isinstance(value, (int, float))
        return value in list(spec[name].get("choices", ()))

    return {_shown(name, spec): value if is_harmless(name, value) else _WITHHELD for name, value in given.items()}


def _has_right_shape(spec: ArgumentSpec, given: object) -> bool:
    """Say whether there is a mapping wherever the spec has options. Raise Failure for a list that is too long."""
    if not isinstance(given, dict):
        return False
    for name, value in given.items():
        option = spec.get(name, {})
        if option and isinstance(value, (list, dict)):
            limits.check_objects(len(value), name)
        if "options" in option and value is not None:
            entries = value if option["type"] == "list" else [value]
            if not (isinstance(entries, list) and all(_has_right_shape(option["options"], each) for each in entries)):
                return False
    return True


def _faults(
    spec: ArgumentSpec, given: Mapping[str, Any], prefix: str, option_parents: Mapping[str, str] | None = None
) -> Iterator[str]:
    known = {alias: option for name, option in spec.items() for alias in (name, *option.get("aliases", ()))}
    public = sorted(name for name in known if not name.startswith("_"))
    option_parents = {
        **{inner: name for name in spec for inner in spec[name].get("options", ())},
        **(option_parents or {}),
    }

    def advice(name: str) -> str:
        return f" (it belongs under {option_parents[name]})" if name in option_parents else did_you_mean(name, public)

    unknown = sorted(prefix + _shown(name, known) + advice(name) for name in given if name not in known)
    if unknown:
        yield f"Unsupported parameters: {', '.join(unknown)}. Supported parameters include: {', '.join(public)}."
    for name, value in given.items():
        if name in known and value is not None:
            check = _nested_faults if "options" in known[name] else _value_faults
            yield from check(known[name], value, prefix + name)


def _empty_options(spec: ArgumentSpec, given: Mapping[str, Any], prefix: str) -> Iterator[str]:
    """Yield the options that need a value, and are null."""
    for name, option in spec.items():
        value = given.get(name)
        needs_value = option.get("required") or option.get("default") is not None or "choices" in option
        if name in given and value is None and needs_value:
            yield prefix + name
        elif value and "options" in option:
            entries = (
                {f"[{index}]": each for index, each in enumerate(value)} if isinstance(value, list) else {"": value}
            )
            for place, entry in entries.items():
                yield from _empty_options(option["options"], entry, f"{prefix}{name}{place}.")


def _nested_faults(option: Mapping[str, Any], value: object, path: str) -> Iterator[str]:
    wrong_shape = f"{path} takes mappings with {', '.join(option['options'])}"
    if option["type"] != "list":
        entries = {path: value}
    elif isinstance(value, list):
        entries = {f"{path}[{index}]": entry for index, entry in enumerate(value)}
    else:
        yield f"{wrong_shape}, in a list"
        return
    for place, entry in entries.items():
        if isinstance(entry, dict):
            yield from _faults(option["options"], entry, f"{place}.")
        else:
            yield wrong_shape


def _value_faults(option: Mapping[str, Any], value: object, path: str) -> Iterator[str]:
    # Ansible's validator copies what it is given, and a raw value may be a large set of manifests.
    if option.get("type") == "raw" and "choices" not in option:
        return
    rules = {rule: option[rule] for rule in ("type", "elements", "choices") if rule in option}
    for error in ArgumentSpecValidator({"value": rules}).validate({"value": value}).errors:
        if isinstance(error, errors.ArgumentValueError):
            choices = option["choices"]
            yield f"value of {path} must be one of: {', '.join(map(str, choices))}{did_you_mean(value, choices)}"
        elif isinstance(error, errors.ElementError):
            yield f"{path} has an entry that we were unable to convert to {option['elements']}"
        else:
            wanted = option.get("type", "str")
            yield f"{path} is of type {type(value).__name__}, and we were unable to convert to {wanted}"


def _shown(name: str, known: Collection[str]) -> str:
    """Return an option's name, unless it is too unlike one to be a mere misspelling."""
    is_name = (
        name in known
        or (len(name) <= _LONGEST_WORD and _WORDS.fullmatch(name))
        or difflib.get_close_matches(name, known)
    )
    return name if is_name else _WITHHELD
