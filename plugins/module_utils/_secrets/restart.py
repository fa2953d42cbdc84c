"""Rolls the workloads that consume a Secret, once for each value."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from .._failure import Failure, about
from .._input import names
from .._objects.metadata import DOMAIN, MANAGER, dig, is_being_deleted, secret_data
from .._objects.resources import BUILT_IN, Object, Ref
from .._task.context import Task
from .._write.change import Change, run_all
from .._write.guards import check_may_change
from .._write.read import read_all
from .keep import Kept, checksum

_UNKNOWN = "(known after the run)"

# Picks, from a Secret's data, the values that its consumers use. None if one of them is missing.
Consumed = Callable[[Mapping[str, bytes]], "Mapping[str, bytes] | None"]


def workload_refs(workloads: Sequence[Mapping[str, str]], namespace: str) -> list[Ref]:
    """Return the workloads that the option `restart` names."""
    named = {(each["kind"], names.NAME.check(each["name"], "the name to restart")) for each in workloads}
    return [BUILT_IN["apps/v1", kind].named(name, namespace) for kind, name in sorted(named)]


def read_consumers(task: Task, workloads: Sequence[Mapping[str, str]]) -> dict[Ref, Object]:
    """Call this before `keep`, so that no value is rotated under a workload that may not be restarted."""
    consumers = {}
    for ref, live in sorted(read_all(task, workload_refs(workloads, task.namespace)).items()):
        if live is None:
            task.report.warn(f"{ref} does not exist, so it was not restarted")
            continue
        with about(f"{ref} cannot be restarted"):
            check_may_change(task, ref, live)
        consumers[ref] = live
    return consumers


def restart_consumers(task: Task, kept: Kept, consumed: Consumed, consumers: Mapping[Ref, Object]) -> str | None:
    """Keep the Secret's checksum in the workloads' pod templates, and return it."""
    values = consumed(kept.data)
    wanted = None if values is None else checksum(kept.live, values)
    restarts = [_Restart(task, ref, live) for ref, live in consumers.items()]
    for restart in restarts:
        restart.kept, restart.consumed, restart.checksum = kept, consumed, wanted or _UNKNOWN
    task.report.record(run_all(restarts))
    return wanted


class _Restart(Change):
    kept: Kept
    consumed: Consumed
    checksum: str

    @property
    def _key(self) -> str:
        return f"checksum.{DOMAIN}/{names.shorten(self.kept.ref.name)}"

    def is_needed(self, live: Object | None) -> bool:
        current = dig(live, "spec", "template", "metadata", "annotations", self._key)
        return live is not None and not is_being_deleted(live) and current != self.checksum

    def carry_out(self, live: Object | None) -> Object | None:
        if not self.task.check_mode:
            self._refresh_checksum()
        if live is None or not self.is_needed(live):
            return live
        check_may_change(self.task, self.ref, live)
        template = live["spec"]["template"]
        annotations = {**(dig(template, "metadata", "annotations") or {}), self._key: self.checksum}
        revised = {**template, "metadata": {**template["metadata"], "annotations": annotations}}
        patch = {"spec": {"template": {"metadata": {"annotations": {self._key: self.checksum}}}}}
        after = self.write(
            lambda dry_run: self.api.patch(self.ref, live, patch, f"{MANAGER}-restart", dry_run=dry_run),
            lambda: {**live, "spec": {**live["spec"], "template": revised}},
        )
        self.changed = True
        return after

    def _refresh_checksum(self) -> None:
        """Read the Secret after the workload, so that a slow run cannot put back the checksum of an older value."""
        secret = self.api.get(self.kept.ref)
        values = self.consumed(secret_data(secret))
        if secret is None or values is None:
            raise Failure(f"{self.kept.ref} lost its value during the run; run again")
        self.checksum = checksum(secret, values) or _UNKNOWN
