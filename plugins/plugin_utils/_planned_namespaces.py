"""In check mode, tells a namespace that an earlier task would create from one that nobody will."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

Values = Mapping[str, Any]


def awaits_planned_namespace(arguments: Values, result: Values, variables: Values) -> bool:
    """Say whether a pending certificate may come with its namespace, from a task whose result was registered."""
    if not (result.get("pending") and arguments.get("on_missing_cert") == "pending"):
        return False
    source = arguments.get("cert_secret") or {}
    namespace = source.get("namespace") or arguments.get("namespace") or arguments["name"]
    creation = {"api_version": "v1", "kind": "Namespace", "namespace": None, "name": namespace, "action": "created"}
    return any(
        earlier.get("cluster") == result["cluster"] and creation in earlier.get("resources", ())
        for earlier in _registered_results(variables)
    )


def _registered_results(variables: Values) -> Iterator[Values]:
    for value in variables.values():
        if isinstance(value, dict) and "changed" in value:
            results = value.get("results")
            yield from (each for each in (results if isinstance(results, list) else [value]) if isinstance(each, dict))
