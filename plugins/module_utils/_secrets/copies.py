"""Finds the Secrets that `from` has copied from others. They show how far their sources had come."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from .._client.errors import Refusal
from .._failure import about
from .._objects.metadata import MANAGED_BY, MANAGER
from .._objects.resources import SECRET, Object, Ref, Resource
from .._objects.stored import Stored
from .._task.context import Task
from .latest import Generation, Trace, traces_in_copy


def copies_of(task: Task, sources: Iterable[Ref]) -> dict[Ref, Object]:
    """Return the metadata of the copies. All of a task's entries share one request."""
    by_source = task.session.once("copies", lambda: _by_source(task))
    return {ref: live for source in sources for ref, live in by_source.get(source, {}).items()}


def copy_traces(task: Task, secret: Ref, unnamed_keys: Collection[str] = ()) -> list[Trace]:
    """Return what the copies show. One of release 1.1.0 names no key or rotation, and stands for `unnamed_keys`."""
    traces: list[Trace] = []
    for ref, live in copies_of(task, [secret]).items():
        traces += traces_in_copy(ref, Stored(live), secret) or [Trace(ref, key, Generation(0)) for key in unnamed_keys]
    return traces


def select_witnesses(task: Task, resource: Resource, namespace: str | None, labels: str) -> dict[Ref, Object] | None:
    """List objects that may show a lost value. Return None if these credentials may not."""
    try:
        with about(f"cannot tell whether a value is lost, since {resource.plural} cannot be listed"):
            found = task.api.select(resource, namespace, labels, metadata_only=resource == SECRET)
    except Refusal as refusal:
        if not refusal.lacks_permission:
            raise
        return None
    return {resource.ref_of(each): each for each in found}


def _by_source(task: Task) -> dict[Ref, dict[Ref, Object]]:
    copies: dict[Ref, dict[Ref, Object]] = defaultdict(dict)
    for ref, live in (select_witnesses(task, SECRET, None, f"{MANAGED_BY}={MANAGER}") or {}).items():
        for source in Stored(live).sources:
            copies[source][ref] = live
    return copies
