"""What the cluster shows of a generated Secret apart from itself: its record, and the copies of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from ..._client.api import selector
from ..._client.errors import Refusal
from ..._failure import about
from ..._objects.metadata import MANAGED_BY, MANAGER
from ..._objects.resources import CONFIG_MAP, SECRET, Object, Ref, Resource
from ..._objects.stored import Stored
from ..._secrets.latest import Generation, Trace, traces_in_copy
from ..._task.context import Task
from .record import RECORD_LABEL, record_of, rotations_in


def record_traces(secret: Ref, record: Object | None) -> list[Trace]:
    with about(record_of(secret)):
        return [Trace(record_of(secret), key, Generation(each)) for key, each in rotations_in(record).items()]


def listed_record(task: Task, secret: Ref) -> Object | None:
    """Return the record that an item without `on_lost: fail` may have from earlier. All items share one request."""

    def by_ref(namespace: str | None) -> dict[Ref, Object] | None:
        return _select(task, CONFIG_MAP, namespace, selector(RECORD_LABEL))

    found = task.session.once("records", lambda: by_ref(None))
    if found is None:
        found = task.session.once(f"records in {secret.namespace}", lambda: by_ref(secret.namespace))
    return (found or {}).get(record_of(secret))


def copy_traces(task: Task, secret: Ref, unnamed_keys: Collection[str]) -> list[Trace]:
    """Return what the copies show. One of release 1.1.0 names no key or rotation, and stands for `unnamed_keys`."""
    traces: list[Trace] = []
    for ref, live in task.session.once("copies", lambda: _copies(task)).get(secret, {}).items():
        traces += traces_in_copy(ref, Stored(live), secret) or [Trace(ref, key, Generation(0)) for key in unnamed_keys]
    return traces


def _copies(task: Task) -> dict[Ref, dict[Ref, Object]]:
    """Return the metadata of the cluster's copies, by their source."""
    copies: dict[Ref, dict[Ref, Object]] = defaultdict(dict)
    for ref, live in (_select(task, SECRET, None, f"{MANAGED_BY}={MANAGER}") or {}).items():
        for source in Stored(live).sources:
            copies[source][ref] = live
    return copies


def _select(task: Task, resource: Resource, namespace: str | None, labels: str) -> dict[Ref, Object] | None:
    """Return None if these credentials may not list them."""
    try:
        with about(f"cannot tell whether a value is lost, since {resource.plural} cannot be listed"):
            found = task.api.select(resource, namespace, labels, metadata_only=resource == SECRET)
    except Refusal as refusal:
        if not refusal.lacks_permission:
            raise
        return None
    return {resource.named(each["metadata"]["name"], each["metadata"]["namespace"]): each for each in found}
