"""The public API for other collections' modules. docs/building-on-it.md explains it; everything else is private."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._engine.cluster import Cluster
from ._engine.guards import Act
from ._engine.keep import Generated, Given, Kept, KeptSecret, keep
from ._engine.manifest import Manifest
from ._engine.operation import Operation
from ._engine.sync import applied_set, apply_set, remove_set
from ._engine.targets import find_targets
from ._failure import Failure
from ._module import run_module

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


def apply(cluster: Cluster, name: str, objects: Iterable[dict[str, Any]], *, prune: bool = False) -> None:
    """Converge `objects` as the set `name`. If any of them fails, end the task once all were tried."""
    group = applied_set(cluster, name, prune=prune)
    apply_set(cluster, group, find_targets(cluster, map(Manifest, objects), must_be_served=True))
    cluster.report.stop_if_failed()


def remove(cluster: Cluster, name: str, objects: Iterable[dict[str, Any]], *, prune: bool = False) -> None:
    """Undo `apply`, sparing what cannot be made again."""
    group = applied_set(cluster, name, prune=prune)
    remove_set(cluster, group, find_targets(cluster, map(Manifest, objects), must_be_served=False), Act.DELETE)
    cluster.report.stop_if_failed()
