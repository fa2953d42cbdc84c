"""Decides whether a stage of a rotation has reached everything, so that the next may start."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from .._input import times
from .._objects.metadata import dig
from .._objects.resources import POD, Object, Ref
from .._objects.workloads import workload_of
from .._task.context import Task
from .._task.report import Outcome
from .completion import wait_until_rolled
from .held_back import HeldBack
from .listing import Listing
from .pod_inputs import inputs_of


class Gate(NamedTuple):
    task: Task
    listing: Listing
    # All that holds the value, such as a CA's bundles and certificates, and the copies of those.
    objects: set[Ref]
    rolled: Sequence[Outcome]
    held_back: Sequence[HeldBack]

    def others(self, dropped: Sequence[Ref] = (), made_until: datetime | None = None) -> list[Ref]:
        """Return the running pods that use one of the objects, and that we cannot bring to the stage."""
        workloads = {each.ref for each in self.rolled}

        def is_left_behind(ref: Ref, pod: Object) -> bool:
            if made_until and times.from_text(pod["metadata"]["creationTimestamp"]) > made_until:
                return False
            inputs = inputs_of(pod, ref.namespace).keys()
            return bool(inputs & dropped or (inputs & self.objects and workload_of(pod) not in workloads))

        return sorted(ref for ref, pod in self.running_pods(dropped).items() if is_left_behind(ref, pod))

    def wait_until_rolled(self, timeout: float) -> str | None:
        """Wait until the workloads have rolled. Return what stands in the way, if anything does."""
        if self.held_back:
            return "; ".join(map(str, self.held_back))
        problems = wait_until_rolled(self.task, self.rolled, self.objects, self.running_pods, timeout)
        return "; ".join([*problems, *self.listing.failures]) or None

    def running_pods(self, also_beside: Sequence[Ref] = ()) -> dict[Ref, Object]:
        pods = self.listing.within([POD], sorted({ref.namespace or "" for ref in (*self.objects, *also_beside)}))
        return {ref: pod for ref, pod in pods.items() if _may_have_read_its_files(pod)}


def _may_have_read_its_files(pod: Object) -> bool:
    phase = dig(pod, "status", "phase")
    return bool(phase == "Running" or (phase not in ("Succeeded", "Failed") and dig(pod, "spec", "nodeName")))
