"""The public API for other collections' modules. docs/reference/python-api.md explains it; the rest is private."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._input.failure import Failure
from ._manifests.manifest import Manifest
from ._manifests.sync import apply_manifests, named_set, remove_manifests
from ._manifests.targets import find_targets
from ._run.module import run_module
from ._secrets.keep import Kept, KeptSecret
from ._secrets.keep import keep as keep_secret
from ._secrets.values import Generated, Given
from ._write.context import Context, Operation
from ._write.guards import Act

Cluster = Context

__all__ = [
    "Cluster",
    "Failure",
    "Generated",
    "Given",
    "Kept",
    "KeptSecret",
    "Operation",
    "apply",
    "keep",
    "remove",
    "run_module",
]


def keep(cluster: Cluster, secret: KeptSecret) -> Kept:
    """Converge one Secret, or end the task."""
    return keep_secret(cluster, secret)


def apply(cluster: Cluster, name: str, objects: Iterable[dict[str, Any]], *, prune: bool = False) -> None:
    """Converge `objects` as the set `name`. If any of them fails, end the task once all were tried."""
    group = named_set(cluster, name, prune=prune)
    apply_manifests(cluster, group, find_targets(cluster, map(Manifest, objects), must_be_served=True))
    cluster.report.stop_if_failed()


def remove(cluster: Cluster, name: str, objects: Iterable[dict[str, Any]], *, prune: bool = False) -> None:
    """Undo `apply`, sparing what cannot be made again."""
    group = named_set(cluster, name, prune=prune)
    remove_manifests(cluster, group, find_targets(cluster, map(Manifest, objects), must_be_served=False), Act.DELETE)
    cluster.report.stop_if_failed()
