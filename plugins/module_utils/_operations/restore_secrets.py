"""Puts back, from a backup, the write-once values that are missing. It never replaces one."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timezone

from .._client.api import selector
from .._client.resources import SECRET, Object, Ref
from .._engine.change import run_all
from .._engine.cluster import Cluster
from .._engine.keep import Stored
from .._engine.namespace import ensure_namespace
from .._engine.operation import Operation, Params
from .._engine.read import read, read_all
from .._engine.record import extend_record
from .._engine.report import Outcome
from .._engine.snapshot import Restoration, merge_snapshots
from .._failure import Failure
from .._formats.backup import History, Version, from_cluster
from .._input import names
from .backup_secrets import FILE_OPTIONS
from .node_identities import NodeSet, stored_id
from .write_once_items import ITEM_OPTIONS, node_sets, other_secrets


def run(params: Params, cluster: Cluster) -> None:
    history = _until(json.loads(params["_history"]), params["as_of"])
    sets, others = node_sets(params), [named.ref for named in other_secrets(params)]
    for nodes, item in sets:
        labels, annotations = names.check_labels(item["labels"]), names.check_annotations(item["annotations"])
        _restore_node_keys(replace(cluster, labels=labels, annotations=annotations), nodes, history)
    found = read_all(cluster, others)
    saved = {
        ref: merge_snapshots(from_cluster(versions, cluster.api.url))
        for ref in others
        if (versions := _versions(cluster, history, ref))
    }
    _put_back(cluster, [Restoration(cluster, ref, found[ref], snapshot) for ref, snapshot in saved.items()])
    if not any(outcome.ref.resource == SECRET for outcome in cluster.report.outcomes):
        raise Failure(
            f"the backup has none of the Secrets named{' as of ' + params['as_of'] if params['as_of'] else ''}"
        )


def _until(history: History, as_of: str | None) -> History:
    if not as_of:
        return history
    try:
        moment = datetime.fromisoformat(as_of.replace("Z", "+00:00") if ":" in as_of else f"{as_of}T23:59:59")
    except ValueError:
        raise Failure("as_of must be a date or a time, such as 2030-01-31 or 2030-01-31T12:00:00Z") from None
    last = f"{moment.astimezone(timezone.utc) if moment.tzinfo else moment:%Y-%m-%dT%H:%M:%SZ}"
    return {name: [each for each in versions if each["saved_at"] <= last] for name, versions in history.items()}


def _versions(cluster: Cluster, history: History, ref: Ref) -> list[Version]:
    versions = history.get(f"{ref.namespace}/{ref.name}", [])
    if not versions:
        cluster.report.warn(f"{ref} is not in the backup")
    elif (source := from_cluster(versions, cluster.api.url)[-1]["cluster"]) != cluster.api.url:
        cluster.report.warn(f"restoring what was saved from another address, {source}")
    return versions


def _restore_node_keys(cluster: Cluster, nodes: NodeSet, history: History) -> None:
    record = read(cluster, nodes.record)
    known = {**nodes.recorded(record), **nodes.pinned}
    saved = (nodes.ordinal_of(name.partition("/")[2]) for name in history if name.startswith(f"{nodes.namespace}/"))
    ordinals = sorted({*nodes.ordinals, *(ordinal for ordinal in saved if ordinal is not None)})
    refs = {ordinal: SECRET.named(nodes.secret_name(ordinal), nodes.namespace) for ordinal in ordinals}
    found = read_all(cluster, list(refs.values()), selector(nodes.shared_labels))

    restorations, ids = [], {}
    for ordinal, ref in refs.items():
        if not (versions := _versions(cluster, history, ref)):
            continue
        try:
            version = _choose(
                [*versions, *from_cluster(versions, cluster.api.url)],
                known.get(ordinal),
                nodes.pinned.get(ordinal),
                found[ref],
            )
        except Failure as failure:
            cluster.report.fail_object(ref, failure)
            continue
        restorations.append(Restoration(cluster, ref, found[ref], version))
        ids[ref.name] = version["node_id"]
    restored = {
        outcome.ref.name: ids[outcome.ref.name] for outcome in _put_back(cluster, restorations) if not outcome.error
    }
    try:
        extend_record(cluster, nodes.record, record, restored, {})
    except Failure as failure:
        cluster.report.fail(failure)


def _choose(versions: list[Version], known_id: str | None, pinned_id: str | None, live: Object | None) -> Version:
    """A key that is missing comes back as the identity that is on record, though a newer one may have been saved."""
    live_id = stored_id(Stored(live))
    wanted = pinned_id or (None if live_id else known_id) or versions[-1]["node_id"]
    version = next((each for each in reversed(versions) if each["node_id"] == wanted), None)
    if version is None:
        raise Failure(f"its node ID is {wanted}, and the backup has no key for that")
    if live_id not in (None, wanted):
        raise Failure(f"it holds the key of {live_id} and the backup that of {wanted}; both stay as they are")
    return {**version, "data": live["data"]} if live and live_id else version


def _put_back(cluster: Cluster, restorations: list[Restoration]) -> Iterable[Outcome]:
    for namespace in sorted({each.ref.namespace or "" for each in restorations if each.before is None}):
        ensure_namespace(replace(cluster, namespace=namespace, create_namespace=True))
    outcomes = run_all(restorations)
    for restoration, outcome in zip(restorations, outcomes):
        if not outcome.error and (keys := restoration.conflicts(outcome.after)):
            outcome.action = "failed"
            outcome.error = Failure(f"the backup has another value for {', '.join(keys)}; both stay as they are")
    cluster.report.record(outcomes)
    return outcomes


OPERATION = Operation(
    run,
    {**ITEM_OPTIONS, **FILE_OPTIONS, "as_of": {"type": "str"}, "_history": {"type": "str", "required": True}},
    withheld=tuple(ITEM_OPTIONS),
    common_options={},
)
