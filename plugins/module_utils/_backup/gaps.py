"""Finds the declared values that a cluster lacks and a backup has, which `site` restores before it makes any."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from .._failure import Failure
from .._input.wording import listed
from .._jobs.backup_policy import BackupPolicy, Readings, live_of
from .._objects.metadata import dig
from .._objects.resources import Ref
from .._secrets.snapshot import write_once_values
from .._task.context import Task
from .origins import History, Origin, Version


def find_gaps(
    task: Task, policies: Sequence[BackupPolicy], found: Readings, history: History, own: History
) -> set[Ref]:
    """Return the Secrets to restore from the cluster's `own` versions, or end the task before any write."""
    gaps = set()
    foreign: dict[Origin, list[str]] = defaultdict(list)
    for ref, policy in ((ref, each) for each in policies for ref in each.secrets if ref in found):
        if isinstance(found[ref], Failure):
            task.report.fail_object(ref, found[ref])
            continue
        name, live = ref.place, live_of(found[ref])
        missing = {key for key in _saved_keys(history.get(name, ()), policy) if not dig(live, "data", key)}
        if elsewhere := missing - _saved_keys(own.get(name, ()), policy):
            holder = next(each for each in reversed(history[name]) if elsewhere & write_once_values(each).keys())
            foreign[Origin.of(holder)].append(str(ref))
        elif name in own and (missing or live is None):
            gaps.add(ref)
    for origin, names in foreign.items():
        task.report.fail(
            f"the backup has what is missing of {listed(names, 1)} only from another cluster, {origin}, so nothing was "
            "written. If this cluster replaces that one, run restore; if not, use another folder, "
            "with operatorless_backup_dir"
        )
    task.report.stop_if_failed()
    return gaps


def _saved_keys(versions: Iterable[Version], policy: BackupPolicy) -> set[str]:
    keys = {key for version in versions for key in write_once_values(version)}
    return keys if policy.declared_keys is None else keys.intersection(policy.declared_keys)
