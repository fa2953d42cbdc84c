"""One immutable Secret for each replica's CometBFT node key, and a record of their IDs."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..._client.api import selector
from ..._failure import Failure, about
from ..._input import addresses
from ..._objects.marks import REPLACES
from ..._objects.metadata import NOT_YET_KNOWN, annotations_of, dig
from ..._objects.resources import Object
from ..._objects.stored import Stored
from ..._secrets.discard import SET_DELETE_WITH_OWNER, warn_if_collectable
from ..._secrets.keep import Kept, KeptSecret, keep_each
from ..._secrets.values import Fields, Generated
from ..._task.context import Task
from ..._task.operation import Operation, Params
from ..._write.change import refuse_if_being_deleted
from ..._write.read import read_all
from .. import options
from ..job import Footprint
from . import node_key
from .identities import NodeSet, Replica, by_ordinal, extend_record, id_of, shared_identities
from .operator_keys import refuse_other_keys
from .peers import converge_peers, peer_lists, peers_of

MODULE = "node_key_secret"


def check(params: Params) -> Footprint:
    nodes = NodeSet.of(params)
    options.ownership(params)
    _imports(params)
    _peer_address(params["peer_address"], nodes, nodes.ordinals.start)
    keys = map(nodes.secret, nodes.ordinals)
    return Footprint([*keys, nodes.record, *([peers_of(nodes)] if params.get("_peers") else [])])


def run(params: Params, task: Task) -> None:
    nodes = NodeSet.of(params)
    if params.get("_peers") == "withdrawn":
        converge_peers(task, nodes, None)
        return
    _keep_keys(params, task, nodes)
    if params.get("_peers") and not task.report.error:
        converge_peers(task, nodes, peer_lists(task.report.values["nodes"], nodes.name))


def _keep_keys(params: Params, task: Task, nodes: NodeSet) -> None:
    """Check every identity, then store the missing keys, and last record their IDs."""
    owned, imports = options.ownership(params), _imports(params)
    for ordinal in imports.keys() - nodes.ordinals:
        task.report.warn(f"import_keys[{ordinal}] was not used, because there is no replica {ordinal}")
    peer_addresses = {ordinal: _peer_address(params["peer_address"], nodes, ordinal) for ordinal in nodes.ordinals}

    record, live = _read(task, nodes)
    recorded = nodes.recorded(record)
    may_give_up = params["on_lost"] == "generate"
    replicas = [Replica(i, nodes.pinned.get(i), recorded.get(i), imports.get(i), may_give_up) for i in nodes.ordinals]
    expected = _check_identities(task, nodes, replicas, live, recorded)
    refuse_other_keys(task, nodes, live, expected)

    secrets = [(_secret(nodes, each, expected[each.ordinal], owned=owned), live[each.ordinal]) for each in replicas]
    if owned is False:
        secrets += _scaled_down(task, nodes, recorded)
    kept = keep_each(task, secrets)
    if owned is None:
        warn_if_collectable(task, {each.ref: each.live for each in kept.values()}, SET_DELETE_WITH_OWNER)

    done = {i: kept[nodes.secret_name(i)] for i in nodes.ordinals if nodes.secret_name(i) in kept}
    contents = {i: each.data[node_key.DATA_KEY] for i, each in done.items() if node_key.DATA_KEY in each.data}
    ids = {i: id_of(contents[i]) if i in contents else expected[i] for i in done}
    _report_nodes(task, nodes, ids, peer_addresses)
    options.reveal(params, task, map(str, done), {str(ordinal): content for ordinal, content in contents.items()})
    _record_ids(task, nodes, record, done, ids)


def _record_ids(
    task: Task, nodes: NodeSet, record: Object | None, done: Mapping[int, Kept], ids: Mapping[int, str | None]
) -> None:
    recorded = nodes.recorded(record)
    entries = {nodes.secret_name(ordinal): node_id or NOT_YET_KNOWN for ordinal, node_id in ids.items()}
    superseded = {kept.ref.name: _given_up(task, kept, recorded.get(ordinal)) for ordinal, kept in done.items()}
    for ordinal, kept in done.items():
        if kept.generated and recorded.get(ordinal) not in (None, ids[ordinal]):
            task.report.warn(f"{kept.ref}: the key of node ID {recorded[ordinal]} was lost, so it has a new one")
    extend_record(task, nodes.record, record, entries, superseded)


def _imports(params: Params) -> dict[int, node_key.NodeKey]:
    imports = {}
    for ordinal, content in by_ordinal(params, "import_keys").items():
        with about(f"import_keys[{ordinal}]"):
            imports[ordinal] = node_key.parse(content)
    return imports


def _peer_address(pattern: str, nodes: NodeSet, ordinal: int) -> str:
    values = {"name": nodes.name, "namespace": nodes.namespace, "ordinal": str(ordinal)}
    address = re.sub(r"\{(name|namespace|ordinal)\}", lambda match: values[match[1]], pattern)
    if not addresses.is_host_and_port(address):
        raise Failure("peer_address must give HOST:PORT, and may use {name}, {namespace} and {ordinal}")
    return address


def _read(task: Task, nodes: NodeSet) -> tuple[Object | None, dict[int, Object | None]]:
    """Return the record, and each replica's Secret."""
    refs = {ordinal: nodes.secret(ordinal) for ordinal in nodes.ordinals}
    labels = selector(nodes.shared_labels)
    found = read_all(task, [nodes.record, *refs.values()], labels)
    known = {**nodes.recorded(found[nodes.record]), **nodes.pinned}
    # Another run may have written a Secret and then its entry between our two reads.
    found.update(read_all(task, [ref for i, ref in refs.items() if i in known and not dig(found[ref], "data")], labels))
    return found[nodes.record], {ordinal: found[ref] for ordinal, ref in refs.items()}


