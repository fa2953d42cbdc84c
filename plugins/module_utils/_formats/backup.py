"""A backup's content: every version that was ever seen of each Secret. docs/backup.md describes the format."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from .._failure import Failure

FORMAT = 1

# type, immutable, labels, annotations and data (in base64), saved_at, cluster, and for a node key its node_id.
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


def from_cluster(versions: list[Version], cluster: str) -> list[Version]:
    """Return that cluster's own versions. One that has none is taken for the successor of the others."""
    return [version for version in versions if version["cluster"] == cluster] or versions


def extended(history: History, current: dict[str, Version], now: str) -> History:
    """Add what differs from the newest version. Nothing is ever taken out."""
    additions = {
        name: [*history.get(name, ()), {**version, "saved_at": now}]
        for name, version in current.items()
        if {**_predecessor(history, name, version), "saved_at": now} != {**version, "saved_at": now}
    }
    return {**history, **additions}


def surprises(history: History, current: dict[str, Version]) -> Iterable[str]:
    for name, version in current.items():
        saved = {**version, **_predecessor(history, name, version)}
        if saved.get("node_id") != version.get("node_id"):
            change = f"from {saved['node_id']} to {version.get('node_id')}"
            yield f"the node ID of Secret {name} has changed {change}; the backup keeps both keys"
        if saved["cluster"] != version["cluster"]:
            yield f"this file also has the Secrets of {saved['cluster']}; unless the cluster has moved, use another"


def _predecessor(history: History, name: str, version: Version) -> Version:
    return from_cluster(history[name], version["cluster"])[-1] if name in history else {}


def _is_list_of_versions(versions: object) -> bool:
    fields = {"type": str, "labels": dict, "annotations": dict, "data": dict, "saved_at": str, "cluster": str}
    if not (versions and isinstance(versions, list) and all(isinstance(each, dict) for each in versions)):
        return False
    return all(isinstance(each.get(field), kind) for each in versions for field, kind in fields.items())
