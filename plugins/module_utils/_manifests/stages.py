"""Applies a set's objects stage by stage, in parallel within each stage, and going on past errors.

A workload waits for the Secrets and ConfigMaps that its pods need. A webhook waits for the pods that serve it.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby

from .._input.failure import Failure, Unknown
from .._input.text import listed
from .._objects.fieldsets import sets_on
from .._objects.marks import LOGIN_STATE, MANAGED_BY_US
from .._objects.resources import (
    CLAIM,
    CRD,
    JOB,
    NOT_YET_KNOWN,
    PERSISTENT_VOLUME,
    POD,
    SECRET,
    SERVICE,
    WORKLOAD_KINDS,
    Object,
    Ref,
    annotations_of,
    dig,
    without_keys,
)
from .._objects.workloads import checksum_key, checksums_in, inputs_of, is_workload, pod_spec_of
from .._secrets.adoption import adopted_checksums, checksums_of_gone, has_same_data
from .._secrets.rollout import checksum_of
from .._secrets.versions import ACCEPTED_SUFFIX
from .._write.change import Change, run_all
from .._write.context import Context
from .._write.guards import is_irreplaceable
from .._write.read import Reading, read_afresh, read_each
from .._write.readiness import why_no_pod_exists, why_not_ready
from .._write.report import Outcome
from .._write.wait import wait_until, wait_until_ready
from .apply import Apply
from .job_runs import JobRuns
from .manifest import LAST_STAGE, WEBHOOK_KINDS, stage_of
from .sets import ManifestSet
from .targets import Target, read_members_ahead
from .trust import Trust

# How long a program may take to make it after it has become ready.
_GRACE_SECONDS = 10

_LONGEST_WAIT_SECONDS = 60


class WorkloadInputs:
    """Reads the Secrets and ConfigMaps of a set's pods, for their checksums and to name those that are missing."""

    def __init__(self, context: Context, *, is_wanted: bool) -> None:
        self._context = context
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
        required = (ref for ref, is_required in inputs.items() if is_required and not self._is_unknown(ref))
        return [ref for ref in required if not self._live(ref)]

    def unknown_for(self, target: Target) -> list[Ref]:
        """Return the inputs of a workload whose checksums a plan cannot tell."""
        return list(filter(self._is_unknown, self._followed_by(target))) if is_workload(target.ref) else []

    def found_for(self, target: Target) -> dict[Ref, Object]:
        """Return the inputs that exist, and that get a checksum."""
        unknown = self.unknown_for(target)
        return {ref: live for ref in self._followed_by(target) if ref not in unknown and (live := self._live(ref))}

    def checksums_for(self, target: Target, expected: Collection[Ref]) -> dict[str, str]:
        """Return the annotations for the target's pod template, as if the `expected` inputs were there too."""
        found = self.found_for(target)
        if target.ref.resource == JOB:
            found = {ref: live for ref, live in found.items() if LOGIN_STATE in annotations_of(live)}
            expected = ()
        present = {ref: checksum_of(self._context, ref, live) for ref, live in found.items()}
        return {checksum_key(ref): each for ref, each in {**dict.fromkeys(expected, NOT_YET_KNOWN), **present}.items()}

    def _followed_by(self, target: Target) -> list[Ref]:
        """Return the inputs whose checksums go into the pod template.

        A Job follows only what a login's servers are to accept, and so runs again when that changes.
        """
        if target.ref.resource == JOB:
            return [ref for ref in target.inputs if ref.resource == SECRET and ref.name.endswith(ACCEPTED_SUFFIX)]
        return list(target.inputs) if self._is_wanted and is_workload(target.ref) else []

    def _read(self, refs: Iterable[Ref]) -> None:
        unread = [ref for ref in refs if ref not in self._readings]
        self._readings.update(read_each(self._context.api, unread, MANAGED_BY_US))
        if self._context.api.overlay.has_unknown_set:
            missing = (ref for ref in unread if self._readings[ref] is None)
            self._readings.update({ref: Unknown(f"an unknown item may create {ref}") for ref in missing})

    def _is_unknown(self, ref: Ref) -> bool:
        return bool(self._context.report.why_unknown(self._readings[ref]))

    def _live(self, ref: Ref) -> Object | None:
        reading = self._readings[ref]
        if isinstance(reading, Failure):
            raise reading if self._is_unknown(ref) else Failure(f"restart_on_change cannot read {ref}: {reading}")
        return reading


