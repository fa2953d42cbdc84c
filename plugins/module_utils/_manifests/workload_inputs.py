"""`restart_on_change`: the checksums of what a workload's pods read, and the inputs that are missing."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from .._failure import Failure
from .._objects.metadata import MANAGED_BY, MANAGER
from .._objects.resources import JOB, SECRET, Object, Ref
from .._objects.workloads import checksum_key, is_workload, pod_annotations
from .._rollout.checksums import config_map_checksum, secret_checksum
from .._task.context import Task
from .._task.report import NOT_YET_KNOWN, Outcome
from .._write.read import Reading, read_each
from .manifest_set import ManifestSet
from .targets import Target

_DATA = ("data", "binaryData")


class WorkloadInputs:
    def __init__(self, task: Task, manifest_set: ManifestSet) -> None:
        self._task = task
        self._set = manifest_set
        self._readings: dict[Ref, Reading] = {}

    def read_inputs(self, stage: Iterable[Target], applied: Mapping[Ref, Outcome]) -> None:
        """Read, in one batch, the inputs of the stage's workloads that the set has not just applied."""
        if self._set.restart_on_change:
            self._readings.update((ref, each.after) for ref, each in applied.items() if each.after and not each.error)
            self._read(ref for target in stage if is_workload(target.ref) for ref in target.inputs)

    def forget(self, refs: Iterable[Ref]) -> None:
        for ref in refs:
            self._readings.pop(ref, None)

    def missing_for(self, target: Target, live: Object | None) -> list[Ref]:
        """Return what the pods of a workload, or of a new Job, could not start without."""
        is_new_job = target.ref.resource == JOB and live is None
        if not (self._set.restart_on_change and (is_new_job or is_workload(target.ref))):
            return []
        inputs = target.inputs
        self._read(inputs)
        return [ref for ref, is_required in inputs.items() if is_required and not self._exists(ref)]

    def for_pods_of(self, target: Target, live: Object | None, assumed: Collection[Ref]) -> dict[str, str]:
        """Return the annotations for the target's pod template, as if the `assumed` inputs were there too."""
        if not (self._set.restart_on_change and is_workload(target.ref)):
            return {}
        inputs = target.inputs
        checksums = {checksum_key(ref): self._checksum(ref) for ref in inputs if ref in assumed or self._exists(ref)}
        # In the real run, an earlier role's `restart` will have set these.
        for key in [key for key in checksums if self._is_restarted_earlier(target.ref, key)]:
            checksums[key] = pod_annotations(live).get(key, "")
        return {key: checksum for key, checksum in checksums.items() if checksum}

    def _read(self, refs: Iterable[Ref]) -> None:
        unread = [ref for ref in refs if ref not in self._readings]
        self._readings.update(read_each(self._task.api, unread, f"{MANAGED_BY}={MANAGER}"))

    def _live(self, ref: Ref) -> Object | None:
        reading = self._readings[ref]
        if isinstance(reading, Failure):
            raise Failure(f"restart_on_change cannot read {ref}: {reading}")
        return reading

    def _exists(self, ref: Ref) -> bool:
        foreseen = self._task.foreseen(ref)
        return foreseen[-1]["action"] != "deleted" if foreseen else self._live(ref) is not None

    def _checksum(self, ref: Ref) -> str:
        live = self._live(ref)
        if live is None or self._would_get_new_data(ref):
            return NOT_YET_KNOWN
        if ref.resource == SECRET:
            return secret_checksum(live, self._set.consumed_of(live)) or NOT_YET_KNOWN
        return config_map_checksum(live)

    def _would_get_new_data(self, ref: Ref) -> bool:
        return any(
            any(path.partition(".")[0] in _DATA for path in change["fields"])
            # A Secret's checksum is keyed with its uid.
            or change["action"] in (("created", "recreated") if ref.resource == SECRET else ("created",))
            for change in self._task.foreseen(ref)
        )

    def _is_restarted_earlier(self, workload: Ref, key: str) -> bool:
        path = f"spec.template.metadata.annotations.{key}"
        return any(path in change["fields"] for change in self._task.foreseen(workload))
