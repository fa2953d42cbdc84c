"""Changes to what a chart has rendered: the user's `patches`, and what Helm accepts and server-side apply does not."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from ...._failure import Failure
from ...._libraries import needed
from ...._objects.metadata import dig
from ...._objects.resources import BUILT_IN, Object

USE_PATCHES = "If no value of the chart changes that, mend it with the chart's option patches"

_MAPS_OF_TEXT = ("labels", "annotations", "matchLabels")
_KEYED_LISTS = ("env", "imagePullSecrets", "ports", "volumeMounts", "volumes")
_OUTSIDE_THE_SCHEMA = ("apiVersion", "kind", "metadata")


class Patches:
    """Applies the option `patches` to each object that it is called with."""

    def __init__(self, patches: Sequence[Object]) -> None:
        self._patches = patches
        self._matched: set[int] = set()

    def __call__(self, body: Object) -> Object:
        for index, each in enumerate(self._patches):
            kind, name = dig(body, "kind"), dig(body, "metadata", "name")
            if each["target"]["kind"] == kind and each["target"]["name"] in (None, name):
                self._matched.add(index)
                for position, operation in enumerate(each["patch"]):
                    body = _patched(body, operation, f"patches[{index}].patch[{position}]", f"{kind} {name}")
        return body

    def check_all_have_matched(self) -> None:
        for index, each in enumerate(self._patches):
            if index not in self._matched:
                target = " ".join(filter(None, (each["target"]["kind"], each["target"]["name"])))
                raise Failure(f"patches[{index}]: the chart has no {target}; correct the target, or remove the patch")


def corrected(body: Any) -> Any:
    """Return the object as the server would store it after Helm had sent it."""
    if not isinstance(dig(body, "metadata"), dict):
        return body
    if (str(body.get("apiVersion")), str(body.get("kind"))) in BUILT_IN and body["kind"] != "CustomResourceDefinition":
        return _corrected(body, "")
    return {**body, "metadata": _corrected(body["metadata"], "")}


def fitted(value: Any, schema: Object, dropped: list[str], path: str = "") -> Any:
    """Return a custom resource without what its schema has no place for. Add the unknown fields to `dropped`."""
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        return [fitted(item, schema["items"], dropped, path) for item in value]
    if not isinstance(value, dict):
        return value
    kept, is_object = {}, not path or schema.get("x-kubernetes-embedded-resource")
    for key, item in value.items():
        own = (schema.get("properties") or {}).get(key, schema.get("additionalProperties") or None)
        is_free = own is True or (own is None and schema.get("x-kubernetes-preserve-unknown-fields"))
        if is_free or (is_object and key in _OUTSIDE_THE_SCHEMA):
            kept[key] = item
        elif own is None:
            dropped += [] if item is None else [f"{path}.{key}"[1:]]
        elif item is not None or own.get("nullable"):
            kept[key] = fitted(item, own, dropped, f"{path}.{key}")
    return kept


def _patched(body: Object, operation: Object, label: str, subject: str) -> Object:
    with needed("jsonpatch", "for a chart's patches"):
        import jsonpatch
    try:
        return dict(jsonpatch.apply_patch(body, [operation]))
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, LookupError, TypeError, ValueError):
        # The library's message quotes the object.
        raise Failure(
            f"{label} does not apply to {subject}; check {operation.get('path')} against what `helm template` prints"
        ) from None


def _corrected(value: Any, key: str) -> Any:
    if isinstance(value, dict) and key in _MAPS_OF_TEXT:
        return {name: "" if text is None else text for name, text in value.items()}
    if isinstance(value, dict):
        return {name: _corrected(item, name) for name, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [_corrected(item, "") for item in value]
    if key in _KEYED_LISTS:
        items = [item for at, item in enumerate(items) if item not in items[:at]] if key != "env" else _last_wins(items)
    return items


def _last_wins(variables: list[Any]) -> list[Any]:
    """Leave out each variable that a later one of its name replaces, unless a value refers to it before that."""

    def is_replaced(position: int) -> bool:
        name, later = dig(variables[position], "name"), variables[position + 1 :]
        successor = next((at for at, each in enumerate(later) if dig(each, "name") == name), None)
        return successor is not None and f"$({name})" not in json.dumps(later[: successor + 1])

    return [each for position, each in enumerate(variables) if not is_replaced(position)]
