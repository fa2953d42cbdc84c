"""Rolls the workloads that consume a Secret, once for each value."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from .._failure import Failure, about
from .._input import names
from .._objects.marks import MANAGED_BY_US, RESTART_MANAGER
from .._objects.metadata import NOT_YET_KNOWN, is_being_deleted
from .._objects.resources import BUILT_IN, Object, Ref
from .._objects.workloads import checksum_key, pod_annotations, with_pod_annotations
from .._secrets.keep import Kept
from .._task.context import Task
from .._task.report import Outcome
from .._write.change import Update, run_all
from .._write.guards import check_may_change
from .._write.read import read_all
from .checksums import checksum_of
from .held_back import report_held_back


def workload_refs(workloads: Sequence[Mapping[str, str]], namespace: str) -> list[Ref]:
    """Return the workloads that the option `restart` names."""
    named = {(each["kind"], names.NAME.check(each["name"], "the name to restart")) for each in workloads}
    return [BUILT_IN["apps/v1", kind].named(name, namespace) for kind, name in sorted(named)]


def read_consumers(task: Task, refs: Sequence[Ref]) -> dict[Ref, Object]:
    """Return the workloads to restart that exist, or raise Failure if one must not be changed.

    Call this before `keep`, so that no value is rotated under a workload that cannot be restarted.
    """
    if not refs:
        return {}
    consumers = {}
    for ref, live in sorted(read_all(task, refs, MANAGED_BY_US).items()):
        if live is None:
            task.report.warn(
                f"{ref} does not exist, so it was not restarted; if it should exist, check its name in restart"
            )
            continue
        with about(f"{ref} cannot be restarted"):
            check_may_change(task, ref, live)
        consumers[ref] = live
    return consumers


def restart_consumers(task: Task, kept: Kept, consumers: Mapping[Ref, Object]) -> str | None:
    """Keep the Secret's checksum in the workloads' pod templates. Return it, unless check mode cannot know it."""
    outcomes = roll(task, consumers, {kept.ref: kept.live}, dict.fromkeys(consumers, (kept.ref,)))
    report_held_back(task, outcomes, [checksum_key(kept.ref)])
    checksum = checksum_of(task, kept.ref, kept.live)
    return None if checksum.startswith(NOT_YET_KNOWN) else checksum


def roll(
    task: Task, workloads: Mapping[Ref, Object], inputs: Mapping[Ref, Object], listed: Mapping[Ref, Collection[Ref]]
) -> list[Outcome]:
    """Renew each workload's checksums of `inputs` in one write: those that it has, and those `listed` for it."""
    by_key = {(ref.namespace, checksum_key(ref)): ref for ref in inputs}
    changes = []
    for ref, live in workloads.items():
        carried = (by_key[ref.namespace, key] for key in pod_annotations(live) if (ref.namespace, key) in by_key)
        if used := {*carried, *listed.get(ref, ())} & inputs.keys():
            changes.append(_restart(task, ref, live, {each: inputs[each] for each in used}))
    outcomes = run_all(changes)
    task.report.record(outcomes)
    return outcomes


def _restart(task: Task, ref: Ref, workload: Object, inputs: Mapping[Ref, Object]) -> Update:
    """Return the change that puts the checksums of `inputs` into the workload's pod template."""
    checksums = {checksum_key(each): checksum_of(task, each, found) for each, found in inputs.items()}

    def lacks_them(live: Object | None) -> bool:
        return bool(live) and not (is_being_deleted(live) or checksums.items() <= pod_annotations(live).items())

    def with_them(live: Object | None) -> Object | None:
        # The inputs are read again after each read of the workload, so that no slow run puts back an older checksum.
        for each in () if task.check_mode else inputs:
            if not (present := task.api.fresh(each)) or not present.get("data"):
                raise Failure(f"{each} lost its value during the run; run again")
            checksums[checksum_key(each)] = checksum_of(task, each, present)
        return live and with_pod_annotations(live, checksums)

    return Update(task, ref, workload, with_them, only_if=lacks_them, manager=RESTART_MANAGER)
