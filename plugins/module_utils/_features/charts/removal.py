"""Removes a release between its delete hooks. Its Secrets stay, unless the user asks for them to go."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ..._input.text import listed
from ..._manifests.manifest import Manifest
from ..._manifests.targets import Target, find_targets
from ..._objects.fieldsets import sets_on
from ..._write.change import Removal, run_all
from ..._write.guards import Act
from ..._write.read import read_all
from ..._write.report import Outcome
from ..._write.wait import wait_until_gone
from .hooks import DELETE_STEPS, Hooks, remove_hooks
from .objects import ChartObject, hooks_for, members_of, owner_of, release_of
from .record import content_for
from .release import Release, discard_all, list_as_kept


def remove_release(
    release: Release,
    others: Sequence[Manifest],
    remove_set: Callable[[list[Target]], None],
    *,
    with_secrets: bool,
    runs_hooks: bool,
) -> None:
    """Remove the release between its delete hooks.

    Its Secrets and random values stay, unless `with_secrets` is set. `remove_set` removes these targets, and all else
    that the set has applied.
    """
    context, record, history = release.context, release.record, release.history
    newest, legacy = history.newest, record.legacy_render
    is_ours = release.was_ever_ours
    if newest and not is_ours:
        context.report.record([Outcome(history.ref_of(newest.number), "kept")])
    objects = [*release.objects, *(legacy.crds if legacy else ())] if is_ours else []
    has_helms_revision = bool(release.newest and is_ours and not release.is_ours)
    if has_helms_revision:
        _note_helms_revision(release)
    run_hooks = _hook_runner(release, objects if runs_hooks else ())

    run_hooks("pre-delete")
    if release.newest and is_ours:
        history.set_status(release.newest.number, "uninstalling", "Deletion in progress (or silently failed)")
    members = [obj for obj in members_of(objects) if not obj.is_secret]
    former = record.attempt.former if record.attempt else ()
    remove_set(find_targets(context, [*others, *(obj.manifest for obj in members)], must_be_served=False))
    context.report.stop_if_failed()
    if has_helms_revision or (record.attempt and record.attempt.succeeds_helm):
        remove_what_helm_made(release, [obj for obj in objects if not obj.hook])
    if runs_hooks and hooks_for(objects, "post-delete"):
        wait_until_gone(context, context.removals.terminating, release.set.timeout)
        context.report.stop_if_failed()
        run_hooks("post-delete")
    remove_hooks(release, [*objects, *former])
    context.report.stop_if_failed()
    if is_ours:
        history.delete()
    names = release.names
    if former_release := release.former:
        former_release.delete()
    _remove_secrets(release, names, with_secrets=with_secrets)


def remove_what_helm_made(release: Release, objects: Iterable[ChartObject]) -> None:
    """Delete those that have the release's marks and none of a set's, so that no prune finds them."""
    context = release.context
    own = f"{release.context.namespace}/{release.name}"
    targets = find_targets(context, [obj.manifest for obj in objects if not obj.is_secret], must_be_served=False)
    found = read_all(context, [target.ref for target in targets if target.is_served])
    helms = [
        Removal(context, ref, live, Act.PRUNE, is_optional=True)
        for ref, live in found.items()
        if release_of(live) == own and not sets_on(live)
    ]
    context.report.record_or_stop(
        each if each.changed or each.error else replace(each, action="kept") for each in run_all(helms)
    )


def warn_of_leftovers(release: Release) -> None:
    """Warn that a set which no longer has a chart leaves that chart's Secrets and records in place."""
    if release.record.live:
        release.context.report.warn(
            f"the set no longer has a chart, so {listed([release.record.ref, *release.record.secrets])}, Helm's "
            "records and what its hooks made are left as they are; they may hold the only copy of a password"
        )


def _note_helms_revision(release: Release) -> None:
    """Put its values on record. The delete hooks also need an attempt, for their progress."""
    if (newest := release.newest) and not release.attempt:
        release.record.begin(
            content_for(
                release.next_attempt(newest, newest.objects, "upgrade"),
                release.record.random_values,
                release.record.secrets,
                {},
            )
        )
    release.note_helms_values(release.objects)


def _hook_runner(release: Release, objects: Sequence[ChartObject]) -> Callable[[str], None]:
    context, attempt = release.context, release.attempt
    names = {
        f"{obj.body['kind']} {obj.body['metadata']['name']}"
        for step in DELETE_STEPS
        for obj in hooks_for(objects, step)
    }
    if names and context.check_mode:
        context.report.warn(
            f"the release {release.name} has the delete hooks {listed(sorted(names), 20)}, which may delete anything; "
            "operatorless_teardown_hooks: false, or the module's delete_hooks, skips them"
        )

    def run(event: str) -> None:
        if attempt and objects and (hooks := Hooks(release, attempt, event, event)).are_due:
            hooks.run()
            release.record.note(event)

    return run


def _remove_secrets(release: Release, names: Sequence[str], *, with_secrets: bool) -> None:
    context, record = release.context, release.record
    found = read_all(context, record.secrets).items()
    secrets = [ref for ref, live in found if live and not owner_of(context, release.set, names, ref, live)]
    (discard_all if with_secrets else list_as_kept)(context, secrets)
    context.report.stop_if_failed()
    kept = [outcome.ref for outcome in context.report.outcomes if outcome.ref in secrets and outcome.action == "kept"]
    if kept or (any(record.random_values) and not with_secrets):
        record.drop_attempt(kept)
        why = "it may have copies of the chart's passwords, for the next install"
        context.report.record([Outcome(record.ref, "kept", after=record.live, why_kept=why)])
    else:
        discard_all(context, [record.ref])
