"""Carries what is still being deleted from one item of a teardown to the next."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._objects.resources import Resource
from ..._task.context import Removals, Task


def take_up(task: Task, earlier: Mapping[str, Any] | None) -> None:
    if earlier and earlier.get("cluster") in (None, task.api.url):
        terminating = {
            Resource(*resource).named(name, namespace): {"metadata": metadata}
            for resource, namespace, name, metadata in earlier["terminating"]
        }
        task.removals = Removals(terminating, earlier["is_held"])


def pass_on(task: Task) -> None:
    terminating = [
        [list(ref.resource), ref.namespace, ref.name, {key: live["metadata"].get(key) for key in ("uid", "finalizers")}]
        for ref, live in task.removals.terminating.items()
    ]
    state = {"cluster": task.api.url, "terminating": terminating, "is_held": task.removals.is_held}
    task.report.values["_removals"] = state
