"""Puts back, from a backup, the write-once values that are missing. It never replaces one."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import NamedTuple

from .._client.errors import RequestFailure
from .._features.backup_policy import BackupPolicy, Readings, live_of
from .._input import times
from .._input.failure import Failure
from .._input.text import listed
from .._objects.resources import NAMESPACE, SECRET, Object, Ref, dig
from .._write.change import run_all
from .._write.context import Context, Params
from .._write.edit import ensure_namespace
from .._write.read import read_each
from .._write.report import Outcome
from .backup_secrets import FILE_OPTIONS
from .history import ClusterId, ClusterIds, History, Version, cluster_id_of, is_hashed
from .items import kept_items, operation_on_items, read_records, read_secrets, replaced_secrets
from .snapshot import Groups, Restoration, check_marks, merge_snapshots, write_once_values
from .version_choice import Ambiguous, Comparison, Latest, VersionChoice, versions_in_saved_copies


def find_missing(
    context: Context, policies: Sequence[BackupPolicy], found: Readings, history: History, own: History
) -> set[Ref]:
    """Return the Secrets to restore from the cluster's `own` versions, or end the task before any write."""
    missing_secrets = set()
    foreign: dict[ClusterId, list[str]] = defaultdict(list)
    for ref, policy in ((ref, each) for each in policies for ref in each.secrets if ref in found):
        if isinstance(found[ref], Failure):
            context.report.fail_object(ref, found[ref])
            continue
        name, live = ref.place, live_of(found[ref])
        missing = {key for key in _saved_keys(history.get(name, ()), policy) if not dig(live, "data", key)}
        if elsewhere := missing - _saved_keys(own.get(name, ()), policy):
            holder = next(each for each in reversed(history[name]) if elsewhere & write_once_values(each).keys())
            foreign[ClusterId.of(holder)].append(str(ref))
        elif name in own and (missing or live is None):
            missing_secrets.add(ref)
    for cluster, names in foreign.items():
        context.report.fail(
            f"the backup has what is missing of {listed(names, 1)} only from another cluster, {cluster}, so nothing "
            "was written. If this cluster replaces that one, run restore; if not, use another folder, "
            "with operatorless_backup_dir"
        )
    context.report.stop_if_failed()
    return missing_secrets


def _saved_keys(versions: Iterable[Version], policy: BackupPolicy) -> set[str]:
    keys = {key for version in versions for key in write_once_values(version)}
    return keys if policy.declared_keys is None else keys.intersection(policy.declared_keys)


class _Wanted(NamedTuple):
    policy: BackupPolicy
    together: Groups
    # Whether an item names it. One that is only in the backup may simply be another cluster's.
    is_declared: bool


def run(params: Params, context: Context) -> None:
    history = json.loads(params["_history"])
    until = _last_moment(params["as_of"])
    policies = [item.policy.with_backup(history) for item in kept_items(params)]
    if params.get("_step"):
        _restore_missing(context, policies, history)
        return
    wanted = _wanted(policies, history)
    choice = VersionChoice(
        history, (ref.place for ref in wanted), cluster_id_of(context.api), until=until, source=params["from_cluster"]
    )
    _restore(context, policies, wanted, choice)
    if not (context.report.error or any(outcome.ref.resource == SECRET for outcome in context.report.outcomes)):
        source = f" from {params['from_cluster']}" if params["from_cluster"] else ""
        time = f" as of {params['as_of']}" if params["as_of"] else ""
        raise Failure(f"the backup has none of the Secrets named{source}{time}")


