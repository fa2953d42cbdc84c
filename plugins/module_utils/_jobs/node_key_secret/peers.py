"""The ConfigMap `<name>-peers`, which the role keeps: each replica's `persistent_peers`, without itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..._objects.metadata import NOT_YET_KNOWN
from ..._objects.resources import CONFIG_MAP, Ref
from ..._task.context import Task
from .identities import NodeSet

_SET = "cosmos-peers"
_ROOM_BYTES = 900_000


def peer_lists(nodes: Sequence[Mapping[str, Any]], name: str) -> dict[str, str]:
    """Return the ConfigMap's data. Where all would not fit, each replica gets those that follow it in a ring."""
    addresses = [str(node["peer"] or NOT_YET_KNOWN) for node in nodes]
    count = min(len(addresses) - 1, max(1, _ROOM_BYTES // (len(",".join(addresses)) + 1)))
    ring = addresses * 2
    return {f"{name}-{node['ordinal']}": ",".join(sorted(ring[at : at + count])) for at, node in enumerate(nodes, 1)}


def peers_of(nodes: NodeSet) -> Ref:
    return CONFIG_MAP.named(f"{nodes.name}-peers", nodes.namespace)


def converge_peers(task: Task, nodes: NodeSet, data: dict[str, str] | None) -> None:
    """Apply the ConfigMap, or for None withdraw it."""
    # The module alone, without the role, has no use for these.
    from ..._manifests.manifest import Manifest
    from ..._manifests.sync import apply_manifests, named_set, remove_manifests
    from ..._manifests.targets import find_targets
    from ..._write.guards import Act

    targets = find_targets(task, [Manifest({**peers_of(nodes).blank(), "data": data})], must_be_served=True)
    if data is None:
        remove_manifests(task, named_set(task, _SET), targets, Act.PRUNE)
    else:
        apply_manifests(task, named_set(task, _SET), targets)
