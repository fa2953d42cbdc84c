"""Applies a release's newest revision between its hooks, and marks it as deployed, or as failed and rolled back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from ..._input import times
from ..._input.failure import Failure
from ..._input.text import listed
from ..._manifests.manifest import Manifest
from ..._manifests.sets import ManifestSet
from ..._manifests.stages import StagedApply
from ..._manifests.sync import SetSync
from ..._manifests.targets import Target
from ..._write.context import Context
from ..._write.report import Outcome, Report
from .crds import without_losses
from .history import Revision
from .hooks import DELETE_STEPS, HookFailure, Hooks, remove_hooks
from .inputs import Inputs, retired_among
from .left_alone import HELM, changed_by_others, ignoring, marked
from .objects import TO_PRUNE, after_pruning, check_are_ours, members_of, secrets_of, with_objects
from .random_values import RandomValues, values_in
from .record import APPLIED, Attempt, Overtaken, content_for
from .release import Release, list_as_kept
from .removal import remove_what_helm_made

# Waits for a set that was applied, and prunes it. It calls the last argument before it deletes anything.
WaitAndPrune = Callable[[Context, ManifestSet, SetSync, Callable[[], None]], None]

_LONGEST_DESCRIPTION = 200
_ROLLED_BACK = "the release is rolled back"
# A step of the progress: a post hook has failed and its changes are on record, so the members may be applied again.
_HOOK_HAS_FAILED = "changes noted"


def deploy(release: Release, inputs: Inputs, others: Sequence[Manifest], wait_and_prune: WaitAndPrune) -> None:
    context, chart = release.context, inputs.chart
    if not (attempt := release.attempt) or not release.is_ours:
        raise Overtaken
    was_finished = release.is_finished
    deployment = _Deployment(release, attempt, others, wait_and_prune, runs_hooks=chart.hooks)
    has_succeeded = deployment.run()
    if attempt.event == "rollback":
        _report_rollback(context, release, has_succeeded=has_succeeded)
    elif has_succeeded:
        release.record.note_logins(inputs.logins)
    elif chart.on_failure == "rollback" and not (was_finished or context.check_mode):
        # Each step stops at an error in its report, so the rollback has one of its own.
        report = Report()
        report.mask = context.report.mask
        try:
            _roll_back(
                Release(replace(context, report=report), release.set, release.record.ref),
                attempt,
                inputs,
                others,
                wait_and_prune,
            )
        finally:
            for outcome in report.outcomes:
                outcome.reason = _ROLLED_BACK
            # The upgrade and the rollback add up to no change in a workload, but its pods have been replaced.
            for each in report.result(with_diff=False).get("effects", ()):
                if each["effect"] == "roll":
                    context.report.note_effect("roll", each["object"], _ROLLED_BACK)
            context.report.absorb(report, "")
    context.report.values["revision"] = release.history.last_number or None


class _Deployment:
    def __init__(
        self,
        release: Release,
        attempt: Attempt,
        others: Sequence[Manifest],
        wait_and_prune: WaitAndPrune,
        *,
        runs_hooks: bool,
    ) -> None:
        self._context = release.context
        self._release = release
        self._record = release.record
        self._attempt = attempt
        self._others = others
        self._wait_and_prune = wait_and_prune
        self._runs_hooks = runs_hooks and not release.is_finished
        self._is_revision = not release.record.legacy_render

    def run(self) -> bool:
        """Return whether it has succeeded. Raise Overtaken if another run has taken its place."""
        context, release = self._context, self._release
        try:
            self._deploy()
        except Overtaken:
            self._undo_late_writes()
            raise
        except Failure as failure:
            context.report.fail(failure)
        if context.report.error and self._is_revision and not (release.is_finished or context.check_mode):
            cause = context.report.error.splitlines()[0][:_LONGEST_DESCRIPTION]
            # The error that matters is in the report, and a revision that stays pending is taken up again.
            with suppress(Failure):
                release.history.set_status(
                    self._attempt.revision, "failed", f"{self._attempt.event.title()} failed: {cause}"
                )
        return not context.report.error

    def _deploy(self) -> None:
        context, release, attempt = self._context, self._release, self._attempt
        is_new = self._is_revision and not release.is_finished
        if self._is_revision:
            release.history.tidy()
        self._record.forget_steps(DELETE_STEPS[0])
        before, after = (Hooks(release, attempt, when, f"{when}-{attempt.event}") for when in ("pre", "post"))
        if self._runs_hooks and before.are_due:
            before.run()
            self._record.note("pre")
        members = {obj.object_key for obj in members_of(release.objects)}
        remove_hooks(release, (obj for obj in attempt.former if obj.object_key in members))
        sync = self._apply_and_run_post_hooks(after) if self._runs_hooks and after.are_due else None
        sync = self._apply(sync.outcomes if sync else ())
        if is_new and not context.report.error:
            self._record.note(APPLIED)
        elif any(outcome.changed for outcome in sync.outcomes):
            release.check_is_newest()
        list_as_kept(context, sorted(set(self._record.secrets) - set(secrets_of(release.objects))))
        self._wait_and_prune(context, release.set, sync, release.check_is_newest)
        if is_new and not context.report.error:
            self._mark_deployed()
        if not context.report.error and (former := release.former):
            former.delete()

    def _apply_and_run_post_hooks(self, hooks: Hooks) -> SetSync | None:
        """Apply the members and run the post hooks. A second apply would undo what a hook has changed."""
        sync = None
        self._record.refresh()
        if APPLIED not in self._record.progress or _HOOK_HAS_FAILED in self._record.progress:
            # A hook may make what the pods need.
            sync = self._apply((), expects_inputs=True)
            self._context.report.stop_if_failed()
            self._record.note(APPLIED)
            self._record.forget_steps(_HOOK_HAS_FAILED)
        try:
            hooks.run()
        except HookFailure:
            self._note_changes(_HOOK_HAS_FAILED)
            raise
        self._note_changes("post")
        return sync

    def _note_changes(self, step: str) -> None:
        # Check mode has run no hook, and its predictions do not say who owns which field.
        release = self._release
        targets = [] if self._context.check_mode else release.targets(members_of(release.objects))
        self._record.note(step, changed_by_others(self._context, release.set, targets))

    def _apply(self, earlier: Sequence[Outcome], *, expects_inputs: bool = False) -> SetSync:
        context, release = self._context, self._release
        manifest_set, targets = _set_and_targets(release, self._attempt, self._others)
        own = targets[len(self._others) :]
        context.api.read_ahead(check_are_ours(context, manifest_set, release.names, own))
        if not release.is_finished:
            release.check_is_newest()
        sync = SetSync(context, manifest_set, targets, earlier)
        sync.apply(expects_inputs=expects_inputs)
        return sync

    def _mark_deployed(self) -> None:
        release, attempt = self._release, self._attempt
        release.check_is_newest()
        if release.set.applyset_id and attempt.succeeds_helm:
            remove_what_helm_made(release, [obj for obj in release.objects if obj.origin == TO_PRUNE])
        if len(objects := after_pruning(release.objects)) < len(release.objects):
            release.history.rewrite(attempt.revision, lambda content: with_objects(content, objects))
        release.history.conclude("" if attempt.event == "rollback" else f"{attempt.event.title()} complete")

    def _undo_late_writes(self) -> None:
        """Give what this run has written the content of the newer revision, unless that is still to be applied."""
        context = self._context
        written = {each.ref for each in context.report.outcomes if each.changed}
        newer = Release(context, self._release.set, self._record.ref, self._release.name)
        if written and newer.attempt and newer.is_ours and newer.is_applied:
            manifest_set, targets = _set_and_targets(newer, newer.attempt, ())
            StagedApply(context, replace(manifest_set, recreate=False, run_jobs_once=False)).apply(
                [each for each in targets if each.ref in written]
            )


def _set_and_targets(
    release: Release, attempt: Attempt, others: Sequence[Manifest]
) -> tuple[ManifestSet, list[Target]]:
    """Return the set as this attempt applies it, and its targets, which begin with the `others`."""
    left_alone = release.record.left_alone
    legacy = release.record.legacy_render
    is_applied = release.is_applied
    manifest_set = replace(
        ignoring(release.set, left_alone),
        take_over_from=[*release.set.take_over_from, *([HELM] if attempt.succeeds_helm else ())],
    )
    targets = release.targets([*(legacy.crds if legacy else ()), *members_of(release.objects)], others, manifest_set)
    return manifest_set, [marked(each, left_alone, is_applied=is_applied) for each in targets]


def _roll_back(
    release: Release, failed: Attempt, inputs: Inputs, others: Sequence[Manifest], wait_and_prune: WaitAndPrune
) -> None:
    """Return to the last deployed revision, as `helm rollback` does. After a failed install there is none."""
    context, record, target = release.context, release.record, release.history.deployed
    if not (target and release.is_ours and release.attempt == failed) or release.is_finished:
        return
    if retired := retired_among(context, failed.credentials_before):
        raise Failure(
            f"the release was not rolled back, because revision {target.number} has a password that {listed(retired)} "
            "has since retired; correct the upgrade, and run again"
        )
    objects = without_losses(context, after_pruning(target.objects))
    info = {
        "last_deployed": times.to_text(times.now()),
        "status": "pending-rollback",
        "description": f"Rollback to {target.number}",
    }
    content = {**target.content, "version": failed.revision + 1, "info": {**target.content["info"], **info}}
    revision = Revision(with_objects(content, objects))
    attempt = release.next_attempt(revision, objects, "rollback")._replace(
        # They stand for the variables, which are still those of the upgrade.
        chart_digest=failed.chart_digest,
        manifest_digest=failed.manifest_digest,
        objects=failed.objects,
        credentials=failed.credentials_before,
        former=[*failed.former, *(obj.without_content() for obj in release.objects if obj.hook)],
    )
    newest, earlier = record.random_values
    random_values = RandomValues(
        {**newest, **earlier, **values_in(objects, [*newest, *earlier])}, newest if release.is_applied else earlier
    )
    revision.for_record = content_for(attempt, random_values, record.secrets, inputs.logins)
    if not release.store(revision, release.history.source_of(target)):
        raise Overtaken
    deploy(release, inputs, others, wait_and_prune)


def _report_rollback(context: Context, release: Release, *, has_succeeded: bool) -> None:
    if has_succeeded and release.newest:
        done = release.newest.content["info"]["description"].replace("Rollback to", "rolled back to revision")
        context.report.fail(f"the upgrade has failed, and the release was {done}. The next run tries the upgrade again")
    else:
        context.report.fail(
            f"the upgrade has failed, and so has the rollback. `helm history {release.name}` shows both. Correct the "
            "cause and run again, or return to an earlier revision with `helm rollback`, perhaps with --no-hooks"
        )
