"""Waits for a Secret or ConfigMap that pods need, where something else in their set may make it once it runs."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable

from .._failure import Failure
from .._input.wording import listed
from .._objects.metadata import dig
from .._objects.resources import JOB, POD, Object, Ref
from .._objects.workloads import is_workload
from .._rollout.pod_inputs import pod_spec_of
from .._task.context import Task
from .._task.report import Outcome
from .._wait.readiness import why_not_ready
from .._write.read import Reading, read_afresh

# How long a program may take to make it after it has become ready.
_GRACE_SECONDS = 10


def may_make_its_inputs(workload: Object) -> bool:
    """A CSI driver can make a Secret as it mounts a pod's volume, and so only once that pod exists."""
    volumes = dig(pod_spec_of(workload), "volumes")
    return isinstance(volumes, list) and any(dig(volume, "csi") for volume in volumes)


def await_inputs(task: Task, missing: Collection[Ref], applied: Iterable[Outcome], timeout: float) -> set[Ref]:
    """Return those that have appeared, as soon as any has. Give up once nothing that was applied is starting."""
    makers = [each for each in applied if each.after and _may_run(each.ref)]
    starting = [each.ref for each in makers if _is_starting(each.ref, each.after)]
    if not (starting or any(each.changed for each in makers)):
        return set()
    last_busy = time.monotonic()
    for _ in task.api.progress.polls(f"waiting for the set to make {listed(missing)}", timeout):
        found = read_afresh(task.api, [*missing, *starting])
        if appeared := {ref for ref in missing if isinstance(found[ref], dict)}:
            return appeared
        starting = [ref for ref in starting if _is_starting(ref, found[ref])]
        last_busy = time.monotonic() if starting else last_busy
        if time.monotonic() >= last_busy + _GRACE_SECONDS:
            break
    return set()


def _may_run(ref: Ref) -> bool:
    return is_workload(ref) or ref.resource in (JOB, POD) or ref.resource.is_custom


def _is_starting(ref: Ref, live: Reading) -> bool:
    try:
        return isinstance(live, dict) and why_not_ready(ref, live) is not None
    except Failure:
        return False
