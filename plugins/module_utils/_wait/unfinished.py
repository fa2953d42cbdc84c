"""Tells a rollout that has not finished from a pod that merely restarts. `drift` fails on the first."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta

from .._client.api import selector
from .._failure import Failure, about
from .._input import times
from .._objects.metadata import dig
from .._objects.resources import JOB, POD, Object, Ref
from .._objects.workloads import is_workload, workload_of
from .._task.context import Task
from .._task.report import Outcome
from . import readiness
from .explain import with_explanation

# The kubelet first reports a pod as not ready when it starts the pod, or a moment later.
_FIRST_REPORT = timedelta(seconds=2)


def report_unfinished(task: Task, outcomes: Iterable[Outcome], timeout: float) -> None:
    """Fail for each unchanged workload whose rollout has not finished, and for each Job or Pod that has failed."""
    for each in outcomes:
        ref, live = each.ref, each.after
        if live is None or each.changed or not (is_workload(ref) or ref.resource in (JOB, POD)):
            continue
        try:
            problem = readiness.why_not_ready(ref, live)
        except Failure as failure:
            task.report.fail(with_explanation(task.api, ref, live, f"it has failed: {failure}"))
            continue
        if problem and is_workload(ref) and not _has_rolled_out(task, ref, live, timeout):
            task.report.fail(with_explanation(task.api, ref, live, f"its rollout has not finished: {problem}"))


def _has_rolled_out(task: Task, ref: Ref, live: Object, timeout: float) -> bool:
    """Judge a workload that is not ready. Only a Deployment records that its rollout has once finished."""
    status = live.get("status") or {}
    if readiness.why_no_pod_exists(ref, live):
        return False
    if ref.resource.kind == "Deployment":
        has_finished = any(each.get("reason") == "NewReplicaSetAvailable" for each in status.get("conditions", ()))
        return has_finished and status.get("replicas") == status.get("updatedReplicas")
    with about(f"{ref}: cannot tell whether its rollout has finished"):
        pods = task.api.select(POD, ref.namespace, selector(dig(live, "spec", "selector", "matchLabels") or {}))
    is_stuck = any(workload_of(pod) == ref and _was_never_ready(pod, timeout) for pod in pods)
    return not (is_stuck or readiness.has_pods_to_update(ref, live))


def _was_never_ready(pod: Object, timeout: float) -> bool:
    """Say whether the pod has had `timeout` seconds to become ready, and has not been ready once."""
    ready = readiness.condition_of(pod, "Ready")
    created = times.from_text(pod["metadata"]["creationTimestamp"])
    if ready.get("status") == "True" or (times.now() - created).total_seconds() < timeout:
        return False
    since, started = ready.get("lastTransitionTime"), dig(pod, "status", "startTime")
    return not since or bool(started and times.from_text(since) - times.from_text(started) <= _FIRST_REPORT)
