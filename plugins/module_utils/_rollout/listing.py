"""The lists by which a rotation finds what uses its value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._client.parallel import in_parallel
from .._failure import Failure
from .._objects.resources import BUILT_IN, WORKLOAD_KINDS, Object, Ref, Resource
from .._task.context import Task

WORKLOADS = [BUILT_IN["apps/v1", kind] for kind in WORKLOAD_KINDS]


class Listing:
    """A list that fails hides what may use the value, and so holds the stage."""

    def __init__(self, task: Task) -> None:
        self._api = task.api
        self.failures: list[str] = []

    def everywhere(self, resources: Iterable[Resource], labels: str = "") -> dict[Ref, Object]:
        """Return the metadata alone."""
        return self._select([(resource, None) for resource in resources], labels)

    def within(self, resources: Iterable[Resource], namespaces: Sequence[str]) -> dict[Ref, Object]:
        return self._select([(resource, namespace) for resource in resources for namespace in namespaces], "")

    def _select(self, places: Sequence[tuple[Resource, str | None]], labels: str) -> dict[Ref, Object]:
        def select(place: tuple[Resource, str | None]) -> dict[Ref, Object]:
            resource, namespace = place
            try:
                return resource.by_ref(self._api.select(resource, namespace, labels, metadata_only=namespace is None))
            except Failure as failure:
                self.failures.append(f"{resource.plural} cannot be listed in {namespace or 'the cluster'}: {failure}")
                return {}

        return {ref: live for found in in_parallel(select, places) for ref, live in found.items()}
