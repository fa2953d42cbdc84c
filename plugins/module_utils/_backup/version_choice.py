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
    SeenVersion,
    as_recorded,
    generations_of,
    later_than,
    login_versions_in_cluster,
    logins_in,
    versions_in_copy,
)
from .._write.context import Context
from .history import ClusterId, ClusterIds, History, Version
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


class _SavingCluster:
    """A cluster, and what it has saved."""

    def __init__(self, identity: str) -> None:
        self.identity = identity
        self.secrets: History = {}
        self.predecessors: set[_SavingCluster] = set()

    @cached_property
    def versions(self) -> list[Version]:
        return sorted((each for saved in self.secrets.values() for each in saved), key=lambda each: each["saved_at"])

    @cached_property
    def addresses(self) -> set[str]:
        return {version["cluster"].rstrip("/") for version in self.versions}

    def is_called(self, name: str) -> bool:
        return name == self.identity or name.rstrip("/") in self.addresses

    def is_continued_by(self, other: _SavingCluster) -> bool:
        return self.versions[-1]["saved_at"] <= other.versions[0]["saved_at"] and self._agrees(other, 0)

    def agrees_with(self, other: _SavingCluster) -> bool:
        return self._agrees(other, -1)

    def _agrees(self, other: _SavingCluster, position: int) -> bool:
        shared = self.secrets.keys() & other.secrets.keys()
        return not any(differing_keys(self.secrets[name][-1], other.secrets[name][position]) for name in shared)

    def __str__(self) -> str:
        last = self.versions[-1]
        cluster = ClusterId(last["cluster"], None if self.identity == last["cluster"] else self.identity)
        return f"{cluster}, last saved at {last['saved_at']}"


class Ambiguous(Failure):
    """The backup does not tell whose values are meant."""

    def __init__(self, clusters: Iterable[_SavingCluster]) -> None:
        super().__init__(
            f"the backup holds different clusters: {_listed(clusters)}. To choose one, set "
            "operatorless_restore_from_cluster (the module's from_cluster) to its uid, or its address if it has none"
        )


class VersionChoice:
    """Takes the versions of `source`, else the cluster's own, else those of the one cluster that it replaces.

    That is settled once for all the `wanted` Secrets, so that no cluster ends up with a mixture of two others' keys.
    """

    def __init__(
        self, history: History, wanted: Iterable[str], here: ClusterId, *, until: str | None, source: str | None
    ) -> None:
        self._cluster_ids = ClusterIds(history, here)
        self._here = here
        self._is_told = bool(source)
        # Whether the user has named a time or a cluster, and so may mean an earlier value.
        self.is_narrowed = bool(until or source)
        self._history = {
            name: [each for each in versions if not until or each["saved_at"] <= until]
            for name, versions in history.items()
        }
        self._saving_clusters = _saving_clusters(self._history, self._cluster_ids)
        self._own = [cluster for cluster in self._saving_clusters if cluster.is_called(here.uid or here.address)]
        names = set(wanted)
        candidates = self._own or [cluster for cluster in self._saving_clusters if names & cluster.secrets.keys()]
        if source:
            candidates = [cluster for cluster in self._saving_clusters if cluster.is_called(source)]
            if self._saving_clusters and not candidates:
                raise Failure(
                    f"the backup has nothing from the cluster named, only from {_listed(self._saving_clusters)}"
                )
        self._sources = _likeliest(candidates, here.address)
        self._is_ambiguous = not _all_agree(self._sources)

    def versions(self, name: str) -> list[Version]:
        """Return the versions to restore from, oldest first, or raise Ambiguous."""
        holders = [cluster for cluster in self._saving_clusters if name in cluster.secrets]
        if not holders:
            return []
        if self._is_ambiguous:
            raise Ambiguous(self._sources)
        latest = _without_replaced([cluster for cluster in holders if cluster in _lineage(self._sources)])
        if not (latest or self._is_told):
            raise Ambiguous([*self._sources, *holders])
        if not _all_agree(latest):
            raise Ambiguous(latest)
        chosen = {cluster.identity for cluster in _lineage(latest)}
        return [each for each in self._history[name] if self._cluster_ids.id_of(each) in chosen]

    def versions_of_any_cluster(self, name: str) -> list[Version]:
        """Return all versions, with those of the likeliest clusters last."""
        sources = {cluster.identity for cluster in self._sources}
        return sorted(self._history.get(name, ()), key=lambda each: self._cluster_ids.id_of(each) in sources)

    def remarks(self, name: str, taken: Version) -> Iterator[str]:
        """Warn where `taken` may not be the version that the user has in mind."""
        versions = self._history[name]
        identity = self._cluster_ids.id_of(taken)
        if self._is_told:
            versions = [each for each in versions if self._cluster_ids.id_of(each) == identity]
        elif identity not in {cluster.identity for cluster in self._own}:
            what = "address" if taken["cluster"] != self._here.address else "cluster"
            yield f"restoring what was saved from another {what}, {ClusterId.of(taken)}"
        if any(changed_without_rotation(each, taken) for each in versions):
            listed = [f"{each['saved_at']} from {ClusterId.of(each)}" for each in _without_repeats(versions)]
            more = f"{len(listed) - _MOST_LISTED} earlier; " if len(listed) > _MOST_LISTED else ""
            yield (
                f"Secret {name} has versions that differ with no rotation: {more}{'; '.join(listed[-_MOST_LISTED:])}. "
                f"That of {taken['saved_at']} is used. For another, delete the Secret and set "
                "operatorless_restore_as_of or operatorless_restore_from_cluster (the module's as_of or from_cluster)"
            )


