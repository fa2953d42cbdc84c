"""Chooses the versions to restore: those of the right cluster, and no value of which the cluster shows a later one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from .._features.backup_policy import Backup, BackupPolicy, Readings, live_of
from .._input.failure import Failure
from .._objects.resources import Object, Ref, dig
from .._objects.stored import Stored
from .._secrets.versions import (
    Generation,
    Trace,
    generations_of,
    later_than,
    logins_in,
    traces_in_cluster,
    traces_in_copy,
    what_they_show,
)
from .._write.context import Task
from .history import History, Origin, Origins, Version
from .snapshot import (
    Groups,
    changed_without_rotation,
    differing_keys,
    merge_snapshots,
    stored_in,
    without_values,
    write_once_values,
)

_MOST_LISTED = 10


class _Saver:
    """A cluster, and what it has saved."""

    def __init__(self, identity: str) -> None:
        self.identity = identity
        self.secrets: History = {}
        self.predecessors: set[_Saver] = set()

    @cached_property
    def versions(self) -> list[Version]:
        return sorted((each for saved in self.secrets.values() for each in saved), key=lambda each: each["saved_at"])

    @cached_property
    def addresses(self) -> set[str]:
        return {version["cluster"].rstrip("/") for version in self.versions}

    def is_called(self, name: str) -> bool:
        return name == self.identity or name.rstrip("/") in self.addresses

    def is_continued_by(self, other: _Saver) -> bool:
        return self.versions[-1]["saved_at"] <= other.versions[0]["saved_at"] and self._agrees(other, 0)

    def agrees_with(self, other: _Saver) -> bool:
        return self._agrees(other, -1)

    def _agrees(self, other: _Saver, position: int) -> bool:
        shared = self.secrets.keys() & other.secrets.keys()
        return not any(differing_keys(self.secrets[name][-1], other.secrets[name][position]) for name in shared)

    def __str__(self) -> str:
        last = self.versions[-1]
        origin = Origin(last["cluster"], None if self.identity == last["cluster"] else self.identity)
        return f"{origin}, last saved at {last['saved_at']}"


class Ambiguous(Failure):
    """The backup does not tell whose values are meant."""

    def __init__(self, savers: Iterable[_Saver]) -> None:
        super().__init__(
            f"the backup holds different clusters: {_listed(savers)}. To choose one, set "
            "operatorless_restore_from_cluster (the module's from_cluster) to its uid, or its address if it has none"
        )


class VersionChoice:
    """Takes the versions of `source`, else the cluster's own, else those of the one cluster that it can succeed.

    That is settled once for all the `wanted` Secrets, so that no cluster ends up with a mixture of two others' keys.
    """

    def __init__(
        self, history: History, wanted: Iterable[str], here: Origin, *, until: str | None, source: str | None
    ) -> None:
        self._origins, self._here, self._is_told = Origins(history, here), here, bool(source)
        # Whether the user has named a time or a cluster, and so may mean an earlier value.
        self.is_narrowed = bool(until or source)
        self._history = {
            name: [each for each in versions if not until or each["saved_at"] <= until]
            for name, versions in history.items()
        }
        self._savers = _savers(self._history, self._origins)
        self._own = [saver for saver in self._savers if saver.is_called(here.uid or here.address)]
        names = set(wanted)
        candidates = self._own or [saver for saver in self._savers if names & saver.secrets.keys()]
        if source:
            candidates = [saver for saver in self._savers if saver.is_called(source)]
            if self._savers and not candidates:
                raise Failure(f"the backup has nothing from the cluster named, only from {_listed(self._savers)}")
        self._sources = _likeliest(candidates, here.address)
        self._is_ambiguous = not _all_agree(self._sources)

    def versions(self, name: str) -> list[Version]:
        """Return the versions to restore from, oldest first, or raise Ambiguous."""
        holders = [saver for saver in self._savers if name in saver.secrets]
        if not holders:
            return []
        if self._is_ambiguous:
            raise Ambiguous(self._sources)
        heirs = _heirs([saver for saver in holders if saver in _lineage(self._sources)])
        if not (heirs or self._is_told):
            raise Ambiguous([*self._sources, *holders])
        if not _all_agree(heirs):
            raise Ambiguous(heirs)
        chosen = {saver.identity for saver in _lineage(heirs)}
        return [each for each in self._history[name] if self._origins.id_of(each) in chosen]

    def versions_of_any_cluster(self, name: str) -> list[Version]:
        """Return all versions, with those of the likeliest clusters last."""
        sources = {saver.identity for saver in self._sources}
        return sorted(self._history.get(name, ()), key=lambda each: self._origins.id_of(each) in sources)

    def remarks(self, name: str, taken: Version) -> Iterator[str]:
        """Warn where `taken` may not be the version that the user has in mind."""
        versions, identity = self._history[name], self._origins.id_of(taken)
        if self._is_told:
            versions = [each for each in versions if self._origins.id_of(each) == identity]
        elif identity not in {saver.identity for saver in self._own}:
            what = "address" if taken["cluster"] != self._here.address else "cluster"
            yield f"restoring what was saved from another {what}, {Origin.of(taken)}"
        if any(changed_without_rotation(each, taken) for each in versions):
            listed = [f"{each['saved_at']} from {Origin.of(each)}" for each in _turning_points(versions)]
            more = f"{len(listed) - _MOST_LISTED} earlier; " if len(listed) > _MOST_LISTED else ""
            yield (
                f"Secret {name} has versions that differ with no rotation: {more}{'; '.join(listed[-_MOST_LISTED:])}. "
                f"That of {taken['saved_at']} is used. For another, delete the Secret and set "
                "operatorless_restore_as_of or operatorless_restore_from_cluster (the module's as_of or from_cluster)"
            )


def _heirs(savers: Sequence[_Saver]) -> list[_Saver]:
    """Leave out those that another has succeeded."""
    return [saver for saver in savers if not any(saver in other.predecessors for other in savers)]


def _likeliest(savers: Sequence[_Saver], address: str) -> list[_Saver]:
    """Return the clusters that may be meant. An heir at this address comes first, as rebuilds often keep it."""
    heirs, near = _heirs(savers), [saver for saver in savers if saver.is_called(address)]
    # The successor of a cluster at this address may be that cluster after a move, or only a copy of it.
    return [saver for saver in heirs if saver in near] or [*near, *heirs]


def _savers(history: History, origins: Origins) -> list[_Saver]:
    """Return the clusters in the order in which they began to save."""
    savers: dict[str, _Saver] = {}
    saves = [(each["saved_at"], i, name, each) for name, saved in history.items() for i, each in enumerate(saved)]
    for *_, version in sorted(saves, key=lambda save: save[:2]):
        identity = origins.id_of(version)
        savers.setdefault(identity, _Saver(identity))
    for *_, name, version in saves:
        savers[origins.id_of(version)].secrets.setdefault(name, []).append(version)
    ordered = list(savers.values())
    for index, saver in enumerate(ordered):
        saver.predecessors = _lineage([earlier for earlier in ordered[:index] if earlier.is_continued_by(saver)])
    return ordered


def _lineage(savers: Sequence[_Saver]) -> set[_Saver]:
    return set(savers).union(*(saver.predecessors for saver in savers))


def _all_agree(savers: Sequence[_Saver]) -> bool:
    return all(saver.agrees_with(other) for index, saver in enumerate(savers) for other in savers[:index])


def _turning_points(versions: Sequence[Version]) -> list[Version]:
    """Leave out the versions that only repeat the values before them."""
    return [versions[0], *(after for before, after in zip(versions, versions[1:]) if after["data"] != before["data"])]


def _listed(savers: Iterable[_Saver]) -> str:
    return "; ".join(map(str, savers))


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
