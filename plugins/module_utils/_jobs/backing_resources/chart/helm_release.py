"""A release that Helm itself has installed under the chart's name."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from ...._failure import Failure, about
from ...._input.text import from_base64
from ...._input.wording import listed
from ...._objects.metadata import labels_of, secret_data
from ...._objects.resources import SECRET
from ...._task.context import Task
from .render import Part, parts_in


class HelmRelease(NamedTuple):
    name: str
    namespace: str
    parts: Sequence[Part]

    def warning(self, ours: Sequence[Part]) -> str:
        declared = set(map(self._place_of, ours))
        lacking = [" ".join(place[::2]) for place in map(self._place_of, self.parts) if place not in declared]
        left = f"It also has {listed(lacking)}, which the chart lacks and which stay. " if lacking else ""
        return (
            f"The Helm release {self.namespace}/{self.name} was taken over. {left}`helm uninstall` would delete our "
            f"objects, so delete only its records: kubectl delete secret -n {self.namespace} -l {_selector(self.name)}"
        )

    def _place_of(self, part: Part) -> tuple[str, str, str]:
        metadata = part.body["metadata"]
        return part.body["kind"], metadata.get("namespace") or self.namespace, metadata["name"]


def find_release(task: Task, name: str) -> HelmRelease | None:
    with about(f"cannot tell whether Helm has a release {name}"):
        records = task.api.select(SECRET, task.namespace, _selector(name))
        newest = max(records, key=lambda each: labels_of(each).get("version", "").zfill(10), default=None)
        if newest is None or labels_of(newest).get("status") == "uninstalled":
            return None
        try:
            manifest = json.loads(gzip.decompress(from_base64(secret_data(newest)["release"].decode())))["manifest"]
        except (LookupError, OSError, EOFError, ValueError, zlib.error):
            raise Failure(f"its record {newest['metadata']['name']} is damaged") from None
        return HelmRelease(name, task.namespace, parts_in(manifest, task.namespace))


def _selector(name: str) -> str:
    return f"owner=helm,name={name}"
