"""A backup's content: every version of each Secret, and the cluster that it came from. See docs/reference/backup.md."""

from __future__ import annotations

import hmac
import json
import secrets
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._client.view import View
from .._input.failure import Failure
from .._input.text import to_base64
from .._objects.marks import DOMAIN
from .._objects.resources import without_keys
from .._write.read import cluster_uid
from .snapshot import changed_without_rotation, merge_snapshots

# type, immutable, labels, annotations and data (in base64), saved_at, cluster, and perhaps cluster_uid and an Identity.
Version = dict[str, Any]
# By NAMESPACE/NAME, oldest first.
History = dict[str, list[Version]]

_NOW = "9999"

FORMAT = 1
_NOT_CONTENT = ("saved_at", "cluster", "cluster_uid")
_HASHED = "hashed"


class ClusterId(NamedTuple):
    address: str
    uid: str | None

    @classmethod
    def of(cls, version: Version) -> ClusterId:
        return cls(version["cluster"], version.get("cluster_uid"))

    @property
    def fields(self) -> dict[str, str]:
        return {"cluster": self.address, **({"cluster_uid": self.uid} if self.uid else {})}

    def __str__(self) -> str:
        return f"{self.address} (uid {self.uid})" if self.uid else self.address


def cluster_id_of(api: View) -> ClusterId:
    return ClusterId(api.url, cluster_uid(api))


class ClusterIds:
    """Gives each cluster one ID: its uid, or its address if no uid was ever seen there.

    A version without a uid belongs to the cluster last seen at its address, or else to the first seen there later.
    Matching on the address alone would make it the own version of every cluster that is ever built there.
    """

    def __init__(self, history: History, here: ClusterId) -> None:
        # For each address, the uids seen there in turn, and since when.
        self._sightings: dict[str, list[tuple[str, str]]] = defaultdict(list)
        seen = {
            (version["saved_at"], index, ClusterId.of(version))
            for versions in history.values()
            for index, version in enumerate(versions)
            if version.get("cluster_uid")
        }
        for time, _, cluster in [*sorted(seen), (_NOW, 0, here)]:
            sightings = self._sightings[cluster.address]
            if cluster.uid and not (sightings and sightings[-1][1] == cluster.uid):
                sightings.append((time, cluster.uid))
        self.here = self._id(here, _NOW)

    def id_of(self, version: Version) -> str:
        return self._id(ClusterId.of(version), version["saved_at"])

    def own(self, history: History) -> History:
        """Return the versions that this cluster has saved."""
        own = {name: [each for each in saved if self.id_of(each) == self.here] for name, saved in history.items()}
        return {name: versions for name, versions in own.items() if versions}

    def _id(self, cluster: ClusterId, time: str) -> str:
        sightings = self._sightings[cluster.address]
        if cluster.uid or not sightings:
            return cluster.uid or cluster.address
        return next((uid for since, uid in reversed(sightings) if since <= time), sightings[0][1])


def load_history(content: bytes) -> History:
    try:
        document = json.loads(content)
        version = document["format"]
    except (ValueError, TypeError, KeyError):
        raise Failure("it is not a backup of this collection") from None
    if version != FORMAT:
        raise Failure(f"its format is not {FORMAT}; upgrade the collection")
    history = document.get("secrets")
    if not (isinstance(history, dict) and all(map(_is_list_of_versions, history.values()))):
        raise Failure("it is damaged")
    return history


def dump_history(history: History) -> bytes:
    return json.dumps({"format": FORMAT, "secrets": history}, indent=1, sort_keys=True).encode()


def extended(history: History, current: dict[str, Version], now: str) -> History:
    """Add what differs from the cluster's own newest version. Nothing is ever taken out."""
    additions = {
        name: [*history.get(name, ()), {**version, "saved_at": now}]
        for name, version, _ in _new_versions(history, current)
    }
    return {**history, **additions}


