"""The `create_namespace` option."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from .._objects.marks import MANAGED_BY, MANAGER
from .._objects.metadata import with_metadata
from .._objects.resources import NAMESPACE, Object
from .._task.context import Task
from .._task.report import AlreadyReported
from .change import Update, refuse_if_being_deleted, run_or_stop
from .read import read


def ensure_namespace(task: Task, labels: Mapping[str, str] | None = None) -> None:
    """Create the task's namespace if that was asked for. Of the entries that share it, only the first asks."""
    if not task.create_namespace:
        return
    ref = NAMESPACE.named(task.namespace)

    def created(live: Object | None) -> Object:
        refuse_if_being_deleted(live)
        return live or with_metadata(ref.blank(), {MANAGED_BY: MANAGER, **(labels or {})}, {})

    task.api.remember([ref])
    with task.session.lock_for(ref):
        run_or_stop(task, Update(task, ref, read(task, ref), created))


def ensure_further_namespaces(task: Task, namespaces: Iterable[str]) -> None:
    """Do the same for others than the task's. One that fails is reported, and holds up nothing else."""
    for namespace in namespaces:
        with suppress(AlreadyReported):
            ensure_namespace(replace(task, namespace=namespace))
