"""Names the pods that keep an old value, because their workload's own strategy does not replace them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .._failure import Failure
from .._input.wording import listed
from .._objects.metadata import annotations_of, dig, is_being_deleted
from .._objects.resources import POD, Object, Ref
from .._objects.workloads import checksum_subject, is_workload, pod_annotations, workload_of
from .._task.context import Task
from .._task.report import Outcome

NOT_FINISHED = "status.phase!=Failed,status.phase!=Succeeded"


class HeldBack(NamedTuple):
    workload: Ref
    cause: str
    pods: list[str]
    # Such as `Secret database`.
    values: list[str]

    def __str__(self) -> str:
        values, pods = listed(self.values), listed(self.pods)
        return f"{self.workload}: the old {values} is still in its pods {pods}, because {self.cause}"


def report_held_back(task: Task, outcomes: Iterable[Outcome], keys: Collection[str] | None = None) -> list[HeldBack]:
    """Warn of the pods that keep an old value, and return them. Go by the checksums `keys`, or else by all.

    Only a workload whose strategy holds pods back costs a request.
    """
    holding: dict[str, dict[Ref, Object]] = defaultdict(dict)
    for each in outcomes:
        if each.after and is_workload(each.ref) and why_pods_stay(each.after) and _checksums(each.after, keys):
            holding[each.ref.namespace or ""][each.ref] = each.after
    found: list[HeldBack] = []
    for namespace, workloads in holding.items():
        try:
            pods = task.api.select(POD, namespace, fields=NOT_FINISHED, metadata_only=True)
        except Failure as failure:
            task.report.warn(f"{listed(workloads)}: cannot tell whether its pods keep an old value: {failure}")
            continue
        found += filter(None, (_held_back(ref, live, pods, keys) for ref, live in workloads.items()))
    for held in found:
        task.report.warn(str(held))
        entry = {"workload": str(held.workload), "pods": held.pods, "message": str(held)}
        task.report.values.setdefault("held_back", []).append(entry)
    return found


def _held_back(ref: Ref, workload: Object, pods: Iterable[Object], keys: Collection[str] | None) -> HeldBack | None:
    checksums = _checksums(workload, keys)
    old = {
        pod["metadata"]["name"]: differing
        for pod in pods
        if workload_of(pod) == ref and not is_being_deleted(pod) and _stays(pod, workload)
        if (differing := [key for key, checksum in checksums.items() if annotations_of(pod).get(key) != checksum])
    }
    values = sorted({str(checksum_subject(key)) for differing in old.values() for key in differing})
    return HeldBack(ref, why_pods_stay(workload) or "", sorted(old), values) if old else None


def _checksums(workload: Object, keys: Collection[str] | None) -> dict[str, str]:
    annotations = pod_annotations(workload).items()
    return {key: value for key, value in annotations if checksum_subject(key) and (keys is None or key in keys)}


def why_pods_stay(workload: Object) -> str | None:
    if dig(workload, "spec", "paused"):
        return "it is paused; resume it"
    if dig(workload, "spec", "updateStrategy", "type") == "OnDelete":
        return "its updateStrategy is OnDelete; delete them"
    return f"its partition is {_partition(workload)}; lower that" if _partition(workload) else None


def _partition(workload: Object) -> int:
    return int(dig(workload, "spec", "updateStrategy", "rollingUpdate", "partition") or 0)


def _stays(pod: Object, workload: Object) -> bool:
    """Say whether the workload's strategy leaves the pod as it is. A partition holds back only the first pods."""
    ordinal, first = pod["metadata"]["name"].rpartition("-")[2], dig(workload, "spec", "ordinals", "start") or 0
    return not (_partition(workload) and ordinal.isdecimal()) or int(ordinal) - first < _partition(workload)
