"""Reads the Secrets that items keep, also those that only the cluster knows of. One that fails stops no other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from .._client.api import selector
from .._client.parallel import in_parallel
from .._failure import Failure
from .._jobs.backup_policy import BackupPolicy, Readings, is_forbidden
from .._objects.marks import MANAGED_BY_US
from .._objects.resources import SECRET, Ref
from .._objects.stored import Stored
from .._task.context import Task
from .._write.read import Reading, read_each
from .items import KeptItem, replaced_secrets


class Found(NamedTuple):
    item: KeptItem
    ref: Ref
    live: Reading


class Search:
    def __init__(self, task: Task, items: Sequence[KeptItem]) -> None:
        self._task = task
        self._items = items
        self._listed: dict[str, Collection[str] | None] = {}

    @cached_property
    def records(self) -> Readings:
        return read_records(self._task, [item.policy for item in self._items])

    def secrets(self) -> list[Found]:
        task, records = self._task, self.records
        return self._read(
            [(item, ref) for item in self._items for ref in item.policy.in_cluster(task, records, self._names_in)]
        )

    def with_replaced(self) -> list[Found]:
        """Return the Secrets, and after them each NAME-replaced that exists."""
        in_parallel(
            self._names_in, sorted({ref.namespace or "" for item in self._items for ref in item.policy.secrets})
        )
        found = self.secrets()
        sources = {
            replaced: (item, source)
            for item, source, _ in found
            for replaced in replaced_secrets(item.policy, [source])
        }
        live_of = {each.ref: each.live for each in found}
        possible = [ref for ref in sources if self._may_exist(ref)]
        for each in self._read([(sources[ref][0]._replace(policy=BackupPolicy([ref])), ref) for ref in possible]):
            if not is_forbidden(each.live):
                found += [each] if each.live else []
            elif _may_be_rotated(live_of[sources[each.ref][1]]):
                self._task.report.warn(f"{each.ref} may hold a replaced value, but was not saved: {each.live}")
        return found

    def _read(self, wanted: Sequence[tuple[KeptItem, Ref]]) -> list[Found]:
        readings = read_secrets(self._task, [(ref, item.policy) for item, ref in wanted])
        return [Found(item, ref, readings[ref]) for item, ref in wanted]

    def _may_exist(self, ref: Ref) -> bool:
        names = self._names_in(ref.namespace or "")
        return names is None or ref.name in names

    def _names_in(self, namespace: str) -> Collection[str] | None:
        """List a namespace's Secrets once. If that fails, reads by name take over, and report any error that lasts."""
        if namespace not in self._listed:
            try:
                self._listed[namespace] = self._task.api.names(SECRET, namespace)
            except Failure:
                self._listed[namespace] = None
        return self._listed[namespace]


def read_records(task: Task, policies: Iterable[BackupPolicy]) -> Readings:
    """Read the records, and report each that cannot be read."""
    records = read_each(task.api, [ref for policy in policies for ref in policy.records], MANAGED_BY_US)
    for ref, reading in records.items():
        if isinstance(reading, Failure):
            task.report.fail_object(ref, reading)
    return records


def read_secrets(task: Task, secrets: Iterable[tuple[Ref, BackupPolicy]]) -> Readings:
    """Read the Secrets in one batch for each label."""
    batches = defaultdict(list)
    for ref, policy in secrets:
        batches[selector(dict([policy.label]))].append(ref)
    return {ref: live for label, refs in batches.items() for ref, live in read_each(task.api, refs, label).items()}


def _may_be_rotated(reading: Reading) -> bool:
    try:
        return not isinstance(reading, Failure) and any(Stored(reading).rotations.values())
    except Failure:
        return True
