"""Rolls the workloads that consume a Secret, once for each value."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from .._failure import Failure, about
from .._input import names
from .._objects.metadata import MANAGED_BY, MANAGER, is_being_deleted, secret_data
from .._objects.resources import BUILT_IN, Object, Ref
from .._objects.workloads import checksum_key, pod_annotations, with_pod_annotations
from .._secrets.keep import Kept
from .._task.context import Task
from .._task.report import NOT_YET_KNOWN
from .._write.change import Change, run_all
from .._write.guards import check_may_change
from .._write.read import read_all
from .checksums import secret_checksum
from .held_back import report_held_back

# Picks, from a Secret's data, the values that its consumers use. None if one of them is missing.
Consumed = Callable[[Mapping[str, bytes]], "Mapping[str, bytes] | None"]


def workload_refs(workloads: Sequence[Mapping[str, str]], namespace: str) -> list[Ref]:
    """Return the workloads that the option `restart` names."""
    named = {(each["kind"], names.NAME.check(each["name"], "the name to restart")) for each in workloads}
    return [BUILT_IN["apps/v1", kind].named(name, namespace) for kind, name in sorted(named)]


def read_consumers(task: Task, workloads: Sequence[Mapping[str, str]]) -> dict[Ref, Object]:
    """Return the workloads to restart that exist, or raise Failure if one must not be changed.

    Call this before `keep`, so that no value is rotated under a workload that cannot be restarted.
    """
    if not workloads:
        return {}
    consumers, refs = {}, workload_refs(workloads, task.namespace)
    for ref, live in sorted(read_all(task, refs, f"{MANAGED_BY}={MANAGER}").items()):
        if live is None:
            task.report.warn(
                f"{ref} does not exist, so it was not restarted; if it should exist, check its name in restart"
            )
            continue
        with about(f"{ref} cannot be restarted"):
            check_may_change(task, ref, live)
        consumers[ref] = live
    return consumers


def restart_consumers(task: Task, kept: Kept, consumed: Consumed, consumers: Mapping[Ref, Object]) -> str | None:
    """Keep the Secret's checksum in the workloads' pod templates, and return it."""
    values = consumed(kept.data)
    checksum = None if values is None else secret_checksum(kept.live, values)
    key = checksum_key(kept.ref)

    def read_again() -> dict[str, str]:
        secret = task.api.get(kept.ref)
        present = consumed(secret_data(secret))
        if secret is None or present is None:
            raise Failure(f"{kept.ref} lost its value during the run; run again")
        return {key: secret_checksum(secret, present) or NOT_YET_KNOWN}

    checksums = {key: checksum or NOT_YET_KNOWN}
    outcomes = run_all([Restart(task, ref, live, checksums, read_again) for ref, live in consumers.items()])
    task.report.record(outcomes)
    report_held_back(task, outcomes, [key])
    return checksum


class Restart(Change):
    """Puts checksums into one workload's pod template.

    `read_again` is called after each read of the workload, so that no slow run puts back an older checksum.
    """

    def __init__(
        self,
        task: Task,
        ref: Ref,
        live: Object,
        checksums: Mapping[str, str],
        read_again: Callable[[], Mapping[str, str]],
    ) -> None:
        super().__init__(task, ref, live)
        self._checksums = checksums
        self._read_again = read_again

    def is_needed(self, live: Object | None) -> bool:
        has_them = self._checksums.items() <= pod_annotations(live).items()
        return live is not None and not is_being_deleted(live) and not has_them

    def carry_out(self, live: Object | None) -> Object | None:
        if not self.task.check_mode:
            self._checksums = self._read_again()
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