def _without_replaced(clusters: Sequence[_SavingCluster]) -> list[_SavingCluster]:
    """Leave out the clusters that another has replaced."""
    return [cluster for cluster in clusters if not any(cluster in other.predecessors for other in clusters)]


def _likeliest(clusters: Sequence[_SavingCluster], address: str) -> list[_SavingCluster]:
    """Return the clusters that may be meant. The latest at this address comes first, as rebuilds often keep it."""
    latest = _without_replaced(clusters)
    near = [cluster for cluster in clusters if cluster.is_called(address)]
    # A cluster that went on from one at this address may be that one after a move, or only a copy of it.
    return [cluster for cluster in latest if cluster in near] or [*near, *latest]


def _saving_clusters(history: History, cluster_ids: ClusterIds) -> list[_SavingCluster]:
    """Return the clusters in the order in which they began to save."""
    clusters: dict[str, _SavingCluster] = {}
    saves = [(each["saved_at"], i, name, each) for name, saved in history.items() for i, each in enumerate(saved)]
    for *_, version in sorted(saves, key=lambda save: save[:2]):
        identity = cluster_ids.id_of(version)
        clusters.setdefault(identity, _SavingCluster(identity))
    for *_, name, version in saves:
        clusters[cluster_ids.id_of(version)].secrets.setdefault(name, []).append(version)
    ordered = list(clusters.values())
    for index, cluster in enumerate(ordered):
        cluster.predecessors = _lineage([earlier for earlier in ordered[:index] if earlier.is_continued_by(cluster)])
    return ordered


def _lineage(clusters: Sequence[_SavingCluster]) -> set[_SavingCluster]:
    return set(clusters).union(*(cluster.predecessors for cluster in clusters))


def _all_agree(clusters: Sequence[_SavingCluster]) -> bool:
    return all(cluster.agrees_with(other) for index, cluster in enumerate(clusters) for other in clusters[:index])


def _without_repeats(versions: Sequence[Version]) -> list[Version]:
    """Leave out the versions that only repeat the values before them."""
    return [versions[0], *(after for before, after in zip(versions, versions[1:]) if after["data"] != before["data"])]


def _listed(clusters: Iterable[_SavingCluster]) -> str:
    return "; ".join(map(str, clusters))


class Latest(NamedTuple):
    """The versions to restore from, and the later versions that the cluster has recorded."""

    versions: Sequence[Object]
    later: Sequence[SeenVersion]

    @property
    def problem(self) -> str:
        keys = ", ".join(sorted({seen.key for seen in self.later}))
        return f"the backup is older than {as_recorded(self.later)}, for {keys}"


class Comparison(NamedTuple):
    """Compares one Secret's versions with the cluster."""

    context: Context
    ref: Ref
    policy: BackupPolicy
    together: Groups
    found: Readings
    # What the backup's own copies of it show, which may have been saved while it was lost.
    saved_versions: Sequence[SeenVersion]

    def newest(self, backup: Backup) -> Latest:
        """Return the versions that the item chooses, whether or not the cluster shows later ones."""
        versions = self.policy.versions_to_restore(backup, self.ref, self.found)
        return Latest(versions, self._later_than(merge_snapshots(versions, self.together)) if versions else [])

    def without_outdated(self, backup: Backup) -> Latest:
        """Return the versions without their outdated values. An earlier save may have a later value."""
        newest = self.newest(backup)
        if not newest.later:
            return newest
        versions = self.policy.versions_to_restore(_WithoutOutdated(backup, self), self.ref, self.found)
        available = {key for version in versions for key in write_once_values(version)}
        return Latest(versions, [seen for seen in newest.later if seen.key not in available])

    def without_outdated_values(self, versions: Sequence[Object]) -> list[Object]:
        rests = (
            without_values(each, [seen.key for seen in self._later_than(each)], self.together) for each in versions
        )
        return [rest for rest in rests if write_once_values(rest)]

    def _later_than(self, snapshot: Object) -> list[SeenVersion]:
        live = live_of(self.found[self.ref])
        missing = {key for key in write_once_values(snapshot) if not dig(live, "data", key)}
        saved = stored_in(snapshot)
        in_cluster = self.policy.later_than(self.context, self.ref, saved, self.found) if missing else ()
        seen_versions = (*in_cluster, *later_than(generations_of(saved), self.saved_versions))
        return [*(seen for seen in seen_versions if seen.key in missing), *([] if live else self._later_logins(saved))]

    def _later_logins(self, saved: Stored) -> list[SeenVersion]:
        """Return the later versions of the logins that a saved copy holds.

        Any other value that follows the task does no harm until `site` corrects it.
        """
        return [
            seen._replace(key=key)
            for name, generation in logins_in([saved.live]).items()
            for seen in later_than({name: Generation(generation)}, login_versions_in_cluster(self.context, name))
            for key in saved.given_keys
        ]


def versions_in_saved_copies(backup: Backup, secrets: Iterable[Ref]) -> dict[Ref, list[SeenVersion]]:
    """Return, for each Secret that these are copies of, what their newest versions show of it."""
    seen_versions: dict[Ref, list[SeenVersion]] = defaultdict(list)
    for ref in secrets:
        with suppress(Ambiguous):
            for copy in map(stored_in, backup.versions(ref.place)[-1:]):
                for source in copy.sources:
                    seen_versions[source] += versions_in_copy(ref, copy, source)
    return seen_versions


class _WithoutOutdated(NamedTuple):
    backup: Backup
    comparison: Comparison

    def versions(self, name: str) -> list[Object]:
        return self.comparison.without_outdated_values(self.backup.versions(name))

    def versions_of_any_cluster(self, name: str) -> list[Object]:
        return self.comparison.without_outdated_values(self.backup.versions_of_any_cluster(name))
