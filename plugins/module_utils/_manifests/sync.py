"""Applies or removes a whole set of manifests: in stages, in parallel, and going on past errors."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby

from .._failure import Failure
from .._input import names
from .._objects.metadata import dig
from .._objects.resources import CONFIG_MAP, CRD, NAMESPACE, SECRET, Object, Ref
from .._task.context import Task
from .._task.report import Outcome
from .._wait.wait import wait_until_ready
from .._write.change import run_all
from .._write.guards import Act
from .._write.namespace import ensure_namespace
from .._write.read import Reading, read_all, read_each
from .apply.apply import Apply
from .checksums import Checksums
from .job_runs import JobRuns
from .manifest_set import ManifestSet
from .ownership import co_owners
from .pod_inputs import needs_of
from .remove.departure import Departure
from .remove.prune import ApplySetParent, applyset_id, parent_of
from .remove.remove import Leaver, remove_objects
from .stages import WEBHOOK_KINDS, stage_of
from .targets import Target
from .trust import Trust
from .webhooks import wait_for_servers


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
        return _Stages(task, manifest_set, runs).apply(targets)

    # The parent lives in the task's namespace, which may be one of the members.
    applyset = ApplySetParent(task, manifest_set)
    early = [] if applyset.exists else home
    outcomes = _Stages(task, manifest_set, runs).apply(early)
    applyset.widen(members)
    outcomes += _Stages(task, manifest_set, runs).apply([target for target in targets if target not in early])
    if not task.report.error:
        pruned = _prune(task, manifest_set, applyset, targets)
        # An optional input has gone, and so has to go from the checksums.
        readers = [
            each for each in targets if pruned and manifest_set.restart_on_change and each.inputs.keys() & pruned
        ]
        later = {each.ref: each for each in _Stages(task, manifest_set, runs).apply(readers)}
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
    deleted = [each for each in outcomes if each.action == "deleted"]
    if task.check_mode:
        task.foresee(deleted)
    return {each.ref for each in deleted}


def _refuse_to_delete_inputs(
    task: Task, manifest_set: ManifestSet, targets: Sequence[Target], leavers: Collection[Ref]
) -> None:
    """End the task if pods, of this set or of another item, could not start without something that would be pruned."""
    if not leavers:
        return
    users = {ref: str(each.ref) for each in targets for ref in needs_of(each.manifest.body, each.ref.namespace)}
    needed = {ref: user for ref in leavers if (user := users.get(ref) or manifest_set.site.item_that_needs(ref))}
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
        if has_a_successor and ref in manifest_set.site.declared:
            continue
        if item := manifest_set.site.item_that_may_declare(ref):
            task.report.warn(f"{ref} was not pruned, because it cannot be told yet whether {item} declares it")
        else:
            unclaimed.append(ref)
    return unclaimed


class _Stages:
    def __init__(self, task: Task, manifest_set: ManifestSet, runs: JobRuns) -> None:
        self._task = task
        self._set = manifest_set
        self._runs = runs
        self._checksums = Checksums(task, manifest_set)
        self._trust = Trust(task)
        self._outcomes: dict[Ref, Outcome] = {}
        self._changed_crds: set[str] = set()

    def apply(self, targets: Sequence[Target]) -> list[Outcome]:
        served = (target.ref for target in targets if target.is_served)
        readings = read_each(self._task.api, served, self._set.label)
        try:
            for _, stage in groupby(sorted(targets, key=_stage), key=_stage):
                self._apply_stage([(target, readings.get(target.ref)) for target in stage])
        finally:
            ordered = [self._outcomes[target.ref] for target in targets if target.ref in self._outcomes]
            self._task.report.record(ordered)
        return ordered

    def _apply_stage(self, stage: list[tuple[Target, Reading]]) -> None:
        self._checksums.read_inputs((target for target, _ in stage), self._outcomes)
        changes = []
        for target, live in stage:
            try:
                changes += self._change_for(target, live)
            except Failure as failure:
                self._outcomes[target.ref] = Outcome(target.ref, "failed", error=failure, origin=target.manifest.origin)
        outcomes = run_all(changes)
        for change, outcome in zip(changes, outcomes):
            self._outcomes[outcome.ref] = outcome
            change.warn_of_leftovers(outcome)

        written = [outcome for outcome in outcomes if outcome.changed and not outcome.error]
        if self._task.check_mode:
            self._task.session.planned.update(str(each.ref) for each in written if each.action == "created")
            self._task.foresee(each for each in written if each.ref.resource in (SECRET, CONFIG_MAP))
        crds = [outcome for outcome in written if outcome.ref.resource == CRD]
        self._changed_crds.update(outcome.ref.name for outcome in crds)
        wait_until_ready(self._task, crds, self._set.timeout, self._set.label)

    def _change_for(self, target: Target, live: Reading) -> list[Apply]:
        """Return the target's change, or none for a Job that has run."""
        task, ref = self._task, target.ref
        if isinstance(live, Failure):
            raise live
        if self._runs.has_run(ref, live):
            self._outcomes[ref] = Outcome(ref, "unchanged")
            return []
        if not target.is_served:
            task.report.warn(f"the cluster does not serve {ref.resource.kind} yet; check mode assumes that it will")
        has_changed_crd = f"{ref.resource.plural}.{ref.resource.group}" in self._changed_crds
        filled = target.manifest.fill(self._trust) if target.manifest.fill else {}
        target = target._replace(checksums=self._checksums.for_pods_of(target, live), filled=filled)
        # The server would refuse check mode's placeholder in the place of a CRD's real bundle.
        is_made_up = bool(filled and live and self._trust.has_assumed)
        can_dry_run = target.is_served and not (has_changed_crd or is_made_up)
        change = Apply(task, self._set, target, live, can_dry_run=can_dry_run)
        if ref.resource.kind in WEBHOOK_KINDS and not change.is_settled():
            wait_for_servers(task, target.manifest.body, self._outcomes, self._set.timeout)
        return [change]


def _stage(target: Target) -> int:
    return stage_of(target.ref)