def overtaken_versions(earlier: History, history: History, current: dict[str, Version]) -> dict[str, Version]:
    """Return the new versions of Secrets that another backup has saved since `earlier`. They may be the older ones."""
    return {
        name: version for name, version, _ in _new_versions(history, current) if history.get(name) != earlier.get(name)
    }


def with_earlier_versions(
    earlier: History, history: History, overtaken: dict[str, Version], current: dict[str, Version]
) -> History:
    """Put each overtaken version whose data would else be lost before those that have overtaken it."""
    longer = dict(history)
    for name, version in overtaken.items():
        versions = history.get(name, [])
        position = len(earlier.get(name, ()))
        is_kept = any(each.get("data") == version["data"] for each in (*versions, current.get(name, {})))
        if versions[position:] and not is_kept:
            longer[name] = [
                *versions[:position],
                {**version, "saved_at": versions[position]["saved_at"]},
                *versions[position:],
            ]
    return longer


def unexplained_changes(
    history: History, current: dict[str, Version], identities: Mapping[str, Sequence[str]]
) -> Iterator[str]:
    """Yield a warning for each change that nothing explains. `identities` has the field and noun of each Identity."""
    for name, version, own in _new_versions(history, current):
        if not (earlier := own or history.get(name, [])[-1:]):
            continue
        if not own:
            advice = "unless the cluster has moved or was rebuilt, use another folder"
            yield f"this file also has the Secrets of {ClusterId.of(earlier[-1])}; {advice}"
        if name in identities:
            field, noun = identities[name]
            if earlier[-1].get(field) != version[field]:
                change = f"from {earlier[-1].get(field)} to {version[field]}"
                yield f"the {noun} of Secret {name} has changed {change}; the backup keeps both keys"
        elif keys := changed_without_rotation(merge_snapshots(earlier), version):
            yield (
                f"{', '.join(keys)} of Secret {name} changed with no rotation; the backup keeps both values. "
                f"To go back, delete the Secret and restore as of {earlier[-1]['saved_at']}"
            )


def _new_versions(history: History, current: dict[str, Version]) -> Iterator[tuple[str, Version, list[Version]]]:
    """Yield each new version, with its name and the versions that its cluster has saved before."""
    if not current:
        return
    cluster_ids = ClusterIds(history, ClusterId.of(next(iter(current.values()))))
    for name, version in current.items():
        own = [each for each in history.get(name, ()) if cluster_ids.id_of(each) == cluster_ids.here]
        if not own or _content(own[-1]) != _content(version):
            yield name, version, own


def _content(version: Version) -> Version:
    return without_keys(version, _NOT_CONTENT)


def _is_list_of_versions(versions: object) -> bool:
    fields = {"type": str, "labels": dict, "annotations": dict, "data": dict, "saved_at": str, "cluster": str}
    if not (versions and isinstance(versions, list) and all(isinstance(each, dict) for each in versions)):
        return False
    if not all(isinstance(each.get("cluster_uid") or "", str) for each in versions):
        return False
    return all(isinstance(each.get(field), kind) for each in versions for field, kind in fields.items())


def with_values_hashed(history: History, but: Container[str]) -> History:
    """Return the history with keyed hashes in the place of its values, except for the Secrets in `but`.

    An ordinary module's arguments pass through a file. Equal values stay equal, and so the choice of a version holds.
    """
    key = secrets.token_bytes()

    def hashed(version: Version) -> Version:
        data = {
            name: value and to_base64(hmac.digest(key, value.encode(), "sha256"))
            for name, value in version["data"].items()
        }
        # Other tools put a Secret's data, or a plain hash of it, into labels and annotations.
        marks = {name: value for name, value in version["annotations"].items() if name.startswith(f"{DOMAIN}/")}
        return {**version, "data": data, "labels": {}, "annotations": marks, _HASHED: True}

    return {name: versions if name in but else list(map(hashed, versions)) for name, versions in history.items()}


def is_hashed(history: History, name: str) -> bool:
    return any(_HASHED in version for version in history.get(name, ()))
