"""Runs a chart's hooks as Helm does, once for each revision."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..._input.failure import Failure
from ..._manifests.job_runs import JobRuns
from ..._manifests.sets import ManifestSet, is_own
from ..._manifests.stages import WorkloadInputs
from ..._manifests.targets import Target, find_targets
from ..._objects.compare import merge
from ..._objects.fieldsets import sets_on
from ..._objects.marks import HOOK, MANAGER
from ..._objects.resources import JOB, POD, Object, Ref, annotations_of, dig, is_being_deleted, labels_of, with_metadata
from ..._objects.workloads import with_pod_annotations
from ..._write.change import Change, Removal, run_or_stop
from ..._write.context import Context
from ..._write.guards import Act, PlannedWrite, first_objection
from ..._write.read import read_all
from ..._write.readiness import job_result
from ..._write.report import Outcome, Report
from ..._write.wait import ReadinessCheck, wait_until
from ..backing_resources.sources import hooks_of
from .objects import ChartObject, hooks_for
from .record import Attempt, Overtaken
from .release import Release

DELETE_STEPS = ("pre-delete", "post-delete")


class HookFailure(Failure):
    """A hook's Job or Pod has failed, or has not ended in time."""


class Hooks:
    """The hooks of one event, which the record knows as `when`. It says which have succeeded, so no run repeats one."""

    def __init__(self, release: Release, attempt: Attempt, when: str, event: str) -> None:
        self._context = release.context
        self._set = release.set
        self._release = release
        self._record = release.record
        self._when = when
        self._event = event
        self._objects = hooks_for(release.objects, event)
        self._mark = f"{release.set.name}/{attempt.id}/{when}"

    @property
    def are_due(self) -> bool:
        return bool(self._objects) and self._when not in self._record.progress

    def run(self) -> None:
        """End the task if one fails."""
        # One by one, since a hook may make the CRD of the next, and two may have one name.
        ran: list[tuple[ChartObject, Ref]] = []
        for obj in self._objects:
            (target,) = self._release.targets([obj])
            try:
                self._run_one(target)
            except Overtaken:
                raise
            except Failure:
                self._clean_up([(obj, target.ref)], "hook-failed")
                self._clean_up(ran, "hook-succeeded")
                raise
            ran.append((obj, target.ref))
        self._clean_up(ran, "hook-succeeded")

    def _run_one(self, target: Target) -> None:
        context, ref = self._context, target.ref
        live = context.api.fresh(ref)
        self._release.check_is_newest()
        if self._has_succeeded(ref):
            return
        if target.manifest.change:
            run_or_stop(context, target.manifest.change(context, live))
            return
        # A Job that makes a server accept a login says which passwords it has run with.
        inputs = WorkloadInputs(context, is_wanted=False)
        inputs.read_inputs([target], {})
        target = target._replace(checksums=inputs.checksums_for(target, ()))
        creation = _Creation(context, self._set, target, live, self._mark)
        creation.reason = f"it is a {self._event} hook"
        outcome = run_or_stop(context, creation)
        if ref.resource in (JOB, POD):
            ended = self._await(outcome)
            if target.checksums:
                JobRuns(context, replace(self._set, run_jobs_once=True, wait=False, wait_for=()), [target]).record(
                    {ref: ended}
                )
            self._record.note(self._step(ref))

    def _has_succeeded(self, ref: Ref) -> bool:
        """Say so even if it has just now, in another run, which may have deleted it since."""
        self._record.refresh()
        return not {self._when, self._step(ref)}.isdisjoint(self._record.progress)

    def _step(self, ref: Ref) -> str:
        return f"{self._when} {ref}"

    def _await(self, started: Outcome) -> Object | None:
        """Return the Job or the Pod as it has ended."""
        waiter = replace(self._context, report=Report())
        ref = started.ref
        readiness = ReadinessCheck(waiter, (), written=[ref])

        def why_not_over(_ref: Ref, live: Object | None) -> str | None:
            if live is None and ref.resource == POD:
                raise Failure("it was deleted before it had finished")
            problem = readiness.why_not_ready(ref, live)
            is_running = ref.resource == POD and dig(live, "status", "phase") != "Succeeded"
            return problem or ("it is still running" if is_running else None)

        seen = {ref: started.after}
        if not (wait_until(waiter, seen, why_not_over, self._set.timeout) or self._has_succeeded(ref)):
            raise HookFailure(f"the hook {waiter.report.error}. The next run tries it again")
        return readiness.jobs.get(ref) or seen[ref]

    def _clean_up(self, hooks: Sequence[tuple[ChartObject, Ref]], policy: str) -> None:
        """Delete the hooks that have this delete policy.

        The report still lists them as created, which shows that they have run.
        """
        due = [ref for obj, ref in reversed(hooks) if policy in (dig(obj.hook, "delete_policies") or ())]
        for ref in due:
            live = self._context.api.fresh(ref)
            # Another run may be waiting for one that has not ended, and Helm deletes no CRD.
            is_over = ref.resource not in (JOB, POD) or self._context.check_mode or _result_of(ref, live)
            is_ours = annotations_of(live).get(HOOK) == self._mark
            if is_ours and is_over and (error := _delete(self._context, ref, live).error):
                self._context.report.warn(f"the hook {ref} was not deleted: {error}")


