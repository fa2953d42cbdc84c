"""Decides whether a stage of a rotation has reached everything, so that the next may start."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from .._input import times
from .._objects.managers import entries_of, fields_of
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
    objects: Mapping[Ref, Object | None]
    rolled: Sequence[Outcome]
    held_back: Sequence[HeldBack]

    def old_pods(self, changed: Collection[Ref], dropped: Sequence[Ref] = ()) -> list[Ref]:
        """Return the running pods that we do not roll, and that are older than the `changed` objects which they read.

        A pod that reads a `dropped` object never gets the new value, whenever it has started.
        """
        workloads = {each.ref for each in self.rolled}

        def is_old(ref: Ref, pod: Object) -> bool:
            inputs, created = (
                inputs_of(pod, ref.namespace).keys(),
                times.from_text(pod["metadata"]["creationTimestamp"]),
            )
            is_older = any(created <= self.written_at([each]) for each in inputs & changed)
            return bool(inputs & dropped or (is_older and workload_of(pod) not in workloads))

        return sorted(ref for ref, pod in self.running_pods(dropped).items() if is_old(ref, pod))

    def written_at(self, refs: Collection[Ref]) -> datetime:
        """Return when the data of these objects was last written, by the clock that also says when a pod was made."""
        if any(map(self.task.api.is_predicted, refs)):
            return times.now()
        entries = (entry for ref in refs for entry in entries_of(self.objects[ref]) if "f:data" in fields_of(entry))
        return max((times.from_text(entry["time"]) for entry in entries if entry.get("time")), default=times.now())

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
