"""Applies a set's objects stage by stage, in parallel within each, and going on past errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby

from .._failure import Failure
from .._input.wording import listed
from .._objects.metadata import dig
from .._objects.resources import CLAIM, CRD, JOB, PERSISTENT_VOLUME, Object, Ref
from .._objects.workloads import checksum_subject, is_workload, pod_annotations
from .._task.context import Task
from .._task.report import Outcome
from .._wait.wait import wait_until_ready
from .._write.change import Change, run_all
from .._write.guards import is_irreplaceable
from .._write.read import Reading, read_each
from .apply.apply import Apply
from .job_runs import JobRuns
from .late_inputs import await_inputs, may_make_its_inputs
from .manifest_set import ManifestSet
from .stages import LAST_STAGE, WEBHOOK_KINDS, stage_of
from .targets import Target
from .trust import Trust
from .webhooks import wait_for_servers
from .workload_inputs import WorkloadInputs


class Application:
    def __init__(self, task: Task, manifest_set: ManifestSet, runs: JobRuns | None = None) -> None:
        self._task = task
        self._set = manifest_set
        self._runs = runs or JobRuns(task, manifest_set, ())
        self._inputs = WorkloadInputs(task, is_wanted=manifest_set.restart_on_change)
        self._trust = Trust(task)
        self._outcomes: dict[Ref, Outcome] = {}
        # The workloads and Jobs whose pods need what does not exist, each with what that is.
        self._waiting: dict[Ref, list[Ref]] = {}
        self._claims_without_volume: set[Ref] = set()

    def apply(self, targets: Sequence[Target]) -> list[Outcome]:
        readings = self._read(targets)
        try:
            self._apply_stages([each for each in targets if _stage(each) < LAST_STAGE], readings)
            self._apply_waiting(targets)
            self._apply_stages([each for each in targets if _stage(each) == LAST_STAGE], readings)
        finally:
            ordered = [self._outcomes[target.ref] for target in targets if target.ref in self._outcomes]
            self._task.report.record(ordered)
        return ordered

    def _read(self, targets: Sequence[Target]) -> dict[Ref, Reading]:
        return read_each(self._task.api, (target.ref for target in targets if target.is_served), self._set.label)

    def _apply_stages(self, targets: Sequence[Target], readings: Mapping[Ref, Reading]) -> None:
        for _, stage in groupby(sorted(targets, key=_stage), key=_stage):
            self._apply_stage([(target, readings.get(target.ref)) for target in stage])

    def _apply_waiting(self, targets: Sequence[Target]) -> None:
        """Apply the readers of each missing input as it appears, and fail those that are left waiting."""
        while missing := sorted({ref for refs in self._waiting.values() for ref in refs}):
            appeared = await_inputs(self._task, missing, self._outcomes.values(), self._set.timeout)
            if not appeared:
                break
            self._inputs.forget(appeared)
            readers = [each for each in targets if is_workload(each.ref) or each.ref in self._waiting]
            readers = [each for each in readers if appeared.intersection(each.inputs)]
            for each in readers:
                self._waiting.pop(each.ref, None)
            self._apply_stages(readers, self._read(readers))
        for target in (each for each in targets if each.ref in self._waiting):
            advice = "create that first, or make the reference optional"
            self._fail(target, Failure(f"{_lack(self._waiting[target.ref])}; {advice}"))

    def _fail(self, target: Target, failure: Failure) -> None:
        self._add(Outcome(target.ref, "failed", error=failure, origin=target.manifest.origin))

    def _add(self, outcome: Outcome) -> None:
        earlier = self._outcomes.get(outcome.ref)
        self._outcomes[outcome.ref] = earlier.followed_by(outcome) if earlier else outcome

    def _apply_stage(self, stage: list[tuple[Target, Reading]]) -> None:
        self._inputs.read_inputs((target for target, _ in stage), self._outcomes)
        changes = []
        for target, live in stage:
            try:
                changes += self._change_for(target, live)
            except Failure as failure:
                self._fail(target, failure)
        outcomes = run_all(changes)
        for change, outcome in zip(changes, outcomes):
            self._add(outcome)
            if isinstance(change, Apply):
                change.warn_of_leftovers(outcome)

        for target, _ in stage:
            claim = dig(target.manifest.body, "spec", "claimRef")
            if target.ref.resource == PERSISTENT_VOLUME and claim and self._outcomes[target.ref].error:
                self._claims_without_volume.add(CLAIM.named(str(dig(claim, "name")), str(dig(claim, "namespace"))))
        written = [outcome for outcome in outcomes if outcome.changed and not outcome.error]
        crds = [outcome for outcome in written if outcome.ref.resource == CRD]
        wait_until_ready(self._task, crds, self._set.timeout, self._set.label)

    def _change_for(self, target: Target, live: Reading) -> list[Change]:
        """Return the target's change, or none for a Job that has run, or for pods that could not start."""
        task, ref = self._task, target.ref
        if isinstance(live, Failure):
            raise live
        if live is None and ref in self._claims_without_volume:
            raise Failure("it was not created, because its volume has failed and a provisioner would make another")
        if target.manifest.change:
            return [target.manifest.change(task, live)]
        if ref.resource == JOB and self._runs.has_run(ref, live, self._inputs.checksums_for(target, ())):
            self._outcomes[ref] = Outcome(ref, "unchanged")
            return []
        missing = [] if self._set.expects_inputs else self._inputs.missing_for(target, live)
        if missing and task.check_mode:
            task.report.warn(f"{ref}: {_lack(missing)}; check mode assumes that it will be there")
        elif missing:
            self._waiting[ref] = missing
            if live or not may_make_its_inputs(target.manifest.body):
                return []
        if not target.is_served:
            task.report.warn(f"the cluster does not serve {ref.resource.kind} yet; check mode assumes that it will")
        has_changed_crd = task.api.is_predicted(CRD.named(f"{ref.resource.plural}.{ref.resource.group}"))
        filled = target.manifest.fill(self._trust) if target.manifest.fill else {}
        checksums = self._checksums(target, live, expected=missing if task.check_mode else ())
        target = target._replace(checksums=checksums, filled=filled)
        # The server would refuse check mode's placeholder in the place of a CRD's real bundle.
        is_made_up = bool(filled and live and self._trust.has_placeholder)
        can_dry_run = target.is_served and not (has_changed_crd or is_made_up)
        may_be_shared = self._set.patch or is_irreplaceable(ref)
        change = Apply(
            task, self._set.beside_namesake(live) if may_be_shared else self._set, target, live, can_dry_run=can_dry_run
        )
        if ref.resource.kind in WEBHOOK_KINDS and not change.is_settled():
            wait_for_servers(task, target.manifest.body, self._outcomes, self._set.timeout)
        return [change]

    def _checksums(self, target: Target, live: Object | None, expected: Sequence[Ref]) -> dict[str, str]:
        checksums = self._inputs.checksums_for(target, expected)
        is_as_adopted = checksums == self._set.adopted_checksums.get(str(target.ref))
        return {} if is_as_adopted and not any(map(checksum_subject, pod_annotations(live))) else checksums


def _stage(target: Target) -> int:
    return stage_of(target.ref)


def _lack(missing: Sequence[Ref]) -> str:
    return f"its pods need what does not exist: {listed(missing)}"
