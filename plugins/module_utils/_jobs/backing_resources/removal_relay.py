"""Carries what is still being deleted from one item of a teardown to the next."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._objects.resources import Resource
from ..._task.context import Cluster, Removals


def take_up(cluster: Cluster, earlier: Mapping[str, Any] | None) -> None:
    if earlier and earlier.get("cluster") in (None, cluster.api.url):
        terminating = {
            Resource(*resource).named(name, namespace): {"metadata": metadata}
            for resource, namespace, name, metadata in earlier["terminating"]
        }
        cluster.removals = Removals(terminating, earlier["is_held"])


def pass_on(cluster: Cluster) -> None:
    terminating = [
        [list(ref.resource), ref.namespace, ref.name, {key: live["metadata"].get(key) for key in ("uid", "finalizers")}]
        for ref, live in cluster.removals.terminating.items()
    ]
    state = {"cluster": cluster.api.url, "terminating": terminating, "is_held": cluster.removals.is_held}
    cluster.report.values["_removals"] = state
