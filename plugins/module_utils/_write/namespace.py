"""The `create_namespace` option."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from .._objects.metadata import MANAGED_BY, MANAGER, with_metadata
from .._objects.resources import NAMESPACE, Object, Ref
from .._task.context import Task
from .._task.report import AlreadyReported
from .change import Change, refuse_if_being_deleted, run_or_stop
from .read import read


def ensure_namespace(task: Task, labels: Mapping[str, str] | None = None) -> None:
    """Create the task's namespace if that was asked for. Of the entries that share it, only the first asks."""
    if not task.create_namespace:
        return
    ref = NAMESPACE.named(task.namespace)
    task.api.remember([ref])
    with task.session.lock_for(ref):
        run_or_stop(task, _Creation(task, ref, labels or {}))


def ensure_further_namespaces(task: Task, namespaces: Iterable[str]) -> None:
    """Do the same for others than the task's. One that fails is reported, and holds up nothing else."""
    for namespace in namespaces:
        with suppress(AlreadyReported):
            ensure_namespace(replace(task, namespace=namespace))


class _Creation(Change):
    def __init__(self, task: Task, ref: Ref, labels: Mapping[str, str]) -> None:
        super().__init__(task, ref, read(task, ref))
        self._labels = {MANAGED_BY: MANAGER, **labels}

    def is_needed(self, live: Object | None) -> bool:
        refuse_if_being_deleted(live)
        return live is None

    def carry_out(self, _live: Object | None) -> Object:
        body = with_metadata(self.ref.blank(), self._labels, {})
        created = self.write(lambda dry_run: self.api.create(self.ref, body, MANAGER, dry_run=dry_run), lambda: body)
        self.changed = True
        return created
