"""Decides whether a stage of a rotation has reached everything, so that the next may start."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._objects.metadata import dig
from ..._objects.resources import POD, Object, Ref
from ..._objects.workloads import workload_of
from ..._rollout.completion import wait_until_rolled
from ..._rollout.held_back import HeldBack
from ..._rollout.pod_inputs import inputs_of
from ..._task.context import Task
from ..._task.report import Outcome
from .dependants import Listing


class Gate(NamedTuple):
    task: Task
    listing: Listing
    # The CA's Secret, its bundles and certificates, and what other items keep of them.
    objects: set[Ref]
    rolled: Sequence[Outcome]
    held_back: Sequence[HeldBack]

    def others(self, dropped: Sequence[Ref]) -> list[Ref]:
        """Return the running pods that use one of the CA's objects, and that we cannot bring to its stage."""
        workloads = {each.ref for each in self.rolled}

        def is_left_behind(ref: Ref, pod: Object) -> bool:
            inputs = inputs_of(pod, ref.namespace).keys()
            return bool(inputs & dropped or (inputs & self.objects and workload_of(pod) not in workloads))

        return sorted(ref for ref, pod in self._running_pods(dropped).items() if is_left_behind(ref, pod))

    def wait_until_rolled(self, timeout: float) -> str | None:
        """Wait until the workloads have rolled. Return what stands in the way, if anything does."""
        if self.held_back:
            return "; ".join(map(str, self.held_back))
        problems = wait_until_rolled(self.task, self.rolled, self.objects, self._running_pods, timeout)
        return "; ".join([*problems, *self.listing.failures]) or None

    def _running_pods(self, also_beside: Sequence[Ref] = ()) -> dict[Ref, Object]:
        pods = self.listing.within([POD], sorted({ref.namespace or "" for ref in (*self.objects, *also_beside)}))
        return {ref: pod for ref, pod in pods.items() if _may_have_read_its_files(pod)}


def _may_have_read_its_files(pod: Object) -> bool:
    phase = dig(pod, "status", "phase")
    return bool(phase == "Running" or (phase not in ("Succeeded", "Failed") and dig(pod, "spec", "nodeName")))
