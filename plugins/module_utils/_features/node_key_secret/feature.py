"""The role `cosmos_nodes`: an immutable Secret for each replica's node key, a record of their IDs, and their peers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..._client.api import selector
from ..._client.errors import Refusal
from ..._client.view import View
from ..._input.failure import Failure, about
from ..._input.names import is_host_and_port
from ..._objects.marks import REPLACES
from ..._objects.resources import CONFIG_MAP, NOT_YET_KNOWN, Object, Ref, annotations_of, dig
from ..._objects.stored import Stored
from ..._secrets.keep import SET_DELETE_WITH_OWNER, Kept, KeptSecret, keep_each, warn_if_collectable
from ..._secrets.values import Fields, Generated
from ..._write.change import refuse_if_being_deleted
from ..._write.context import Context, Operation, Params
from ..._write.guards import Act
from ..._write.read import Reading, read_all, read_each
from .. import options
from ..feature import Credential, Feature, Footprint, ReportEntry, Spec, changed_objects, write_once_credentials
from .identities import (
    DATA_KEY,
    NodeKey,
    NodeKeyBackupPolicy,
    NodeSet,
    Replica,
    by_ordinal,
    extend_record,
    generate,
    id_of,
    parse,
    shared_identities,
    stored_id,
)

_MADE_BY_THE_OPERATOR = "app.kubernetes.io/created-by=cosmos-operator"

PEERS_SET = "cosmos-peers"
_ROOM_BYTES = 900_000

MODULE = "node_key_secret"


def refuse_other_keys(
    context: Context, nodes: NodeSet, live: Mapping[int, Object | None], ids: Mapping[int, str | None]
) -> None:
    """End the task if a node runs with another key than its Secret would have. Keys of ours cost no request."""
    ordinals = {
        CONFIG_MAP.named(f"{nodes.name}-{ordinal}", nodes.namespace): ordinal
        for ordinal in ids
        if not Stored(live[ordinal]).was_generated(DATA_KEY)
    }
    found = _read_config_maps(context.api, nodes.namespace, ordinals) if ordinals else {}
    for ref, ordinal in ordinals.items():
        theirs = _node_id(found.get(ref))
        if theirs not in (None, ids[ordinal]):
            context.report.fail(
                f"{ref} holds the key of {theirs}, with which cosmos-operator v0.25 and later run the node, and "
                f"{nodes.secret(ordinal)} would have another; give that key in import_keys: see docs/guides/moving.md"
            )
    context.report.stop_if_failed()


def _read_config_maps(api: View, namespace: str, refs: Iterable[Ref]) -> Mapping[Ref, Reading]:
    try:
        return CONFIG_MAP.by_ref(api.select(CONFIG_MAP, namespace, _MADE_BY_THE_OPERATOR))
    except Refusal:
        return read_each(api, refs)


def _node_id(config_map: Reading) -> str | None:
    with suppress(Failure):
        return parse(dig(config_map, "data", DATA_KEY)).node_id
    return None


def peer_lists(nodes: Sequence[Mapping[str, Any]], name: str) -> dict[str, str]:
    """Return the ConfigMap's data. Where all would not fit, each replica gets those that follow it in a ring."""
    addresses = [str(node["peer"] or NOT_YET_KNOWN) for node in nodes]
    count = min(len(addresses) - 1, max(1, _ROOM_BYTES // (len(",".join(addresses)) + 1)))
    ring = addresses * 2
    return {f"{name}-{node['ordinal']}": ",".join(sorted(ring[at : at + count])) for at, node in enumerate(nodes, 1)}


def peers_of(nodes: NodeSet) -> Ref:
    return CONFIG_MAP.named(f"{nodes.name}-peers", nodes.namespace)


def converge_peers(context: Context, nodes: NodeSet, data: dict[str, str] | None) -> None:
    """Apply the ConfigMap, or for None withdraw it."""
    # The module alone, without the role, has no use for these.
    from ..._manifests.manifest import Manifest
    from ..._manifests.sync import apply_manifests, named_set, remove_manifests
    from ..._manifests.targets import find_targets

    targets = find_targets(context, [Manifest({**peers_of(nodes).blank(), "data": data})], must_be_served=True)
    if data is None:
        remove_manifests(context, named_set(context, PEERS_SET), targets, Act.PRUNE)
    else:
        apply_manifests(context, named_set(context, PEERS_SET), targets)


class NodeKeysSpec(Spec):
    """The keys of one set of replicas, and for the role also the ConfigMap of their peers."""

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        self._nodes = nodes = NodeSet.of(params)
        self._owned = options.ownership(params)
        self._imports = _imports(params)
        # With no replica, a mistake in the pattern still shows.
        ordinals = nodes.ordinals or [nodes.ordinals.start]
        self._peer_addresses = {ordinal: _peer_address(params["peer_address"], nodes, ordinal) for ordinal in ordinals}
        self._peers: str | None = params.get("_peers")

    def footprint(self) -> Footprint:
        nodes = self._nodes
        keys = map(nodes.secret, nodes.ordinals)
        return Footprint([*keys, nodes.record, *([peers_of(nodes)] if self._peers else [])])

    def run(self, context: Context) -> None:
        nodes = self._nodes
        if self._peers == "withdrawn":
            converge_peers(context, nodes, None)
            return
        self._keep_keys(context)
        if self._peers and not context.report.error:
            converge_peers(context, nodes, peer_lists(context.report.values["nodes"], nodes.name))

    def _keep_keys(self, context: Context) -> None:
        """Check every identity, then store the missing keys, and last record their IDs."""
        params, nodes, owned, imports = self.params, self._nodes, self._owned, self._imports
        for ordinal in imports.keys() - nodes.ordinals:
            context.report.warn(f"import_keys[{ordinal}] was not used, because there is no replica {ordinal}")

        record, live = _read(context, nodes)
        recorded = nodes.recorded(record)
        may_give_up = params["on_lost"] == "generate"
        replicas = [
            Replica(i, nodes.pinned.get(i), recorded.get(i), imports.get(i), may_give_up) for i in nodes.ordinals
        ]
        expected = _check_identities(context, nodes, replicas, live, recorded)
        refuse_other_keys(context, nodes, live, expected)

        secrets = [(_secret(nodes, each, expected[each.ordinal], owned=owned), live[each.ordinal]) for each in replicas]
        if owned is False:
            secrets += _scaled_down(context, nodes, recorded)
        kept = keep_each(context, secrets)
        if owned is None:
            warn_if_collectable(context, {each.ref: each.live for each in kept.values()}, SET_DELETE_WITH_OWNER)

        done = {i: kept[nodes.secret_name(i)] for i in nodes.ordinals if nodes.secret_name(i) in kept}
        contents = {i: each.data[DATA_KEY] for i, each in done.items() if DATA_KEY in each.data}
        ids = {i: id_of(contents[i]) if i in contents else expected[i] for i in done}
        _report_nodes(context, nodes, ids, self._peer_addresses)
        options.reveal(
            params, context, map(str, done), {str(ordinal): content for ordinal, content in contents.items()}
        )
        _record_ids(context, nodes, record, done, ids)


def _record_ids(
    context: Context, nodes: NodeSet, record: Object | None, done: Mapping[int, Kept], ids: Mapping[int, str | None]
) -> None:
    recorded = nodes.recorded(record)
    entries = {nodes.secret_name(ordinal): node_id or NOT_YET_KNOWN for ordinal, node_id in ids.items()}
    superseded = {kept.ref.name: _given_up(context, kept, recorded.get(ordinal)) for ordinal, kept in done.items()}
    for ordinal, kept in done.items():
        if kept.generated and recorded.get(ordinal) not in (None, ids[ordinal]):
            context.report.warn(f"{kept.ref}: the key of node ID {recorded[ordinal]} was lost, so it gets a new one")
    extend_record(context, nodes.record, record, entries, superseded)


def _imports(params: Params) -> dict[int, NodeKey]:
    imports = {}
    for ordinal, content in by_ordinal(params, "import_keys").items():
        with about(f"import_keys[{ordinal}]"):
            imports[ordinal] = parse(content)
    return imports


def _peer_address(pattern: str, nodes: NodeSet, ordinal: int) -> str:
    values = {"name": nodes.name, "namespace": nodes.namespace, "ordinal": str(ordinal)}
    address = re.sub(r"\{(name|namespace|ordinal)\}", lambda match: values[match[1]], pattern)
    if not is_host_and_port(address):
        raise Failure("peer_address must give HOST:PORT, and may use {name}, {namespace} and {ordinal}")
    return address


def _read(context: Context, nodes: NodeSet) -> tuple[Object | None, dict[int, Object | None]]:
    """Return the record, and each replica's Secret."""
    refs = {ordinal: nodes.secret(ordinal) for ordinal in nodes.ordinals}
    labels = selector(nodes.shared_labels)
    found = read_all(context, [nodes.record, *refs.values()], labels)
    known = {**nodes.recorded(found[nodes.record]), **nodes.pinned}
    # Another run may have written a Secret and then its entry between our two reads.
    found.update(
        read_all(context, [ref for i, ref in refs.items() if i in known and not dig(found[ref], "data")], labels)
    )
    return found[nodes.record], {ordinal: found[ref] for ordinal, ref in refs.items()}


def _check_identities(
    context: Context,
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
            context.report.fail_object(nodes.secret(replica.ordinal), failure)
    for node_id, ordinals in shared_identities({**recorded, **ids}):
        holders = " and ".join(map(nodes.secret_name, ordinals))
        context.report.fail(f"the Secrets {holders} would share the node ID {node_id}; each needs a key of its own")
    context.report.stop_if_failed()
    return ids


def _secret(nodes: NodeSet, replica: Replica, expected: str | None, *, owned: bool | None) -> KeptSecret:
    def make_key() -> bytes:
        return (replica.imported or generate()).to_json()

    def fields(stored: Stored) -> Fields:
        if replica.judge(stored) is None and expected:
            raise Failure(f"the key of node ID {expected} was deleted during the run")
        return {DATA_KEY: Generated(make_key)}

    return KeptSecret(
        nodes.secret_name(replica.ordinal),
        fields,
        immutable=True,
        labels=nodes.labels(replica.ordinal),
        annotations_when_data_changes=lambda: {REPLACES: replica.recorded} if replica.recorded and not expected else {},
        owned=owned,
        keeper=MODULE,
    )


def _scaled_down(
    context: Context, nodes: NodeSet, recorded: Mapping[int, str]
) -> list[tuple[KeptSecret, Object | None]]:
    """Return the keys beyond `replicas` that an owner would still take along."""

    def as_it_is(stored: Stored) -> Fields:
        if stored.live is None:
            raise Failure("it was deleted during the run")
        return {}

    refs = {i: nodes.secret(i) for i in sorted(recorded) if i not in nodes.ordinals}
    found = read_all(context, list(refs.values()), selector(nodes.shared_labels))
    return [
        (KeptSecret(ref.name, as_it_is, labels=nodes.labels(ordinal), owned=False, keeper=MODULE), found[ref])
        for ordinal, ref in refs.items()
        if dig(found[ref], "metadata", "ownerReferences")
    ]


def _given_up(context: Context, kept: Kept, recorded: str | None) -> str | None:
    """Return the lost ID that this key takes the place of, if any."""
    if context.check_mode and kept.generated:
        return recorded
    return annotations_of(kept.live).get(REPLACES)


def _report_nodes(context: Context, nodes: NodeSet, ids: Mapping[int, str | None], places: Mapping[int, str]) -> None:
    peers = {ordinal: f"{node_id}@{places[ordinal]}" for ordinal, node_id in ids.items() if node_id}
    context.report.values.update(
        nodes=[
            {"ordinal": ordinal, "secret": nodes.secret_name(ordinal), "node_id": node_id, "peer": peers.get(ordinal)}
            for ordinal, node_id in ids.items()
        ],
        persistent_peers=",".join(peers.values()) if len(peers) == len(nodes.ordinals) else None,
    )


OPERATION = Operation(
    NodeKeysSpec.parse_and_run,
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
        **options.AFTER,
    },
    withheld=("import_keys",),
)


def _credentials(stored: Stored, _item: Params) -> list[Credential]:
    node_id = stored_id(stored)
    keys = write_once_credentials(stored, "a node key is its node's identity, and is never replaced")
    return [each._replace(rotation=None, note=node_id or "") for each in keys]


def _node_ids(entry: ReportEntry) -> Iterator[str]:
    changed = changed_objects(entry)
    new = (node for node in entry.get("nodes", ()) if f"Secret {entry['namespace']}/{node['secret']}" in changed)
    return (f"{node['secret']} is {node['node_id'] or 'new'}" for node in new)


FEATURE = Feature(
    role="cosmos_nodes",
    module="node_key_secret",
    operation=OPERATION,
    spec=NodeKeysSpec,
    backup_policies=lambda item: [NodeKeyBackupPolicy(item)],
    credentials=_credentials,
    role_defaults=lambda _item: {"_peers": "present"},
    # The keys always stay, and their owner may be gone by now.
    teardown={"_peers": "withdrawn", "owner": None, "delete_with_owner": None},
    published=("nodes", "persistent_peers"),
    facts=_node_ids,
)
