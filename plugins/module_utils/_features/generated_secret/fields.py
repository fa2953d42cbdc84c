"""The option `fields`: checks it, and works out each value from what is stored."""

from __future__ import annotations

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from ..._input import limits, names
from ..._input.failure import Failure, about
from ..._input.text import did_you_mean, encode, first_advice
from ..._objects.resources import Ref
from ..._secrets.values import Fields, Given, may_replace
from .derived import BcryptOf, DockerConfigOf, Formatted, HtpasswdOf, PublicKeyOf
from .kinds import RECIPES, Default, Evaluation, Field, From, Generate, PreviousOf, Value
from .login import LoginField, UserOf

MODULE = "generated_secret"

_CLASSES = (
    Value,
    Generate,
    Default,
    Formatted,
    PublicKeyOf,
    HtpasswdOf,
    PreviousOf,
    From,
    UserOf,
    BcryptOf,
    DockerConfigOf,
)
KINDS: Mapping[str, type[Field]] = {each.kind: each for each in _CLASSES}
SETTINGS = {
    *KINDS,
    *LoginField.other_settings,
    *(name for each in (*(kind.other_settings for kind in KINDS.values()), *RECIPES.values()) for name in each),
}


def parse_fields(given: Mapping[str, object], secret: Ref) -> dict[str, Field]:
    """Return the fields, each after its inputs."""
    fields = {}
    for key, settings in given.items():
        if not names.DATA_KEY.accepts(key):
            raise Failure(f"a key of fields is not valid: use only {names.DATA_KEY.allowed}")
        with about(f"fields.{key}"):
            fields[key] = _parse_field(settings, key, secret)
    _check_login(fields)
    if fields and all(field.is_hidden for field in fields.values()):
        raise Failure("all of fields are hidden, so the Secret would be empty")
    if not any(field.input_keys for field in fields.values()):
        return fields
    for key, field in fields.items():
        with about(f"fields.{key}"):
            _check_inputs(field, fields)
    try:
        order = list(TopologicalSorter({key: field.input_keys for key, field in fields.items()}).static_order())
    except CycleError as error:
        raise Failure(f"fields are worked out from each other in a cycle: {' -> '.join(error.args[1])}") from None
    for key in order:
        field = fields[key]
        with about(f"fields.{key}"):
            field.hidden_fields = _hidden_fields(field, fields)
        if not field.is_public:
            field.is_credential |= any(fields[each].is_credential for each in field.input_keys)
    return {key: fields[key] for key in order}


def compute_fields(evaluation: Evaluation) -> Fields:
    """Compute each field in order, into `evaluation`. Return those that are stored.

    A new value is made here, and not first in `keep`, since later fields are computed from it. `Evaluation.once` sees
    to it that `keep` gets the same one.
    """
    stored, data, size = evaluation.stored, evaluation.data, 0
    for key, field in evaluation.fields.items():
        with about(f"fields.{key}"):
            if field.is_hidden and key in stored.write_once_keys:
                raise Failure("the Secret keeps a generated value under this key; give the hidden field another name")
            value = evaluation.wanted[key] = field.wanted(evaluation)
            if isinstance(value, Given):
                data[key] = value.value
            else:
                data[key] = value.make() if may_replace(stored, key, value) else stored.data[key]
        size += len(data[key])
        limits.check_secret_size(size)
    return {key: value for key, value in evaluation.wanted.items() if not evaluation.fields[key].is_hidden}


def _parse_field(given: object, key: str, secret: Ref) -> Field:
    settings = {name: item for name, item in given.items() if item is not None} if isinstance(given, dict) else {}
    kinds = [kind for name, kind in KINDS.items() if name in settings]
    if len(kinds) > 1:
        raise Failure(f"it has both {kinds[0].kind} and {kinds[1].kind}; keep one")
    if not kinds:
        advice = first_advice(settings.keys() - KINDS.keys(), KINDS)
        raise Failure(f"it must be a mapping with one of {', '.join(KINDS)}{advice}")
    # A login is `generate` with users, so its class is not in _CLASSES.
    is_login = kinds[0] is Generate and not settings.keys().isdisjoint(("users", "accepted_by"))
    kind = LoginField if is_login else kinds[0]
    subject, allowed = kind.allowed(settings)
    if unknown := settings.keys() - {kind.kind, *allowed}:
        company = f"only with {', '.join(allowed)}" if allowed else "with no other setting"
        raise Failure(f"{subject} goes {company}{first_advice(unknown, allowed)}")
    return kind(secret, key, settings)


def _check_login(fields: Mapping[str, Field]) -> None:
    logins = [field for field in fields.values() if isinstance(field, LoginField)]
    if len(logins) > 1:
        raise Failure("only one of fields can have users; give the other a Secret of its own")
    if logins and not any(isinstance(field, UserOf) for field in fields.values()):
        for key, field in fields.items():
            if isinstance(field, Value) and field.literal in map(encode, logins[0].users):
                raise Failure(f"fields.{key}: the users take turns, so it must be {{user_of: {logins[0].key}}}")


def _check_inputs(field: Field, fields: Mapping[str, Field]) -> None:
    for key in field.input_keys:
        if key not in fields:
            raise Failure(f"its {field.kind} names a key that is not in fields{did_you_mean(key, fields)}")
        if problem := field.objection_to_input(fields[key]):
            raise Failure(problem)


def _hidden_fields(field: Field, fields: Mapping[str, Field]) -> list[Field]:
    found: dict[str, Field] = {}
    for key in (key for key in field.input_keys if fields[key].is_hidden):
        behind = {each.key: each for each in (fields[key], *fields[key].hidden_fields)}
        if any(each.is_salted for each in behind.values()) and not field.contains_verbatim(key):
            raise Failure(f"{key} is a salted hash that is not stored, so each run would make another; do not hide it")
        found.update(behind)
    return list(found.values())