def may_make_its_inputs(workload: Object) -> bool:
    """Say whether the pods may create their own inputs.

    A CSI driver can make a Secret as it mounts a pod's volume, and so only once that pod exists.
    """
    volumes = dig(pod_spec_of(workload), "volumes")
    return isinstance(volumes, list) and any(dig(volume, "csi") for volume in volumes)


def await_inputs(context: Context, missing: Collection[Ref], applied: Iterable[Outcome], timeout: float) -> set[Ref]:
    """Return those that have appeared, as soon as any has. Give up once nothing that was applied is starting."""
    makers = [each for each in applied if each.after and _may_run(each.ref)]
    starting = [each.ref for each in makers if _is_starting(each.ref, each.after)]
    if not (starting or any(each.changed for each in makers)):
        return set()
    last_busy = time.monotonic()
    for _ in context.api.progress.polls(f"waiting for the set to make {listed(missing)}", timeout):
        found = read_afresh(context.api, [*missing, *starting])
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


def wait_for_servers(context: Context, configuration: Object, applied: Mapping[Ref, Outcome], timeout: float) -> None:
    """Raise Failure if a workload of the set that serves this webhook configuration gets no pod."""
    servers = _servers(configuration, applied)
    seen = {each.ref: each.after for each in servers}
    if not wait_until(context, seen, why_no_pod_exists, min(timeout, _LONGEST_WAIT_SECONDS)):
        raise Failure("it was not applied, because it could block the pods that serve it from being created")


def _servers(configuration: Object, applied: Mapping[Ref, Outcome]) -> Iterable[Outcome]:
    webhooks = configuration.get("webhooks")
    references = [dig(each, "clientConfig", "service") for each in webhooks] if isinstance(webhooks, list) else []
    services = {SERVICE.named(str(dig(each, "name")), str(dig(each, "namespace"))) for each in references}
    for service in services & applied.keys():
        selector = dig(applied[service].after, "spec", "selector")
        for ref, outcome in applied.items():
            labels = dig(outcome.after, "spec", "template", "metadata", "labels") or {}
            is_near = ref.resource.kind in WORKLOAD_KINDS and not ref.resource.is_custom
            if is_near and ref.namespace == service.namespace and selector and selector.items() <= labels.items():
                yield outcome


