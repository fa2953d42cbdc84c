"""The `create_namespace` option."""

from __future__ import annotations

from .._objects.metadata import MANAGED_BY, MANAGER, with_metadata
from .._objects.resources import NAMESPACE, Object
from .._task.context import Task
from .change import Change, refuse_if_being_deleted, run_or_stop
from .read import read


def ensure_namespace(task: Task, labels: dict[str, str] | None = None) -> None:
    """Create the task's namespace if that was asked for. Only the first call does anything."""
    if not task.create_namespace:
        return
    task.create_namespace = False
    ref = NAMESPACE.named(task.namespace)
    creation = _Creation(task, ref, read(task, ref))
    creation.labels = {MANAGED_BY: MANAGER, **(labels or {})}
    if run_or_stop(task, creation).changed:
        task.planned_namespaces.add(ref.name)


class _Creation(Change):
    labels: dict[str, str]

    def is_needed(self, live: Object | None) -> bool:
        refuse_if_being_deleted(live)
        return live is None

    def carry_out(self, _live: Object | None) -> Object:
        body = with_metadata(self.ref.blank(), self.labels, {})
        created = self.write(lambda dry_run: self.api.create(self.ref, body, MANAGER, dry_run=dry_run), lambda: body)
        self.changed = True
        return created
