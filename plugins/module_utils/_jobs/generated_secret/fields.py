"""Checks the `fields` option. No message quotes it, since a misplaced part of it may be the secret."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from ..._failure import Failure, about
from ..._input import names
from ..._input.limits import whole_number
from ..._input.text import encode
from ..._input.wording import did_you_mean
from ..._objects.resources import SECRET, Ref
from .formats import Format
from .htpasswd import check_user
from .recipes import DEFAULT_ALGORITHMS, RECIPES, maker

# Each kind of field, and the settings that go with it.
_KINDS = {
    "value": ("rotation",),
    "generate": ("rotation",),
    "default": ("rotation",),
    "format": ("rotation",),
    "public_key_of": ("rotation",),
    "htpasswd_of": ("user", "rotation"),
    "previous_of": (),
    "from": ("rotation",),
}
SETTINGS = {*_KINDS, *(setting for each in (*_KINDS.values(), *RECIPES.values()) for setting in each)}
_ROTATABLE = ("generate", "default", "value")


class Source(NamedTuple):
    secret: Ref
    key: str


class Field(NamedTuple):
    """Of what follows `inputs`, a field has what its kind needs."""

    kind: str
    rotation: int
    # The other fields that it is worked out from.
    inputs: Sequence[str] = ()
    text: bytes = b""
    recipe: str = ""
    make: Callable[[], bytes] = bytes
    format: Format = Format("")
    user: str = ""
    source: Source | None = None


def parse_fields(specs: Mapping[str, object], secret: Ref) -> dict[str, Field]:
    """Return the fields, each after its inputs."""
    fields = {}
    for key, spec in specs.items():
        if not names.DATA_KEY.accepts(key):
            raise Failure(f"a key of fields is not valid: use only {names.DATA_KEY.allowed}")
        with about(f"fields.{key}"):
            fields[key] = _parse_field(spec, key, secret)
    if not any(field.inputs for field in fields.values()):
        return fields
    for key, field in fields.items():
        with about(f"fields.{key}"):
            _check_inputs(field, fields)
    try:
        order = list(TopologicalSorter({key: field.inputs for key, field in fields.items()}).static_order())
    except CycleError as error:
        raise Failure(f"fields are worked out from each other in a cycle: {' -> '.join(error.args[1])}") from None
    return {key: fields[key] for key in order}


def _parse_field(spec: object, key: str, secret: Ref) -> Field:
    settings = {name: item for name, item in spec.items() if item is not None} if isinstance(spec, dict) else {}
    kind = _kind_of(settings)
    given, field = settings[kind], Field(kind, whole_number(settings.get("rotation", 0), "rotation"))
    if kind == "generate":
        return field._replace(recipe=given, make=maker(given, settings))
    if kind == "from":
        return field._replace(source=_source(given, key, secret))
    if not isinstance(given, str):
        raise Failure(f"its {kind} is not text; quote it")
    if kind == "format":
        parsed = Format(given)
        return field._replace(inputs=parsed.keys, format=parsed)
    if kind in ("value", "default"):
        return field._replace(text=encode(given))
    return field._replace(inputs=[given], user=check_user(settings.get("user")) if kind == "htpasswd_of" else "")


def _kind_of(settings: Mapping[str, Any]) -> str:
    """Return the kind, once the other settings are known to go with it."""
    kinds = [kind for kind in _KINDS if kind in settings]
    if len(kinds) != 1:
        advice = _advice(settings.keys() - _KINDS.keys(), list(_KINDS))
        raise Failure(
            f"it must be a mapping with either value or generate, or one of {', '.join([*_KINDS][2:])}{advice}"
        )
    kind = subject = kinds[0]
    allowed: Sequence[str] = _KINDS[kind]
    if kind == "generate":
        recipe = settings[kind]
        if not isinstance(recipe, str) or recipe not in RECIPES:
            raise Failure(f"generate must be one of {', '.join(RECIPES)}{did_you_mean(recipe, RECIPES)}")
        subject, allowed = f"generate: {recipe}", (*RECIPES[recipe], *allowed)
    if unknown := settings.keys() - {kind, *allowed}:
        company = f"only with {', '.join(allowed)}" if allowed else "with no other setting"
        raise Failure(f"{subject} goes {company}{_advice(unknown, allowed)}")
    return kind


def _source(given: object, key: str, copy: Ref) -> Source:
    parts = ("name", "namespace", "key")
    if not (isinstance(given, dict) and given.get("name") and given.keys() <= set(parts)):
        advice = _advice(given.keys() - set(parts), parts) if isinstance(given, dict) else ""
        raise Failure(f"from must be a mapping with name, and perhaps namespace and key{advice}")
    name = names.NAME.check(given["name"], "from.name")
    secret = SECRET.named(name, names.NAMESPACE.check(given.get("namespace") or copy.namespace, "from.namespace"))
    if secret == copy:
        raise Failure("from names this very Secret; give from.namespace, or use format: ${KEY}")
    if not names.DATA_KEY.accepts(given.get("key") or key):
        raise Failure(f"from.key is not valid: use only {names.DATA_KEY.allowed}")
    return Source(secret, given.get("key") or key)


def _check_inputs(field: Field, fields: Mapping[str, Field]) -> None:
    for key in field.inputs:
        if key not in fields:
            raise Failure(f"its {field.kind} names a key that is not in fields{did_you_mean(key, fields)}")
        if field.kind == "previous_of" and fields[key].kind not in _ROTATABLE:
            raise Failure(f"previous_of must name a field with one of {', '.join(_ROTATABLE)}")
        if field.kind == "public_key_of" and fields[key].recipe not in ("", *DEFAULT_ALGORITHMS):
            raise Failure(f"public_key_of must name a key, but {key} is generated as {fields[key].recipe}")


def _advice(unknown: Iterable[str], allowed: Sequence[str]) -> str:
    return next(filter(None, (did_you_mean(key, allowed) for key in unknown)), "")