class StagedApply:
    """One pass over the targets of a set."""

    def __init__(self, context: Context, manifest_set: ManifestSet, runs: JobRuns | None = None) -> None:
        self._context = context
        self._set = manifest_set
        self._runs = runs or JobRuns(context, manifest_set, ())
        self._inputs = WorkloadInputs(context, is_wanted=manifest_set.restart_on_change)
        self._trust = Trust(context)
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
            self._context.report.record(ordered)
        return ordered

    def _read(self, targets: Sequence[Target]) -> dict[Ref, Reading]:
        return read_each(self._context.api, read_members_ahead(self._context, self._set, targets), self._set.label)

    def _apply_stages(self, targets: Sequence[Target], readings: Mapping[Ref, Reading]) -> None:
        for _, stage in groupby(sorted(targets, key=_stage), key=_stage):
            self._apply_stage([(target, readings.get(target.ref)) for target in stage])

    def _apply_waiting(self, targets: Sequence[Target]) -> None:
        """Apply the readers of each missing input as it appears, and fail those that are left waiting."""
        while missing := sorted({ref for refs in self._waiting.values() for ref in refs}):
            appeared = await_inputs(self._context, missing, self._outcomes.values(), self._set.timeout)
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
        if self._context.report.why_unknown(failure):
            self._context.api.overlay.mark_as_unknown([target.ref])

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
        wait_until_ready(self._context, crds, self._set.timeout, self._set.label)

    def _change_for(self, target: Target, live: Reading) -> list[Change]:
        """Return the target's change, or none for a Job that has run, or for pods that could not start."""
        context, ref = self._context, target.ref
        if isinstance(live, Failure):
            raise live
        if live is None and ref in self._claims_without_volume:
            raise Failure("it was not created, because its volume has failed and a provisioner would make another")
        if target.manifest.change:
            return [target.manifest.change(context, live)]
        if ref.resource == JOB and self._runs.has_run(ref, live, self._inputs.checksums_for(target, ())):
            self._outcomes[ref] = Outcome(ref, "unchanged")
            return []
        missing = [] if self._set.expects_inputs else self._inputs.missing_for(target, live)
        if missing and context.check_mode:
            context.report.warn(f"{ref}: {_lack(missing)}; check mode assumes that it will be there")
        elif missing:
            self._waiting[ref] = missing
            if live or not may_make_its_inputs(target.manifest.body):
                return []
        if not target.is_served:
            context.report.warn(f"the cluster does not serve {ref.resource.kind} yet; check mode assumes that it will")
        has_changed_crd = context.api.is_predicted(CRD.named(f"{ref.resource.plural}.{ref.resource.group}"))
        filled = target.manifest.fill(self._trust) if target.manifest.fill else {}
        target = self._with_checksums(target, live, missing if context.check_mode else ())._replace(filled=filled)
        # The server would refuse check mode's placeholder in the place of a CRD's real bundle.
        is_placeholder = bool(filled and live and self._trust.has_placeholder)
        can_dry_run = target.is_served and not (has_changed_crd or is_placeholder)
        may_be_shared = self._set.patch or is_irreplaceable(ref)
        change = Apply(
            context,
            self._set.named_apart_in(live) if may_be_shared else self._set,
            target,
            live,
            can_dry_run=can_dry_run,
        )
        if ref.resource.kind in WEBHOOK_KINDS and not change.is_up_to_date():
            wait_for_servers(context, target.manifest.body, self._outcomes, self._set.timeout)
        return [change]

    def _with_checksums(self, target: Target, live: Object | None, expected: Sequence[Ref]) -> Target:
        """Return the target with the checksums to apply. Those that a plan cannot tell stay as they are."""
        checksums = self._inputs.checksums_for(target, expected)
        present = checksums_in(live)
        if live and (unknown := self._inputs.unknown_for(target)):
            self._context.report.note_unknown("roll", target.ref, f"it reads {listed(unknown)}")
            checksums.update((key, present[key]) for key in map(checksum_key, unknown) if key in present)
        if not (live and self._set.restart_on_change and is_workload(target.ref)):
            return target._replace(checksums=checksums)
        checksums.update(checksums_of_gone(live, (ref for ref in target.inputs if checksum_key(ref) not in checksums)))
        # A new reference changes the pod template in any case.
        read_so_far = inputs_of(live, target.ref.namespace)
        changed = {
            ref for ref, each in self._outcomes.items() if each.changed and not has_same_data(each.before, each.after)
        }
        inputs = {
            ref: found for ref, found in self._inputs.found_for(target).items() if ref in read_so_far.keys() - changed
        }
        adopted = adopted_checksums(self._context, target.ref, live, checksums, inputs, is_taken_over=not sets_on(live))
        in_template = without_keys(checksums, adopted)
        return target._replace(checksums=in_template, adopted_checksums=adopted)


def _stage(target: Target) -> int:
    return stage_of(target.ref)


def _lack(missing: Sequence[Ref]) -> str:
    return f"its pods need what does not exist: {listed(missing)}"
