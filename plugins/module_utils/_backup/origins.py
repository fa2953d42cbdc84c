"""Says which cluster each version in a backup came from."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from .._client.view import View
from .._write.read import cluster_uid

# type, immutable, labels, annotations and data (in base64), saved_at, cluster, and perhaps cluster_uid and an Identity.
Version = dict[str, Any]
# By NAMESPACE/NAME, oldest first.
History = dict[str, list[Version]]

_NOW = "9999"


class Origin(NamedTuple):
    address: str
    uid: str | None

    @classmethod
    def of(cls, version: Version) -> Origin:
        return cls(version["cluster"], version.get("cluster_uid"))

    @property
    def fields(self) -> dict[str, str]:
        return {"cluster": self.address, **({"cluster_uid": self.uid} if self.uid else {})}

    def __str__(self) -> str:
        return f"{self.address} (uid {self.uid})" if self.uid else self.address


def origin_of(api: View) -> Origin:
    return Origin(api.url, cluster_uid(api))


class Origins:
    """Gives each cluster one ID: its uid, or its address if no uid was ever seen there.

    A version without a uid belongs to the cluster last seen at its address, or else to the first seen there later.
    Matching on the address alone would make it the own version of every cluster that is ever built there.
    """

    def __init__(self, history: History, here: Origin) -> None:
        # For each address, the uids seen there in turn, and since when.
        self._sightings: dict[str, list[tuple[str, str]]] = defaultdict(list)
        seen = {
            (version["saved_at"], index, Origin.of(version))
            for versions in history.values()
            for index, version in enumerate(versions)
            if version.get("cluster_uid")
        }
        for time, _, origin in [*sorted(seen), (_NOW, 0, here)]:
            sightings = self._sightings[origin.address]
            if origin.uid and not (sightings and sightings[-1][1] == origin.uid):
                sightings.append((time, origin.uid))
        self.here = self._id(here, _NOW)

    def id_of(self, version: Version) -> str:
        return self._id(Origin.of(version), version["saved_at"])

    def own(self, history: History) -> History:
        """Return the versions that this cluster has saved."""
        own = {name: [each for each in saved if self.id_of(each) == self.here] for name, saved in history.items()}
        return {name: versions for name, versions in own.items() if versions}

    def _id(self, origin: Origin, time: str) -> str:
        sightings = self._sightings[origin.address]
        if origin.uid or not sightings:
            return origin.uid or origin.address
        return next((uid for since, uid in reversed(sightings) if since <= time), sightings[0][1])
