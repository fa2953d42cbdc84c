"""A backup's content: every version that was ever seen of each Secret. docs/backup.md describes the format."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from .._failure import Failure

FORMAT = 1

# type, immutable, labels, annotations and data (in base64), saved_at, and for a node key its node_id.
Version = dict[str, Any]
# By NAMESPACE/NAME, oldest first.
History = dict[str, list[Version]]


def loads(content: bytes) -> History:
    try:
        document = json.loads(content)
        version = document["format"]
    except (ValueError, TypeError, KeyError):
        raise Failure("it is not a backup of this collection") from None
    if version != FORMAT:
        raise Failure(f"its format is not {FORMAT}; upgrade the collection")
    history = document.get("secrets")
    if not (isinstance(history, dict) and all(map(_is_list_of_versions, history.values()))):
        raise Failure("it is damaged")
    return history


def dumps(history: History) -> bytes:
    return json.dumps({"format": FORMAT, "secrets": history}, indent=1, sort_keys=True).encode()


def extended(history: History, current: dict[str, Version], now: str) -> History:
    """Add what differs from the newest version. Nothing is ever taken out."""
    additions = {
        name: [*history.get(name, ()), {**version, "saved_at": now}]
        for name, version in current.items()
        if name not in history or {**history[name][-1], "saved_at": now} != {**version, "saved_at": now}
    }
    return {**history, **additions}


def replaced_ids(history: History, current: dict[str, Version]) -> Iterable[tuple[str, str, str]]:
    """Yield the Secret, the saved node ID and the live one, where they differ."""
    for name, version in current.items():
        saved = history[name][-1].get("node_id") if name in history else None
        if saved and saved != version.get("node_id"):
            yield name, saved, version.get("node_id") or "none"


def _is_list_of_versions(versions: object) -> bool:
    fields = {"type": str, "labels": dict, "annotations": dict, "data": dict, "saved_at": str}
    if not (versions and isinstance(versions, list) and all(isinstance(each, dict) for each in versions)):
        return False
    return all(isinstance(each.get(field), kind) for each in versions for field, kind in fields.items())
