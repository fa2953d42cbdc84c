"""Puts back, from a backup, the write-once values that are missing. It never replaces one."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timezone

from .._client.api import selector
from .._failure import Failure
from .._input import names
from .._jobs.node_key_secret.identities import NodeSet, stored_id
from .._jobs.node_key_secret.record import extend_record
from .._objects.resources import NAMESPACE, SECRET, Object, Ref
from .._objects.stored import Stored
from .._secrets.snapshot import Restoration, check_marks, merge_snapshots
from .._task.context import Task
from .._task.operation import Operation, Params
from .._task.report import Outcome
from .._write.change import run_all
from .._write.namespace import ensure_namespace
from .._write.read import Reading, read, read_each
from .backup_secrets import FILE_OPTIONS
from .choice import Ambiguous, Choice
from .cluster_uid import cluster_uid
from .items import ITEM_OPTIONS, OUR_SECRETS, node_sets, other_secrets
from .origins import History, Origin, Version


def run(params: Params, task: Task) -> None:
    history, until = json.loads(params["_history"]), _last_moment(params["as_of"])
    sets = [(_as_item(task, item), nodes, _node_keys(nodes, history)) for nodes, item in node_sets(params)]
    others = list(other_secrets(params))
    named, replaced = [each.ref for each in others], [each.replaced.ref for each in others]
    wanted = [*named, *replaced, *(ref for _, _, refs in sets for ref in refs.values())]
    here = Origin(task.api.url, cluster_uid(task.api))
    choice = Choice(history, map(_name, wanted), here, until=until, source=params["from_cluster"])

    for as_item, nodes, refs in sets:
        try:
            _restore_node_keys(as_item, nodes, refs, choice)
        except Failure as failure:
            task.report.fail(failure)
    _restore_others(task, {**dict.fromkeys(replaced, False), **dict.fromkeys(named, True)}, choice)
    if not (task.report.error or any(outcome.ref.resource == SECRET for outcome in task.report.outcomes)):
        source = f" from {params['from_cluster']}" if params["from_cluster"] else ""
        time = f" as of {params['as_of']}" if params["as_of"] else ""
        raise Failure(f"the backup has none of the Secrets named{source}{time}")


def _last_moment(as_of: str | None) -> str | None:
    if not as_of:
        return None
    try:
        moment = datetime.fromisoformat(as_of.replace("Z", "+00:00") if ":" in as_of else f"{as_of}T23:59:59")
    except ValueError:
        raise Failure("as_of must be a date or a time, such as 2030-01-31 or 2030-01-31T12:00:00Z") from None
    return f"{moment.astimezone(timezone.utc) if moment.tzinfo else moment:%Y-%m-%dT%H:%M:%SZ}"


def _as_item(task: Task, item: Params) -> Task:
    labels, annotations = names.check_labels(item["labels"]), names.check_annotations(item["annotations"])
    return replace(task, labels=labels, annotations=annotations)


def _name(ref: Ref) -> str:
    return f"{ref.namespace}/{ref.name}"


def _node_keys(nodes: NodeSet, history: History) -> dict[int, Ref]:
    saved = (nodes.ordinal_of(name.partition("/")[2]) for name in history if name.startswith(f"{nodes.namespace}/"))
    ordinals = sorted({*nodes.ordinals, *(ordinal for ordinal in saved if ordinal is not None)})
    return {ordinal: SECRET.named(nodes.secret_name(ordinal), nodes.namespace) for ordinal in ordinals}


def _restore_others(task: Task, is_declared: Mapping[Ref, bool], choice: Choice) -> None:
    saved = {}
    for ref in is_declared:
        with _going_on(task, ref, is_declared=is_declared[ref]):
            if versions := choice.versions(_name(ref)):
                saved[ref] = merge_snapshots(versions)
            elif is_declared[ref]:
                task.report.warn(f"{ref} is not in the backup")
    found, restorations = read_each(task.api, saved, OUR_SECRETS), []
    for ref, snapshot in saved.items():
        with _going_on(task, ref):
            restorations.append(Restoration(task, ref, _live(found[ref]), snapshot))
            _warn(task, choice.remarks(_name(ref), snapshot))
    _put_back(task, restorations)


def _restore_node_keys(task: Task, nodes: NodeSet, refs: Mapping[int, Ref], choice: Choice) -> None:
    record = read(task, nodes.record)
    recorded = nodes.recorded(record)
    found = read_each(task.api, refs.values(), selector(nodes.shared_labels))

    restorations, ids = [], {}
    for ordinal, ref in refs.items():
        with _going_on(task, ref, is_declared=ordinal in nodes.ordinals):
            live, pinned = _live(found[ref]), nodes.pinned.get(ordinal)
            if not (version := _node_key(choice, _name(ref), live, recorded.get(ordinal), pinned)):
                task.report.warn(f"{ref} is not in the backup")
                continue
            restorations.append(Restoration(task, ref, live, version))
            ids[ref.name] = version["node_id"]
            if not pinned:
                _warn(task, choice.remarks(_name(ref), version))
    outcomes = _put_back(task, restorations)
    restored = {outcome.ref.name: ids[outcome.ref.name] for outcome in outcomes if not outcome.error}
    extend_record(task, nodes.record, record, restored, {})


def _node_key(
    choice: Choice, name: str, live: Object | None, recorded: str | None, pinned: str | None
) -> Version | None:
    live_id = stored_id(Stored(live))
    version = choice.node_key(name, pinned or (None if live_id else recorded))
    if not (version and live and live_id):
        return version
    if live_id != version["node_id"]:
        raise Failure(
            f"it holds the key of {live_id} and the backup that of {version['node_id']}; both stay as they are"
        )
    return {**version, "data": live["data"]}


@contextmanager
def _going_on(task: Task, ref: Ref, *, is_declared: bool = True) -> Iterator[None]:
    """Let one Secret's failure stop no other. One that no item declares may simply be another cluster's."""
    try:
        yield
    except Failure as failure:
        if isinstance(failure, Ambiguous) and not is_declared:
            task.report.warn(f"{ref} was left out: {failure}")
        else:
            task.report.fail_object(ref, failure)


def _live(reading: Reading) -> Object | None:
    if isinstance(reading, Failure):
        raise reading
    return reading


def _warn(task: Task, remarks: Iterator[str]) -> None:
    for remark in remarks:
        task.report.warn(remark)


def _put_back(task: Task, restorations: list[Restoration]) -> list[Outcome]:
    needed = sorted({each.ref.namespace or "" for each in restorations if each.before is None})
    unusable = {namespace for namespace in needed if not _prepare_namespace(task, namespace)}
    possible = [each for each in restorations if each.ref.namespace not in unusable]
    outcomes = run_all(possible)
    for restoration, outcome in zip(possible, outcomes):
        outcome.error = outcome.error or _flaw(restoration, outcome.after)
        outcome.action = "failed" if outcome.error else outcome.action
    blocked = Failure("it was not restored, because of its namespace")
    outcomes += (Outcome(each.ref, "failed", error=blocked) for each in restorations if each.ref.namespace in unusable)
    task.report.record(outcomes)
    return outcomes


def _prepare_namespace(task: Task, namespace: str) -> bool:
    """Create it if it is missing, and say whether it is worth writing to. Not everyone may read namespaces."""
    ref = NAMESPACE.named(namespace)
    if isinstance(read_each(task.api, [ref])[ref], Failure):
        return True
    try:
        ensure_namespace(replace(task, namespace=namespace, create_namespace=True))
    except Failure as failure:
        task.report.fail(failure)
        return False
    return True


def _flaw(restoration: Restoration, after: Object | None) -> Failure | None:
    try:
        check_marks(after)
    except Failure as failure:
        return failure
    keys = restoration.conflicts(after)
    return Failure(f"the backup has another value for {', '.join(keys)}; both stay as they are") if keys else None


OPERATION = Operation(
    run,
    {
        **ITEM_OPTIONS,
        **FILE_OPTIONS,
        "as_of": {"type": "str"},
        "from_cluster": {"type": "str"},
        "_history": {"type": "str", "required": True},
    },
    withheld=tuple(ITEM_OPTIONS),
    common_options={},
)
