"""Whether workloads have rolled: their new pods are ready, and the old ones have gone."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from .._objects.metadata import annotations_of, is_being_deleted
from .._objects.resources import Object, Ref
from .._objects.workloads import checksum_key, pod_annotations, workload_of
from .._task.context import Task
from .._task.report import Outcome, Report
from .._wait.wait import wait_until_gone, wait_until_ready


def wait_until_rolled(
    task: Task,
    rolled: Sequence[Outcome],
    inputs: Collection[Ref],
    running_pods: Callable[[], Mapping[Ref, Object]],
    timeout: float,
) -> list[str]:
    """Wait for the workloads, and then for their old pods, which still serve while they stop. Return what is not over.

    Check mode judges once, as they are now, those that it has not pretended to change.
    """
    if task.check_mode:
        rolled, timeout = [each for each in rolled if not task.api.is_predicted(each.ref)], 0
    if not rolled:
        return []
    waiter = replace(task, report=Report(), check_mode=False)
    workloads, keys = wait_until_ready(waiter, rolled, timeout), set(map(checksum_key, inputs))

    def is_old(pod: Object) -> bool:
        workload = workload_of(pod)
        if workload not in workloads:
            return False
        wanted = pod_annotations(workloads[workload])
        carried = keys.intersection(wanted)
        # A template that has the value itself has no checksum of it.
        return any(annotations_of(pod).get(key) != wanted[key] for key in carried) if carried else is_being_deleted(pod)

    if not waiter.report.error:
        wait_until_gone(waiter, {ref: pod for ref, pod in running_pods().items() if is_old(pod)}, timeout)
    return waiter.report.error.splitlines()
