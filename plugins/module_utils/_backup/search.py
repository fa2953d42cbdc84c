"""Finds all that a backup saves: the Secrets that the items name, and those that only the cluster knows of."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from .._client.api import Api, selector
from .._client.errors import Refusal
from .._failure import Failure
from .._jobs.node_key_secret.identities import NodeSet
from .._objects.resources import SECRET, Ref
from .._objects.stored import Stored
from .._task.context import Task
from .._task.operation import Params
from .._write.read import Reading, in_parallel, read_each
from .items import OUR_SECRETS, Named, node_sets, other_secrets


def find_secrets(params: Params, task: Task) -> Iterator[tuple[Named, Reading]]:
    """Go on past what cannot be read, so that the rest is still saved."""
    sets, others = node_sets(params), list(other_secrets(params))
    namespaces = sorted({*(nodes.namespace for nodes, _ in sets), *(each.item["namespace"] for each in others)})
    listed = dict(zip(namespaces, in_parallel(lambda namespace: _secret_names(task.api, namespace), namespaces)))
    records = read_each(task.api, [nodes.record for nodes, _ in sets])
    for nodes, item in sets:
        for ref, live in _node_keys(task, nodes, records[nodes.record], listed[nodes.namespace]):
            yield Named(ref, "node_key", item), live

    def may_exist(ref: Ref) -> bool:
        names = listed[ref.namespace]
        return names is None or ref.name in names

    with_replaced = [each for each in others if may_exist(each.replaced.ref)]
    refs = [*(each.ref for each in others), *(each.replaced.ref for each in with_replaced)]
    found = read_each(task.api, refs, OUR_SECRETS)
    yield from ((each, found[each.ref]) for each in others)
    for each in with_replaced:
        live = found[each.replaced.ref]
        if _is_forbidden(live):
            if _may_be_rotated(found[each.ref]):
                task.report.warn(f"{each.replaced.ref} may hold a replaced value, but was not saved: {live}")
        elif live is not None:
            yield each.replaced, live


def _secret_names(api: Api, namespace: str) -> set[str] | None:
    """Return None if they cannot be listed. Reads by name then take over, and report any error that lasts."""
    try:
        return api.names(SECRET, namespace)
    except Failure:
        return None


def _node_keys(task: Task, nodes: NodeSet, record: Reading, names: set[str] | None) -> list[tuple[Ref, Reading]]:
    if isinstance(record, Failure):
        task.report.fail_object(nodes.record, record)
    recorded = {} if isinstance(record, Failure) else nodes.recorded(record)
    known = {*nodes.ordinals, *recorded, *nodes.pinned}
    if names is None:
        present = set(_adjoining(task.api, nodes, known))
    else:
        present = {ordinal for name in names if (ordinal := nodes.ordinal_of(name)) is not None}
    if not isinstance(record, Failure):
        advice = "the backup includes it, and restore records it again"
        for ordinal in present - known:
            task.report.warn(f"the scaled-down {_key(nodes, ordinal)} is not in {nodes.record}; {advice}")
    refs = [_key(nodes, ordinal) for ordinal in sorted(known | present)]
    found = read_each(task.api, refs, selector(nodes.shared_labels))
    return [(ref, found[ref]) for ref in refs]


def _adjoining(api: Api, nodes: NodeSet, known: set[int]) -> Iterator[int]:
    """Yield the ordinals above and below the replicas that have a key, each way as far as the first gap."""
    for ordinals in count(nodes.ordinals.stop), range(nodes.ordinals.start - 1, -1, -1):
        for ordinal in (each for each in ordinals if each not in known):
            ref = _key(nodes, ordinal)
            live = read_each(api, [ref])[ref]
            if live is None or _is_forbidden(live):
                break
            yield ordinal
            if isinstance(live, Failure):
                break


def _key(nodes: NodeSet, ordinal: int) -> Ref:
    return SECRET.named(nodes.secret_name(ordinal), nodes.namespace)


def _is_forbidden(reading: Reading) -> bool:
    return isinstance(reading, Refusal) and reading.lacks_permission


def _may_be_rotated(reading: Reading) -> bool:
    try:
        return not isinstance(reading, Failure) and any(Stored(reading).rotations.values())
    except Failure:
        return True