def _restore_missing(context: Context, policies: Sequence[BackupPolicy], history: History) -> None:
    """Restore only what is declared and missing, and only from this cluster's own versions."""
    here = cluster_id_of(context.api)
    own = ClusterIds(history, here).own(history)
    saved = [(ref, policy) for policy in policies for ref in policy.secrets if ref.place in history]
    found = read_secrets(context, saved)
    missing_secrets = find_missing(context, policies, found, history, own)
    # What a rotation had replaced may still be needed, and was probably lost along with its Secret.
    lost = (
        replaced_secrets(each, [ref for ref in each.secrets if ref in missing_secrets and not found[ref]])
        for each in policies
    )
    replaced = [ref for refs in lost for ref in refs if ref.place in own]
    missing_secrets.update(replaced)
    if any(is_hashed(history, ref.place) for ref in missing_secrets):
        context.report.values["_needs"] = sorted(ref.place for ref in missing_secrets)
        return
    policies = [policy for policy in policies if missing_secrets.intersection(policy.secrets)]
    found = {**found, **read_records(context, policies), **read_each(context.api, replaced)}
    context.report.stop_if_failed()

    wanted = {ref: each for ref, each in _wanted(policies, own).items() if ref in missing_secrets}
    choice = VersionChoice(own, (ref.place for ref in wanted), here, until=None, source=None)
    restorations = []
    seen_versions = versions_in_saved_copies(choice, wanted)
    for ref, each in wanted.items():
        # Its item may import a value or give it up, and otherwise fails in its turn.
        try:
            latest = Comparison(context, ref, each.policy, each.together, found, seen_versions[ref]).without_outdated(
                choice
            )
        except RequestFailure as failure:
            context.report.fail_object(ref, failure)
            continue
        except Failure as failure:
            context.report.warn(f"{ref} was not restored: {failure}")
            continue
        if latest.later:
            context.report.warn(f"{ref}: {latest.problem}, which was left out; use a newer backup")
        if latest.versions:
            restorations.append(_restoration(context, ref, each, choice, latest.versions, live_of(found[ref])))
    context.report.stop_if_failed()
    snapshots = _put_back(context, restorations, may_conflict=False)
    _update_records(context, policies, wanted, snapshots, found)


def _last_moment(as_of: str | None) -> str | None:
    if not as_of:
        return None
    try:
        moment = datetime.fromisoformat(as_of.replace("Z", "+00:00") if ":" in as_of else f"{as_of}T23:59:59")
        return times.to_text(moment.astimezone(timezone.utc) if moment.tzinfo else moment)
    except (ValueError, OverflowError):
        raise Failure("as_of must be a date or a time, such as 2030-01-31 or 2030-01-31T12:00:00Z") from None


def names_to_restore(params: Params, history: History) -> set[str]:
    """Return the Secrets of the backup that `restore` compares with the cluster."""
    return {ref.place for ref in _wanted([item.policy.with_backup(history) for item in kept_items(params)], history)}


def _wanted(policies: Sequence[BackupPolicy], history: History) -> dict[Ref, _Wanted]:
    """Return each Secret once, however many items share it."""
    saved = set(map(SECRET.at, history))
    declared = {ref: policy for policy in policies for ref in policy.secrets}
    replaced = {ref: BackupPolicy([ref]) for policy in policies for ref in replaced_secrets(policy, policy.secrets)}
    policy_of = {ref: policy for ref, policy in replaced.items() if ref in saved}
    groups: dict[Ref, list[Collection[str]]] = defaultdict(list)
    for policy in policies:
        for ref in policy.in_backup(saved):
            policy_of[ref] = declared.get(ref, policy)
            groups[ref] += policy.together
    return {ref: _Wanted(policy, groups[ref], ref in declared) for ref, policy in policy_of.items()}


def _restore(
    context: Context, policies: Sequence[BackupPolicy], wanted: Mapping[Ref, _Wanted], choice: VersionChoice
) -> None:
    records = read_records(context, policies)

    def has_its_records(policy: BackupPolicy) -> bool:
        return not any(isinstance(records[ref], Failure) for ref in policy.records)

    saved = {ref: each.policy for ref, each in wanted.items() if choice.versions_of_any_cluster(ref.place)}
    found = {**records, **read_secrets(context, saved.items())}
    seen_versions = versions_in_saved_copies(choice, wanted)
    planned = (
        _plan(Comparison(context, ref, each.policy, each.together, found, seen_versions[ref]), each, choice)
        for ref, each in wanted.items()
        if has_its_records(each.policy)
    )
    snapshots = _put_back(context, [each for each in planned if each], may_conflict=True)
    _update_records(context, filter(has_its_records, policies), wanted, snapshots, found)


