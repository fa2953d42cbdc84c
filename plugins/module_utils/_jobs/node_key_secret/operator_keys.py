"""The ConfigMaps in which cosmos-operator keeps node keys from v0.25, when it stopped reading its Secrets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress

from ..._client.errors import Refusal
from ..._client.view import View
from ..._failure import Failure
from ..._objects.metadata import dig
from ..._objects.resources import CONFIG_MAP, Object, Ref
from ..._objects.stored import Stored
from ..._task.context import Task
from ..._write.read import Reading, read_each
from . import node_key
from .identities import NodeSet

_MADE_BY_THE_OPERATOR = "app.kubernetes.io/created-by=cosmos-operator"


def refuse_other_keys(
    task: Task, nodes: NodeSet, live: Mapping[int, Object | None], ids: Mapping[int, str | None]
) -> None:
    """End the task if a node runs with another key than its Secret would have. Keys of ours cost no request."""
    ordinals = {
        CONFIG_MAP.named(f"{nodes.name}-{ordinal}", nodes.namespace): ordinal
        for ordinal in ids
        if not Stored(live[ordinal]).was_generated(node_key.DATA_KEY)
    }
    found = _read(task.api, nodes.namespace, ordinals) if ordinals else {}
    for ref, ordinal in ordinals.items():
        theirs = _node_id(found.get(ref))
        if theirs not in (None, ids[ordinal]):
            task.report.fail(
                f"{ref} holds the key of {theirs}, with which cosmos-operator v0.25 and later run the node, and "
                f"{nodes.secret(ordinal)} would have another; give that key in import_keys: see docs/guides/moving.md"
            )
    task.report.stop_if_failed()


def _read(api: View, namespace: str, refs: Iterable[Ref]) -> Mapping[Ref, Reading]:
    try:
        return CONFIG_MAP.by_ref(api.select(CONFIG_MAP, namespace, _MADE_BY_THE_OPERATOR))
    except Refusal:
        return read_each(api, refs)


def _node_id(config_map: Reading) -> str | None:
    with suppress(Failure):
        return node_key.parse(dig(config_map, "data", node_key.DATA_KEY)).node_id
    return None
