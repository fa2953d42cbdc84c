"""What a CRD defines, and what its OpenAPI schema lets an object hold."""

from __future__ import annotations

from typing import Any

from .._input import names
from .._input.failure import Failure
from .resources import CRD, Object, Resource, dig

_EMPTY_VALUES: Object = {"array": [], "boolean": False, "integer": 0, "number": 0, "object": {}, "string": ""}
_NARROWING = ("enum", "pattern", "minLength", "minItems", "minProperties", "minimum", "x-kubernetes-validations")


def fitted(value: Any, schema: Object, path: str) -> Any:
    """Return `value` without the fields that the server would prune, and with those that it requires.

    A missing field gets its empty value, as it does when a controller in Go first writes the object.
    """
    if isinstance(value, list):
        return [fitted(item, schema.get("items", {}), path) for item in value]
    if not isinstance(value, dict) or schema.get("type") != "object":
        return value
    known = schema.get("properties", {})
    keeps_all = schema.get("x-kubernetes-preserve-unknown-fields") or schema.get("additionalProperties")
    kept = {name: item for name, item in value.items() if keeps_all or name in known}
    for name in schema.get("required", ()):
        if name not in kept and "default" not in known.get(name, {}):
            kept[name] = _empty_value(known.get(name, {}), f"{path}.{name}")
    return {name: fitted(item, known.get(name, {}), f"{path}.{name}") for name, item in kept.items()}


def _empty_value(schema: Object, path: str) -> Any:
    has_text_format = schema.get("type") == "string" and "format" in schema
    if schema.get("type") not in _EMPTY_VALUES or has_text_format or any(schema.get(rule) for rule in _NARROWING):
        raise Failure(f"requires a value for {path}")
    return _EMPTY_VALUES[schema["type"]]


def resources_defined_by(body: Object) -> list[Resource]:
    """Return the kind that a CRD defines, in each version that it serves. Any other object defines none."""
    if (body["apiVersion"], body["kind"]) != (CRD.api_version, CRD.kind):
        return []
    group, (kind, plural) = dig(body, "spec", "group"), (dig(body, "spec", "names", key) for key in ("kind", "plural"))
    versions = dig(body, "spec", "versions")
    if not (names.NAMESPACE.accepts(plural) and names.KIND.accepts(kind) and isinstance(versions, list)):
        return []
    is_namespaced = dig(body, "spec", "scope") == "Namespaced"
    return [
        Resource(f"{group}/{dig(each, 'name')}", kind, plural, is_namespaced)
        for each in versions
        if dig(each, "served")
    ]
