"""Finds what uses each Secret: the workloads of its namespace, and its copies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from .._client.parallel import in_parallel
from .._failure import Failure
from .._objects.resources import BUILT_IN, WORKLOAD_KINDS, Object, Ref, Resource
from .._objects.stored import Stored
from .._objects.workloads import checksum_key, pod_annotations
from .._task.context import Task
from .pod_inputs import inputs_of

_KINDS = (*(BUILT_IN["apps/v1", kind] for kind in WORKLOAD_KINDS), BUILT_IN["batch/v1", "CronJob"])


def consumers_of(task: Task, secrets: Mapping[Ref, Object | None]) -> dict[Ref, list[str] | None]:
    """Return each Secret's consumers, or None where the workloads may not be listed."""
    workloads = _workloads_in(task, {ref.namespace or "" for ref in secrets})
    users: dict[Ref | tuple[str, str], set[str]] = defaultdict(set)
    for namespace, found in workloads.items():
        for workload in found or ():
            name = f"{workload['kind']} {workload['metadata']['name']}"
            for used in _used_by(workload, namespace):
                users[used].add(name)
    for ref, live in secrets.items():
        for source in Stored(live).sources:
            users[source].add(str(ref))

    def consumers(ref: Ref) -> list[str] | None:
        namespace = ref.namespace or ""
        return None if workloads[namespace] is None else sorted(users[ref] | users[namespace, checksum_key(ref)])

    return {ref: consumers(ref) for ref in secrets}


def _used_by(workload: Object, namespace: str) -> Iterator[Ref | tuple[str, str]]:
    """Yield what its pods read, and their annotations, among which are the checksums of `restart`."""
    yield from inputs_of(workload, namespace)
    yield from ((namespace, key) for key in pod_annotations(workload))


def _workloads_in(task: Task, namespaces: Iterable[str]) -> dict[str, list[Object] | None]:
    def select(place: tuple[Resource, str]) -> list[Object] | None:
        try:
            return task.api.select(*place)
        except Failure as failure:
            task.report.warn(f"the consumers in {place[1]} are unknown: {failure}")
            return None

    places = [(resource, namespace) for namespace in namespaces for resource in _KINDS]
    workloads: dict[str, list[Object] | None] = {namespace: [] for _, namespace in places}
    for (_, namespace), found in zip(places, in_parallel(select, places)):
        so_far = workloads[namespace]
        workloads[namespace] = None if found is None or so_far is None else [*so_far, *found]
    return workloads
