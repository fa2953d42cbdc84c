"""Decides whether a stage of a rotation has reached everything, so that the next may start."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..._client.api import selector
from ..._objects.metadata import annotations_of, dig
from ..._objects.resources import CONFIG_MAP, POD, SECRET, Object, Ref
from ..._objects.workloads import checksum_key, pod_annotations, workload_of
from ..._rollout.held_back import HeldBack
from ..._rollout.pod_inputs import inputs_of
from ..._task.context import Task
from ..._task.report import Outcome, Report
from ..._wait.wait import wait_until_gone, wait_until_ready
from .listing import Listing
from .settings import Settings


class Gate:
    def __init__(
        self,
        task: Task,
        settings: Settings,
        listing: Listing,
        rolled: Sequence[Outcome],
        copies: Iterable[Ref],
        held_back: Sequence[HeldBack],
    ) -> None:
        self._task = task
        self._settings = settings
        self._listing = listing
        self._rolled = rolled
        self._objects = {settings.ref, *settings.outputs, *copies}
        self._workloads = {each.ref for each in rolled}
        self._held_back = held_back

    def dropped(self) -> list[Ref]:
        """Return the certificates and bundles that the task once listed, and that no longer follow the CA."""
        found = self._listing.everywhere([SECRET, CONFIG_MAP], selector(self._settings.label))
        return sorted(found.keys() - self._objects)

    def others(self, dropped: Sequence[Ref]) -> list[Ref]:
        """Return the running pods that use one of the CA's objects, and that we cannot bring to its stage."""

        def is_left_behind(ref: Ref, pod: Object) -> bool:
            inputs = inputs_of(pod, ref.namespace).keys()
            return bool(inputs & dropped or (inputs & self._objects and workload_of(pod) not in self._workloads))

        return sorted(ref for ref, pod in self._running_pods(dropped).items() if is_left_behind(ref, pod))

    def why_not_rolled(self) -> str | None:
        """Wait for the workloads, and then for their old pods, which still serve and connect while they stop."""
        if self._held_back:
            return "; ".join(map(str, self._held_back))
        task, rolled, timeout = self._task, self._rolled, self._settings.wait_timeout
        if task.check_mode:
            # What it has not pretended to change is judged once, as it is now.
            rolled, timeout = [each for each in rolled if not (each.changed or each.ref in task.api.assumed)], 0
        if not rolled:
            return None
        waiter = replace(task, report=Report(), check_mode=False)
        seen = wait_until_ready(waiter, rolled, timeout)
        if not waiter.report.error:
            wait_until_gone(waiter, self._old_pods(seen), timeout)
        return "; ".join([*waiter.report.error.splitlines(), *self._listing.failures]) or None

    def _old_pods(self, workloads: Mapping[Ref, Object | None]) -> dict[Ref, Object]:
        keys = set(map(checksum_key, self._objects))

        def is_old(pod: Object) -> bool:
            workload = workload_of(pod)
            wanted = pod_annotations(workloads.get(workload)) if workload else {}
            return any(annotations_of(pod).get(key) != wanted[key] for key in keys.intersection(wanted))

        return {ref: pod for ref, pod in self._running_pods().items() if is_old(pod)}

    def _running_pods(self, also_beside: Sequence[Ref] = ()) -> dict[Ref, Object]:
        pods = self._listing.within([POD], sorted({ref.namespace or "" for ref in (*self._objects, *also_beside)}))
        return {ref: pod for ref, pod in pods.items() if _may_have_read_its_files(pod)}


def _may_have_read_its_files(pod: Object) -> bool:
    phase = dig(pod, "status", "phase")
    return bool(phase == "Running" or (phase not in ("Succeeded", "Failed") and dig(pod, "spec", "nodeName")))
