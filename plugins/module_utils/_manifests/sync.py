"""Applies and prunes, or removes, a whole set of manifests."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from .._input import names
from .._objects.metadata import dig
from .._objects.resources import NAMESPACE, SECRET, Object, Ref
from .._rollout.pod_inputs import needs_of
from .._task.context import Task
from .._task.report import Outcome
from .._write.guards import Act
from .._write.namespace import ensure_namespace
from .._write.read import read_all
from .application import Application
from .job_runs import JobRuns
from .manifest_set import ManifestSet
from .ownership import co_owners
from .remove.departure import Departure
from .remove.prune import ApplySetParent, applyset_id, parent_of
from .remove.remove import Leaver, remove_objects
from .targets import Target


def named_set(task: Task, name: str, *, prune: bool = False) -> ManifestSet:
    names.LABEL_VALUE.check(name or None, "the set's name")
    return ManifestSet(name, applyset_id(parent_of(name, task.namespace)) if prune else None)


def apply_manifests(
    task: Task, manifest_set: ManifestSet, targets: Sequence[Target], runs: JobRuns | None = None
) -> list[Outcome]:
    """Converge the targets, and prune if nothing has failed. Errors are reported, not raised."""
    runs = runs or JobRuns(task, manifest_set, ())
    members = [target.ref for target in targets]
    home = [target for target in targets if target.ref == NAMESPACE.named(task.namespace)]
    if not (home or manifest_set.patch) and (targets or not task.report.error):
        ensure_namespace(task)
    if not manifest_set.applyset_id:
        return Application(task, manifest_set, runs).apply(targets)

    # The parent lives in the task's namespace, which may be one of the members.
    applyset = ApplySetParent(task, manifest_set)
    early = [] if applyset.exists else home
    outcomes = Application(task, manifest_set, runs).apply(early)
    applyset.widen(members)
    outcomes += Application(task, manifest_set, runs).apply([target for target in targets if target not in early])
    if not task.report.error:
        pruned = _prune(task, manifest_set, applyset, targets)
        # An optional input has gone, and so has to go from the checksums.
        readers = [
            each for each in targets if pruned and manifest_set.restart_on_change and each.inputs.keys() & pruned
        ]
        later = {each.ref: each for each in Application(task, manifest_set, runs).apply(readers)}
        outcomes = [each.followed_by(later[each.ref]) if each.ref in later else each for each in outcomes]
    return outcomes


def remove_manifests(task: Task, manifest_set: ManifestSet, targets: Sequence[Target], act: Act) -> None:
    """Remove the targets, and with an ApplySet withdraw from its other members. Errors are reported, not raised."""
    leavers = {target.ref: Leaver(act, target.manifest) for target in targets if target.is_served}
    task.report.record(Outcome(target.ref, "unchanged") for target in targets if not target.is_served)
    applyset = ApplySetParent(task, manifest_set) if manifest_set.applyset_id else None
    if applyset and not task.report.error:
        strays = _unclaimed(task, manifest_set, applyset.strays(leavers))
        leavers.update(dict.fromkeys(strays, Leaver(Act.PRUNE)))
    remove_objects(task, manifest_set, leavers)
    if not task.report.error:
        JobRuns(task, manifest_set, targets, is_leaving=True).forget()
    if applyset and not task.report.error:
        applyset.delete()


def _prune(task: Task, manifest_set: ManifestSet, applyset: ApplySetParent, targets: Sequence[Target]) -> set[Ref]:
    """Return what was deleted."""
    members = [target.ref for target in targets]
    strays = applyset.strays(members)
    leavers = dict.fromkeys(_unclaimed(task, manifest_set, strays), Leaver(Act.PRUNE))
    _refuse_to_delete_inputs(task, manifest_set, targets, leavers)
    outcomes = remove_objects(task, manifest_set, leavers)
    left = {each.ref for each in outcomes if _has_left(each)}
    # A kind that stays listed costs only a request, so narrowing alone is no reason to write.
    if not task.report.error and (left or applyset.has_changed):
        applyset.narrow([*members, *(strays.keys() - left)])
    return {each.ref for each in outcomes if each.action == "deleted"}


def _refuse_to_delete_inputs(
    task: Task, manifest_set: ManifestSet, targets: Sequence[Target], leavers: Collection[Ref]
) -> None:
    """End the task if pods, of this set or of another item, could not start without something that would be pruned."""
    if not leavers:
        return
    users = {ref: str(each.ref) for each in targets for ref in needs_of(each.manifest.body, each.ref.namespace)}
    needed = {ref: user for ref in leavers if (user := users.get(ref) or task.neighbours.item_that_needs(ref))}
    for ref, live in read_all(task, list(needed)).items():
        if Departure(task, manifest_set, ref, live, None, Act.PRUNE).will_delete:
            advice = "declare it again, or drop that reference"
            task.report.fail_object(ref, f"the pods of {needed[ref]} still need it, so nothing was pruned; {advice}")
    task.report.stop_if_failed()


def _has_left(outcome: Outcome) -> bool:
    """One that a finalizer may hold stays listed, so that a later removal can wait for it."""
    return outcome.changed and not (outcome.after is None and dig(outcome.before, "metadata", "finalizers"))


def _unclaimed(task: Task, manifest_set: ManifestSet, strays: dict[Ref, Object]) -> list[Ref]:
    """Return the strays that no other item of the site is to take over."""
    unclaimed = []
    for ref, live in strays.items():
        # A set that has the object already takes nothing over. But a Secret must not be without its keys meanwhile.
        has_a_successor = ref.resource == SECRET or not co_owners(manifest_set, live)
        if has_a_successor and ref in task.neighbours.declared:
            continue
        if item := task.neighbours.item_that_may_declare(ref):
            task.report.warn(f"{ref} was not pruned, because it cannot be told yet whether {item} declares it")
        else:
            unclaimed.append(ref)
    return unclaimed