def _check_identities(
    task: Task,
    nodes: NodeSet,
    replicas: list[Replica],
    live: Mapping[int, Object | None],
    recorded: Mapping[int, str],
) -> dict[int, str | None]:
    """Return each replica's ID, or end the task before anything is written."""
    ids: dict[int, str | None] = {}
    for replica in replicas:
        try:
            refuse_if_being_deleted(live[replica.ordinal])
            ids[replica.ordinal] = replica.judge(Stored(live[replica.ordinal]))
        except Failure as failure:
            task.report.fail_object(nodes.secret(replica.ordinal), failure)
    for node_id, ordinals in shared_identities({**recorded, **ids}):
        holders = " and ".join(map(nodes.secret_name, ordinals))
        task.report.fail(f"the Secrets {holders} would share the node ID {node_id}; each needs a key of its own")
    task.report.stop_if_failed()
    return ids


def _secret(nodes: NodeSet, replica: Replica, expected: str | None, *, owned: bool | None) -> KeptSecret:
    def make_key() -> bytes:
        return (replica.imported or node_key.generate()).to_json()

    def fields(stored: Stored) -> Fields:
        if replica.judge(stored) is None and expected:
            raise Failure(f"the key of node ID {expected} was deleted during the run")
        return {node_key.DATA_KEY: Generated(make_key)}

    return KeptSecret(
        nodes.secret_name(replica.ordinal),
        fields,
        immutable=True,
        labels=nodes.labels(replica.ordinal),
        annotations_when_generated=lambda: {REPLACES: replica.recorded} if replica.recorded and not expected else {},
        owned=owned,
        keeper=MODULE,
    )


def _scaled_down(task: Task, nodes: NodeSet, recorded: Mapping[int, str]) -> list[tuple[KeptSecret, Object | None]]:
    """Return the keys beyond `replicas` that an owner would still take along."""

    def as_it_is(stored: Stored) -> Fields:
        if stored.live is None:
            raise Failure("it was deleted during the run")
        return {}

    refs = {i: nodes.secret(i) for i in sorted(recorded) if i not in nodes.ordinals}
    found = read_all(task, list(refs.values()), selector(nodes.shared_labels))
    return [
        (KeptSecret(ref.name, as_it_is, labels=nodes.labels(ordinal), owned=False, keeper=MODULE), found[ref])
        for ordinal, ref in refs.items()
        if dig(found[ref], "metadata", "ownerReferences")
    ]


def _given_up(task: Task, kept: Kept, recorded: str | None) -> str | None:
    """Return the lost ID that this key takes the place of, if any."""
    if task.check_mode and kept.generated:
        return recorded
    return annotations_of(kept.live).get(REPLACES)


def _report_nodes(task: Task, nodes: NodeSet, ids: Mapping[int, str | None], places: Mapping[int, str]) -> None:
    peers = {ordinal: f"{node_id}@{places[ordinal]}" for ordinal, node_id in ids.items() if node_id}
    task.report.values.update(
        nodes=[
            {"ordinal": ordinal, "secret": nodes.secret_name(ordinal), "node_id": node_id, "peer": peers.get(ordinal)}
            for ordinal, node_id in ids.items()
        ],
        persistent_peers=",".join(peers.values()) if len(peers) == len(nodes.ordinals) else None,
    )


OPERATION = Operation(
    run,
    {
        "name": {"type": "str", "required": True},
        "replicas": {"type": "int", "default": 1},
        "start": {"type": "int", "default": 0},
        "import_keys": {"type": "dict", "no_log": False},
        "node_ids": {"type": "dict"},
        "on_lost": {"type": "str", "choices": ["fail", "generate"], "default": "fail"},
        "peer_address": {"type": "str", "default": "{name}-p2p-{ordinal}.{namespace}.svc.cluster.local:26656"},
        # The role's: whether the ConfigMap of peers is kept too, or is all that is removed.
        "_peers": {"type": "str", "choices": ["present", "withdrawn"]},
        **options.DELETE_WITH_OWNER,
        **options.REVEAL,
    },
    withheld=("import_keys",),
)
