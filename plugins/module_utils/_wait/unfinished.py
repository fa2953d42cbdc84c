"""Tells a rollout that has not finished from a pod that merely restarts. `drift` fails on the first."""

from __future__ import annotations

from collections.abc import Iterable

from .._client.api import selector
from .._failure import Failure, about
from .._input import times
from .._objects.metadata import age_of, dig
from .._objects.resources import JOB, POD, Object, Ref
from .._objects.workloads import is_workload, workload_of
from .._task.context import Task
from .._task.report import Outcome
from . import readiness
from .explain import with_explanation
from .judge import ReadinessJudge

# The kubelet first reports a pod as not ready when it starts the pod, or a moment later.
_FIRST_REPORT_SECONDS = 2


def report_unfinished(task: Task, outcomes: Iterable[Outcome], judge: ReadinessJudge, timeout: float) -> None:
    """Fail for each unchanged object that a wait would not accept, unless the reason is a temporary one."""
    for each in outcomes:
        ref, live = each.ref, each.after
        if live is None or each.changed:
            continue
        try:
            problem = judge.why_not_ready(ref, live)
        except Failure as failure:
            task.report.fail(with_explanation(task.api, ref, live, f"it has failed: {failure}"))
            continue
        if problem and not _is_temporary(task, ref, live, timeout):
            verdict = "its rollout has not finished: " if is_workload(ref) else ""
            task.report.fail(with_explanation(task.api, ref, live, f"{verdict}{problem}"))


def _is_temporary(task: Task, ref: Ref, live: Object, timeout: float) -> bool:
    """Say whether the object is not ready only because a pod restarts, or because a Job still has time."""
    if ref.resource == JOB:
        return age_of(live) < timeout
    # One that is ready by the usual rule lacks what `wait_for` asks.
    if not (is_workload(ref) or ref.resource == POD) or not readiness.why_not_ready(ref, live):
        return False
    return not _is_stuck(live, timeout) if ref.resource == POD else _has_rolled_out(task, ref, live, timeout)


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
    is_stuck = any(workload_of(pod) == ref and _is_stuck(pod, timeout) for pod in pods)
    return not (is_stuck or readiness.has_pods_to_update(ref, live))


def _is_stuck(pod: Object, timeout: float) -> bool:
    """Say whether the pod keeps crashing, or has not been ready since the first `timeout` seconds after its start."""
    ready = readiness.condition_of(pod, "Ready")
    if ready.get("status") == "True" or age_of(pod) < timeout:
        return False
    containers = dig(pod, "status", "containerStatuses") or ()
    if any(dig(each, "state", "waiting", "reason") == "CrashLoopBackOff" for each in containers):
        return True
    since, started = ready.get("lastTransitionTime"), dig(pod, "status", "startTime")
    if not (since and started):
        return not since
    return (times.from_text(since) - times.from_text(started)).total_seconds() <= max(timeout, _FIRST_REPORT_SECONDS)
