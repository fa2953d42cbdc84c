"""`restart_on_change`: reads what a set's pods read, for their checksums and to name what is missing."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from .._failure import Failure
from .._objects.marks import LOGIN_STATE, MANAGED_BY_US
from .._objects.metadata import NOT_YET_KNOWN, annotations_of
from .._objects.resources import JOB, SECRET, Object, Ref
from .._objects.workloads import checksum_key, is_workload
from .._rollout.checksums import checksum_of
from .._secrets.logins import ACCEPTED_SUFFIX
from .._task.context import Task
from .._task.report import Outcome
from .._write.read import Reading, read_each
from .targets import Target


class WorkloadInputs:
    def __init__(self, task: Task, *, is_wanted: bool) -> None:
        self._task = task
        self._is_wanted = is_wanted
        self._readings: dict[Ref, Reading] = {}

    def read_inputs(self, stage: Iterable[Target], applied: Mapping[Ref, Outcome]) -> None:
        """Read, in one batch, the inputs of the stage's workloads that the set has not just applied."""
        self._readings.update((ref, each.after) for ref, each in applied.items() if each.after and not each.error)
        self._read(ref for target in stage for ref in self._followed_by(target))

    def forget(self, refs: Iterable[Ref]) -> None:
        for ref in refs:
            self._readings.pop(ref, None)

    def missing_for(self, target: Target, live: Object | None) -> list[Ref]:
        """Return what the pods of a workload, or of a new Job, could not start without."""
        is_new_job = target.ref.resource == JOB and live is None
        if not (self._is_wanted and (is_new_job or is_workload(target.ref))):
            return []
        inputs = target.inputs
        self._read(inputs)
        return [ref for ref, is_required in inputs.items() if is_required and not self._live(ref)]

    def checksums_for(self, target: Target, expected: Collection[Ref]) -> dict[str, str]:
        """Return the annotations for the target's pod template, as if the `expected` inputs were there too."""
        found = {ref: live for ref in self._followed_by(target) if (live := self._live(ref))}
        if target.ref.resource == JOB:
            found, expected = {ref: live for ref, live in found.items() if LOGIN_STATE in annotations_of(live)}, ()
        present = {ref: checksum_of(self._task, ref, live) for ref, live in found.items()}
        return {checksum_key(ref): each for ref, each in {**dict.fromkeys(expected, NOT_YET_KNOWN), **present}.items()}

    def _followed_by(self, target: Target) -> list[Ref]:
        """A Job follows only what a login's servers are to accept, and so runs again when that changes."""
        if target.ref.resource == JOB:
            return [ref for ref in target.inputs if ref.resource == SECRET and ref.name.endswith(ACCEPTED_SUFFIX)]
        return list(target.inputs) if self._is_wanted and is_workload(target.ref) else []

    def _read(self, refs: Iterable[Ref]) -> None:
        unread = [ref for ref in refs if ref not in self._readings]
        self._readings.update(read_each(self._task.api, unread, MANAGED_BY_US))

    def _live(self, ref: Ref) -> Object | None:
        reading = self._readings[ref]
        if isinstance(reading, Failure):
            raise Failure(f"restart_on_change cannot read {ref}: {reading}")
        return reading
