"""Keeps a restore from putting back a value of which the cluster shows a later one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from .._jobs.backup_policy import Backup, BackupPolicy, Readings, live_of
from .._objects.metadata import dig
from .._objects.resources import Object, Ref
from .._objects.stored import Stored
from .._secrets.latest import Generation, Trace, generations_of, later_than, traces_in_copy, what_they_show
from .._secrets.logins import logins_in, traces_in_cluster
from .._secrets.snapshot import Groups, merge_snapshots, stored_in, without_values, write_once_values
from .._task.context import Task
from .version_choice import Ambiguous


class Latest(NamedTuple):
    """The versions to restore from, and the traces of the values that are later than any of them."""

    versions: Sequence[Object]
    later: Sequence[Trace]

    @property
    def gap(self) -> str:
        keys = ", ".join(sorted({trace.key for trace in self.later}))
        return f"the backup is older than {what_they_show(self.later)}, for {keys}"


class Comparison(NamedTuple):
    """Compares one Secret's versions with the cluster."""

    task: Task
    ref: Ref
    policy: BackupPolicy
    together: Groups
    found: Readings
    # What the backup's own copies of it show, which may have been saved while it was lost.
    saved_traces: Sequence[Trace]

    def newest(self, backup: Backup) -> Latest:
        """Return the versions that the item chooses, whether or not the cluster shows later ones."""
        versions = self.policy.versions_to_restore(backup, self.ref, self.found)
        return Latest(versions, self._later_than(merge_snapshots(versions, self.together)) if versions else [])

    def without_outdated(self, backup: Backup) -> Latest:
        """Return the versions without their outdated values. An earlier save may have a later value."""
        newest = self.newest(backup)
        if not newest.later:
            return newest
        versions = self.policy.versions_to_restore(_Sifted(backup, self), self.ref, self.found)
        available = {key for version in versions for key in write_once_values(version)}
        return Latest(versions, [trace for trace in newest.later if trace.key not in available])

    def sifted(self, versions: Sequence[Object]) -> list[Object]:
        rests = (
            without_values(each, [trace.key for trace in self._later_than(each)], self.together) for each in versions
        )
        return [rest for rest in rests if write_once_values(rest)]

    def _later_than(self, snapshot: Object) -> list[Trace]:
        live = live_of(self.found[self.ref])
        missing = {key for key in write_once_values(snapshot) if not dig(live, "data", key)}
        saved = stored_in(snapshot)
        in_cluster = self.policy.later_than(self.task, self.ref, saved, self.found) if missing else ()
        traces = (*in_cluster, *later_than(generations_of(saved), self.saved_traces))
        return [*(trace for trace in traces if trace.key in missing), *([] if live else self._later_logins(saved))]

    def _later_logins(self, saved: Stored) -> list[Trace]:
        """Of all that follows the task, only a login that has moved on does harm until `site` has put it right."""
        return [
            trace._replace(key=key)
            for name, generation in logins_in([saved.live]).items()
            for trace in later_than({name: Generation(generation)}, traces_in_cluster(self.task, name))
            for key in saved.given_keys
        ]


def traces_in_backup(backup: Backup, secrets: Iterable[Ref]) -> dict[Ref, list[Trace]]:
    """Return, for each Secret that these are copies of, what their newest versions show of it."""
    traces: dict[Ref, list[Trace]] = defaultdict(list)
    for ref in secrets:
        with suppress(Ambiguous):
            for copy in map(stored_in, backup.versions(ref.place)[-1:]):
                for source in copy.sources:
                    traces[source] += traces_in_copy(ref, copy, source)
    return traces


class _Sifted(NamedTuple):
    backup: Backup
    comparison: Comparison

    def versions(self, name: str) -> list[Object]:
        return self.comparison.sifted(self.backup.versions(name))

    def versions_of_any_cluster(self, name: str) -> list[Object]:
        return self.comparison.sifted(self.backup.versions_of_any_cluster(name))