def _update_records(
    context: Context,
    policies: Iterable[BackupPolicy],
    wanted: Mapping[Ref, _Wanted],
    snapshots: Mapping[Ref, Object],
    found: Readings,
) -> None:
    restored: dict[int, dict[Ref, Object]] = defaultdict(dict)
    for ref, snapshot in snapshots.items():
        restored[id(wanted[ref].policy)][ref] = snapshot
    for policy in policies:
        try:
            policy.after_restore(context, restored[id(policy)], found)
        except Failure as failure:
            context.report.fail(failure)


def _plan(comparison: Comparison, wanted: _Wanted, choice: VersionChoice) -> Restoration | None:
    """Return what puts one Secret back, or else report why nothing does."""
    context, ref, found = comparison.context, comparison.ref, comparison.found
    may_go_back = choice.is_narrowed or ref in wanted.policy.pinned
    try:
        choose = comparison.newest if may_go_back else comparison.without_outdated
        latest = choose(choice) if ref in found else Latest([], [])
        live = live_of(found[ref]) if latest.versions else None
    except Failure as failure:
        if isinstance(failure, Ambiguous) and not wanted.is_declared:
            context.report.warn(f"{ref} was left out: {failure}")
        else:
            context.report.fail_object(ref, failure)
        return None
    if latest.later and may_go_back:
        context.report.warn(f"{ref} goes back: {latest.problem}")
    elif latest.later:
        context.report.fail(
            f"{ref}: {latest.problem}, which was left out; use a newer backup. To go back, set "
            "operatorless_restore_as_of (the module's as_of). To give the value up, run site and do as it says"
        )
    elif wanted.is_declared and not latest.versions:
        context.report.warn(f"{ref} is not in the backup")
    return _restoration(context, ref, wanted, choice, latest.versions, live) if latest.versions else None


def _restoration(
    context: Context, ref: Ref, wanted: _Wanted, choice: VersionChoice, versions: Sequence[Object], live: Object | None
) -> Restoration:
    snapshot = merge_snapshots(versions, wanted.together)
    if ref not in wanted.policy.pinned:
        for remark in choice.remarks(ref.place, snapshot):
            context.report.warn(remark)
    if unfit := {key for each in versions for key in write_once_values(each) if not snapshot["data"].get(key)}:
        context.report.warn(
            f"{ref}: its newest version lacks {', '.join(sorted(unfit))}, and the earlier ones belong with other "
            "values. For one of those, delete the Secret and set operatorless_restore_as_of (the module's as_of)"
        )
    return Restoration(context, ref, live, snapshot, wanted.together)


def _put_back(context: Context, restorations: list[Restoration], *, may_conflict: bool) -> dict[Ref, Object]:
    """Carry out the restorations and report them. Return the versions that the cluster now has."""
    needed = sorted({each.ref.namespace or "" for each in restorations if each.before is None})
    unusable = {namespace for namespace in needed if not _prepare_namespace(context, namespace)}
    possible = [each for each in restorations if each.ref.namespace not in unusable]
    outcomes = run_all(possible)
    for restoration, outcome in zip(possible, outcomes):
        outcome.error = outcome.error or (_restoration_problem(restoration, outcome.after) if may_conflict else None)
        outcome.action = "failed" if outcome.error else outcome.action
    blocked = Failure("it was not restored, because of its namespace")
    outcomes += (Outcome(each.ref, "failed", error=blocked) for each in restorations if each.ref.namespace in unusable)
    context.report.record(outcomes)
    return {each.ref: each.snapshot for each, outcome in zip(possible, outcomes) if not outcome.error}


def _prepare_namespace(context: Context, namespace: str) -> bool:
    """Create the namespace if it is missing, and say whether it is worth writing to. Not everyone may read them."""
    ref = NAMESPACE.named(namespace)
    if isinstance(read_each(context.api, [ref])[ref], Failure):
        return True
    try:
        ensure_namespace(replace(context, namespace=namespace, create_namespace=True))
    except Failure as failure:
        context.report.fail(failure)
        return False
    return True


def _restoration_problem(restoration: Restoration, after: Object | None) -> Failure | None:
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


OPERATION = operation_on_items(
    run,
    {
        **FILE_OPTIONS,
        "as_of": {"type": "str"},
        "from_cluster": {"type": "str"},
        "_history": {"type": "str", "required": True},
    },
)
