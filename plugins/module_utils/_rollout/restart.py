"""Rolls the workloads that consume a Secret, once for each value."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from .._failure import Failure, about
from .._input import names
from .._objects.metadata import MANAGED_BY_US, MANAGER, NOT_YET_KNOWN, is_being_deleted
from .._objects.resources import BUILT_IN, Object, Ref
from .._objects.workloads import checksum_key, pod_annotations, with_pod_annotations
from .._secrets.keep import Kept
from .._task.context import Task
from .._task.report import Outcome
from .._write.change import Change, run_all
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
            changes.append(_Restart(task, ref, live, {each: inputs[each] for each in used}))
    outcomes = run_all(changes)
    task.report.record(outcomes)
    return outcomes


class _Restart(Change):
    def __init__(self, task: Task, ref: Ref, live: Object, inputs: Mapping[Ref, Object]) -> None:
        super().__init__(task, ref, live)
        self._inputs = inputs
        self._checksums = {checksum_key(each): checksum_of(task, each, found) for each, found in inputs.items()}

    def is_needed(self, live: Object | None) -> bool:
        has_them = self._checksums.items() <= pod_annotations(live).items()
        return live is not None and not is_being_deleted(live) and not has_them

    def carry_out(self, live: Object | None) -> Object | None:
        if not self.task.check_mode:
            # After each read of the workload, so that no slow run puts back an older checksum.
            self._checksums = {checksum_key(ref): self._present_checksum(ref) for ref in self._inputs}
        if live is None or not self.is_needed(live):
            return live
        check_may_change(self.task, self.ref, live)
        patch = {"spec": {"template": {"metadata": {"annotations": self._checksums}}}}
        after = self.write(
            lambda dry_run: self.api.patch(self.ref, live, patch, f"{MANAGER}-restart", dry_run=dry_run),
            lambda: with_pod_annotations(live, self._checksums),
        )
        self.changed = True
        return after

    def _present_checksum(self, ref: Ref) -> str:
        live = self.api.fresh(ref)
        if live is None or not live.get("data"):
            raise Failure(f"{ref} lost its value during the run; run again")
        return checksum_of(self.task, ref, live)
