"""Finds the ConfigMaps and Secrets that are to be pruned, and that a pod could not restart without."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..._client.errors import unless_forbidden
from ..._objects.metadata import controller_of, is_being_deleted
from ..._objects.resources import CONFIG_MAP, JOB, POD, SECRET, Object, Ref
from ..._objects.workloads import is_workload, workload_of
from ..._rollout.held_back import NOT_FINISHED, why_pods_stay
from ..._rollout.pod_inputs import needs_of
from ..._task.context import Task
from ..._task.report import Outcome


def pods_that_need(task: Task, leavers: Collection[Ref], members: Iterable[Outcome]) -> dict[Ref, Ref]:
    """Return such a pod for each of the `leavers` that has one.

    The pods that the set itself replaces or deletes do not count, since its wait has seen to those.
    """
    rolling = (each.ref for each in members if is_workload(each.ref) and not (each.after and why_pods_stay(each.after)))
    going = {*leavers, *rolling}
    namespaces = sorted({ref.namespace or "" for ref in leavers if ref.resource in (CONFIG_MAP, SECRET)})
    return {
        needed: POD.ref_of(pod)
        for namespace in namespaces
        for pod in _pods_in(task, namespace)
        if not is_being_deleted(pod) and going.isdisjoint([POD.ref_of(pod), workload_of(pod), _job_of(pod)])
        for needed in needs_of(pod, namespace)
        if needed in leavers
    }


def _pods_in(task: Task, namespace: str) -> list[Object]:
    with unless_forbidden():
        return task.api.select(POD, namespace, fields=NOT_FINISHED)
    return []


def _job_of(pod: Object) -> Ref | None:
    owner = controller_of(pod)
    return JOB.named(owner["name"], pod["metadata"]["namespace"]) if owner and owner["kind"] == JOB.kind else None
