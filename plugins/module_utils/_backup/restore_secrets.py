"""Puts back, from a backup, the write-once values that are missing. It never replaces one."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import NamedTuple

from .._failure import Failure
from .._jobs.keeping import Keeping, Readings, backup_name, live_of
from .._objects.resources import NAMESPACE, SECRET, Object, Ref
from .._secrets.snapshot import Groups, Restoration, check_marks, merge_snapshots, write_once_values
from .._task.context import Task
from .._task.operation import Operation, Params
from .._task.report import Outcome
from .._write.change import run_all
from .._write.namespace import ensure_namespace
from .._write.read import read_each
from .backup_secrets import FILE_OPTIONS
from .choice import Ambiguous, Choice
from .items import ITEM_OPTIONS, RELEASED_OPTIONS, kept_items, replaced_secrets
from .origins import History, origin_of
from .search import read_records, read_secrets


class _Wanted(NamedTuple):
    keeping: Keeping
    together: Groups
    # Whether an item names it. One that is only in the backup may simply be another cluster's.
    is_declared: bool


def run(params: Params, task: Task) -> None:
    history, until = json.loads(params["_history"]), _last_moment(params["as_of"])
    keepings = [item.keeping for item in kept_items(params)]
    wanted = _wanted(keepings, history)
    choice = Choice(history, map(backup_name, wanted), origin_of(task.api), until=until, source=params["from_cluster"])
    _restore(task, keepings, wanted, choice)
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


def _wanted(keepings: Sequence[Keeping], history: History) -> dict[Ref, _Wanted]:
    """Return each Secret once, however many items share it."""
    saved = {SECRET.named(name, namespace) for namespace, _, name in (each.partition("/") for each in history)}
    declared = {ref: keeping for keeping in keepings for ref in keeping.secrets}
    replaced = {ref: Keeping([ref]) for keeping in keepings for ref in replaced_secrets(keeping).values()}
    keeping_of = {ref: keeping for ref, keeping in replaced.items() if ref in saved}
    groups: dict[Ref, list[Collection[str]]] = defaultdict(list)
    for keeping in keepings:
        for ref in keeping.in_backup(saved):
            keeping_of[ref] = declared.get(ref, keeping)
            groups[ref] += keeping.together
    return {ref: _Wanted(keeping, groups[ref], ref in declared) for ref, keeping in keeping_of.items()}


def _restore(task: Task, keepings: Sequence[Keeping], wanted: Mapping[Ref, _Wanted], choice: Choice) -> None:
    records = read_records(task, keepings)

    def has_its_records(keeping: Keeping) -> bool:
        return not any(isinstance(records[ref], Failure) for ref in keeping.records)

    saved = {ref: each.keeping for ref, each in wanted.items() if choice.versions_of_any_cluster(backup_name(ref))}
    found = {**records, **read_secrets(task, saved.items())}
    planned = (_plan(task, ref, each, choice, found) for ref, each in wanted.items() if has_its_records(each.keeping))
    restorations = {each.ref: each for each in planned if each}
    restored: dict[int, dict[Ref, Object]] = defaultdict(dict)
    for outcome in _put_back(task, list(restorations.values())):
        if not outcome.error:
            restored[id(wanted[outcome.ref].keeping)][outcome.ref] = restorations[outcome.ref].snapshot
    for keeping in filter(has_its_records, keepings):
        try:
            keeping.after_restore(task, restored[id(keeping)], found)
        except Failure as failure:
            task.report.fail(failure)


def _plan(task: Task, ref: Ref, wanted: _Wanted, choice: Choice, found: Readings) -> Restoration | None:
    """Return what puts one Secret back, or else report why nothing does."""
    try:
        versions = wanted.keeping.versions_to_restore(choice, ref, found) if ref in found else []
        live = live_of(found[ref]) if versions else None
    except Failure as failure:
        if isinstance(failure, Ambiguous) and not wanted.is_declared:
            task.report.warn(f"{ref} was left out: {failure}")
        else:
            task.report.fail_object(ref, failure)
        return None
    if not versions:
        if wanted.is_declared:
            task.report.warn(f"{ref} is not in the backup")
        return None

    snapshot = merge_snapshots(versions, wanted.together)
    for remark in () if wanted.keeping.is_pinned(ref) else choice.remarks(backup_name(ref), snapshot):
        task.report.warn(remark)
    if unfit := {key for each in versions for key in write_once_values(each) if not snapshot["data"].get(key)}:
        task.report.warn(
            f"{ref}: its newest version lacks {', '.join(sorted(unfit))}, and the earlier ones belong with other "
            "values. For one of those, delete the Secret and set operatorless_restore_as_of (the module's as_of)"
        )
    return Restoration(task, ref, live, snapshot, wanted.together)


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
    problems = []
    if keys := restoration.conflicts(after):
        problems.append(f"the backup has another value for {', '.join(keys)}; both stay as they are")
    if keys := restoration.left_out(after):
        problems.append(
            f"the saved {', '.join(keys)} was left out, because it belongs with other values than the Secret has now; "
            "to get the saved ones, copy what the Secret holds, delete it and restore again"
        )
    return Failure("; ".join(problems)) if problems else None


OPERATION = Operation(
    run,
    {
        **ITEM_OPTIONS,
        **FILE_OPTIONS,
        "as_of": {"type": "str"},
        "from_cluster": {"type": "str"},
        "_history": {"type": "str", "required": True},
    },
    withheld=tuple(RELEASED_OPTIONS),
    common_options={},
)