def remove_hooks(release: Release, objects: Iterable[ChartObject]) -> None:
    """Delete what the set's hooks have left. The report keeps saying of one that has just run that it was made."""
    context, manifest_set = release.context, release.set
    just_made = {each.ref for each in context.report.outcomes if each.changed}
    hooks = (obj.manifest for obj in objects if obj.events and not obj.is_secret)
    # One by one, since two events may have a hook of one name.
    refs = {
        each.ref for hook in hooks for each in find_targets(context, [hook], must_be_served=False) if each.is_served
    }
    for ref, live in read_all(context, sorted(refs)).items():
        if annotations_of(live).get(HOOK, "").startswith(f"{manifest_set.name}/"):
            outcome = _delete(context, ref, live)
            if outcome.error or ref not in just_made:
                context.report.record([outcome])


class _Creation(Change):
    """Creates a hook's object in the place of an earlier one. One that another run has made for this event stays."""

    def __init__(
        self, context: Context, manifest_set: ManifestSet, target: Target, live: Object | None, mark: str
    ) -> None:
        super().__init__(context, target.ref, live)
        self._set = manifest_set
        self.origin = target.manifest.origin
        self._mark = mark
        body = {
            **target.manifest.body,
            "metadata": {**target.manifest.body["metadata"], **target.ref.blank()["metadata"]},
        }
        annotations = {**annotations_of(body), **context.annotations, HOOK: mark}
        self._body = with_pod_annotations(
            with_metadata(body, {**labels_of(body), **context.labels}, annotations), target.checksums
        )
        self._failed_uid = dig(live, "metadata", "uid") if _result_of(target.ref, live) == "Failed" else None

    def is_needed(self, live: Object | None) -> bool:
        if live is None:
            return True
        mark = annotations_of(live).get(HOOK)
        was_a_member = sets_on(live) == {self._set.name} and is_own(self._set, live)
        if not (mark or hooks_of(live) or was_a_member) or (mark and mark.partition("/")[0] != self._set.name):
            raise Failure("it is there already, and is no hook of this chart; delete it, or give the hook another name")
        if first_objection(self._planned(live)):
            return False
        return mark != self._mark or is_being_deleted(live) or live["metadata"]["uid"] == self._failed_uid

    def carry_out(self, live: Object | None) -> Object:
        if live is not None:
            self.delete_for_recreation(self._planned(live), self._body)
        if live is not None and self.context.check_mode:
            # No dry run works while the old object exists. The server's defaults would come back.
            return merge(self._body, live, MANAGER, keeps_defaults=True)
        return self.create_or_patch(None, self._body)

    def _planned(self, live: Object) -> PlannedWrite:
        return PlannedWrite(Act.RECREATE, self.context, self.ref, live)


def _delete(context: Context, ref: Ref, live: Object | None) -> Outcome:
    """Delete the object that was read, and no later one of its name. One that a guard protects, as a claim, stays."""
    uid = dig(live, "metadata", "uid")
    return Removal(context, ref, live, only_if=lambda found: found["metadata"]["uid"] == uid, is_optional=True).run()


def _result_of(ref: Ref, live: Object | None) -> str | None:
    """Return `Complete` or `Failed` for a Job or a Pod that has ended."""
    if ref.resource == POD:
        return {"Succeeded": "Complete", "Failed": "Failed"}.get(dig(live, "status", "phase"))
    return job_result(ref, live) if live else None
