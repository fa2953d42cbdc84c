"""Removes a release, between its delete hooks. Its Secrets and random values stay unless the user says so."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ...._input.wording import listed
from ...._manifests.manifest import Manifest
from ...._manifests.targets import Target, find_targets
from ...._objects.managers import sets_on
from ...._task.report import Outcome
from ...._wait.wait import wait_until_gone
from ...._write.change import Removal, run_all
from ...._write.guards import Act
from ...._write.read import read_all
from .chart_secrets import discard_all, list_as_kept
from .hooks import Hooks, remove_hooks
from .ownership import owner_of, release_of
from .parts import Part, hooks_for, members_of
from .record import content_for
from .release import Release

DELETE_STEPS = ("pre-delete", "post-delete")


def remove_release(
    release: Release,
    others: Sequence[Manifest],
    remove_set: Callable[[list[Target]], None],
    *,
    with_secrets: bool,
    runs_hooks: bool,
) -> None:
    """`remove_set` removes these targets, and all else that the set has applied."""
    task, record, history = release.task, release.record, release.history
    newest, stored = history.newest, record.stored_render
    is_ours = release.was_ever_ours
    if newest and not is_ours:
        task.report.record([Outcome(history.ref_of(newest.number), "kept")])
    parts = [*release.parts, *(stored.crds if stored else ())] if is_ours else []
    has_helms_revision = bool(release.newest and is_ours and not release.is_ours)
    if has_helms_revision:
        _note_helms_revision(release)
    run_hooks = _hook_runner(release, parts if runs_hooks else ())

    run_hooks("pre-delete")
    if release.newest and is_ours:
        history.set_status(release.newest.number, "uninstalling", "Deletion in progress (or silently failed)")
    members = [part for part in members_of(parts) if not part.is_secret]
    former = record.attempt.former if record.attempt else ()
    remove_set(find_targets(task, [*others, *(part.manifest for part in members)], must_be_served=False))
    task.report.stop_if_failed()
    if has_helms_revision or (record.attempt and record.attempt.succeeds_helm):
        remove_what_helm_made(release, [part for part in parts if not part.hook])
    if runs_hooks and hooks_for(parts, "post-delete"):
        wait_until_gone(task, task.removals.terminating, release.set.timeout)
        task.report.stop_if_failed()
        run_hooks("post-delete")
    remove_hooks(release, [*parts, *former])
    task.report.stop_if_failed()
    if is_ours:
        history.delete()
    names = release.names
    if former_release := release.former:
        former_release.delete()
    _remove_secrets(release, names, with_secrets=with_secrets)


def remove_what_helm_made(release: Release, parts: Iterable[Part]) -> None:
    """Delete those that have the release's marks and none of a set's, so that no prune finds them."""
    task, own = release.task, f"{release.task.namespace}/{release.name}"
    targets = find_targets(task, [part.manifest for part in parts if not part.is_secret], must_be_served=False)
    found = read_all(task, [target.ref for target in targets if target.is_served])
    helms = [
        Removal(task, ref, live, Act.PRUNE, is_optional=True)
        for ref, live in found.items()
        if release_of(live) == own and not sets_on(live)
    ]
    task.report.record_or_stop(
        each if each.changed or each.error else replace(each, action="kept") for each in run_all(helms)
    )


def warn_of_leftovers(release: Release) -> None:
    """For a set that has had a chart."""
    if release.record.live:
        release.task.report.warn(
            f"the set no longer has a chart, so {listed([release.record.ref, *release.record.secrets])}, Helm's "
            "records and what its hooks made are left as they are; they may hold the only copy of a password"
        )


def _note_helms_revision(release: Release) -> None:
    """Put its values on record. The delete hooks also need an attempt, for their progress."""
    if (newest := release.newest) and not release.attempt:
        release.record.begin(
            content_for(
                release.next_attempt(newest, newest.parts, "upgrade"), release.record.draws, release.record.secrets, {}
            )
        )
    release.note_helms_values(release.parts)


def _hook_runner(release: Release, parts: Sequence[Part]) -> Callable[[str], None]:
    task, attempt = release.task, release.attempt
    names = {
        f"{part.body['kind']} {part.body['metadata']['name']}"
        for step in DELETE_STEPS
        for part in hooks_for(parts, step)
    }
    if names and task.check_mode:
        task.report.warn(
            f"the release {release.name} has the delete hooks {listed(sorted(names), 20)}, which may delete anything; "
            "operatorless_teardown_hooks: false, or the module's delete_hooks, skips them"
        )

    def run(event: str) -> None:
        if attempt and parts and (hooks := Hooks(release, attempt, event, event)).are_due:
            hooks.run()
            release.record.note(event)

    return run


def _remove_secrets(release: Release, names: Sequence[str], *, with_secrets: bool) -> None:
    task, record = release.task, release.record
    found = read_all(task, record.secrets).items()
    secrets = [ref for ref, live in found if live and not owner_of(task, release.set, names, ref, live)]
    (discard_all if with_secrets else list_as_kept)(task, secrets)
    task.report.stop_if_failed()
    kept = [outcome.ref for outcome in task.report.outcomes if outcome.ref in secrets and outcome.action == "kept"]
    if kept or (any(record.draws) and not with_secrets):
        record.drop_attempt(kept)
    else:
        discard_all(task, [record.ref])
