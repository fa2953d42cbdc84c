"""Applies and prunes, or removes, a whole set of manifests."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from .._failure import Failure
from .._input import names
from .._input.wording import listed
from .._objects.metadata import annotations_of, dig
from .._objects.resources import NAMESPACE, SECRET, Object, Ref
from .._rollout.pod_inputs import needs_of
from .._task.context import Task
from .._task.report import Outcome
from .._write.guards import Act
from .._write.namespace import ensure_namespace
from .._write.read import read_all, read_each
from .application import Application
from .job_runs import JobRuns
from .manifest_set import ManifestSet
from .ownership import co_owners
from .remove.departure import Departure
from .remove.in_use import pods_that_need
from .remove.prune import ApplySetParent, applyset_id, parent_of
from .remove.remove import Leaver, remove_objects
from .targets import Target


def named_set(task: Task, name: str, *, prune: bool = False) -> ManifestSet:
    names.LABEL_VALUE.check(name or None, "the set's name")
    return ManifestSet(name, applyset_id(parent_of(name, task.namespace)) if prune else None)


def apply_manifests(task: Task, manifest_set: ManifestSet, targets: Sequence[Target]) -> list[Outcome]:
    """Converge the targets, and prune at once if nothing has failed. Errors are reported, not raised."""
    sync = SetSync(task, manifest_set, targets)
    sync.apply()
    sync.prune()
    return sync.outcomes


class SetSync:
    """Applies a set, and prunes it. These are two steps, so that a caller can wait for the new pods in between."""

    def __init__(
        self,
        task: Task,
        manifest_set: ManifestSet,
        targets: Sequence[Target],
        earlier: Sequence[Outcome] = (),
    ) -> None:
        """`earlier` is what this run has done to the targets before."""
        self._task = task
        self._set = manifest_set
        self.targets = targets
        self.runs = JobRuns(task, manifest_set, targets)
        self._outcomes = {each.ref: each for each in earlier}
        self._applyset: ApplySetParent | None = None
        # The objects that the set has dropped, and those of them that no other item takes over.
        self._strays: dict[Ref, Object] = {}
        self._to_prune: list[Ref] = []

    @property
    def outcomes(self) -> list[Outcome]:
        """What has become of each target so far."""
        return list(self._outcomes.values())

    @property
    def has_something_to_prune(self) -> bool:
        return bool(self._to_prune) and not self._task.report.error

    def apply(self, *, expects_inputs: bool = False) -> None:
        """Converge the targets, and find what to prune. What a newer run adds later is then not taken for that."""
        task, targets = self._task, self.targets
        home = [target for target in targets if target.ref == NAMESPACE.named(task.namespace)]
        if not (home or self._set.patch) and (targets or not task.report.error):
            ensure_namespace(task)
        early: list[Target] = []
        if self._set.applyset_id:
            self._applyset = self._applyset or ApplySetParent(task, self._set)
            # The parent lives in the task's namespace, which may be one of the members.
            early = [] if self._applyset.exists else home
            self._apply(early)
            self._applyset.widen(self._members)
        self._apply([target for target in targets if target not in early], expects_inputs=expects_inputs)
        if self._applyset and not task.report.error:
            self._strays = self._applyset.strays(self._members)
            self._to_prune = _unclaimed(task, self._set, self._strays)
            _refuse_to_delete_inputs(task, self._set, targets, self._to_prune)
            if not self._to_prune:
                self._narrow(left=())

    def prune(self) -> list[Outcome]:
        """Prune if nothing has failed. Return the workloads that then roll, because an optional input has gone."""
        task = self._task
        if not self.has_something_to_prune:
            return []
        in_use = pods_that_need(task, self._to_prune, self.outcomes)
        for ref, pod in in_use.items():
            task.report.warn(f"{ref} was not pruned, because {pod} still needs it; a later run prunes it")
        leavers = {ref: Leaver(Act.PRUNE) for ref in self._to_prune if ref not in in_use}
        outcomes = remove_objects(task, self._set, leavers)
        self._narrow(left={each.ref for each in outcomes if _has_left(each)})
        deleted = {each.ref for each in outcomes if each.action == "deleted"}
        return self._apply(
            [each for each in self.targets if self._set.restart_on_change and each.inputs.keys() & deleted]
        )

    def awaiting_pruning(self) -> list[Ref]:
        """Return the objects that `prune` would change."""
        found = read_each(self._task.api, self._to_prune, self._set.label)
        return [
            ref
            for ref, live in found.items()
            if isinstance(live, Failure)
            or not Departure(self._task, self._set, ref, live, None, Act.PRUNE).is_settled()
        ]

    def check_not_overtaken(self) -> None:
        """Raise Failure if another run has applied other manifests since `apply`. Those may need what is to go."""
        key, applied = self._set.hash_annotation, self._outcomes if self._to_prune else {}
        self._task.api.forget(applied)
        found = read_all(self._task, list(applied), self._set.label)
        if changed := [
            ref
            for ref, live in found.items()
            if live and annotations_of(live).get(key) != annotations_of(applied[ref].after).get(key)
        ]:
            raise Failure(f"another run has changed {listed(changed)} meanwhile, so this one has pruned nothing")

    @property
    def _members(self) -> list[Ref]:
        return [target.ref for target in self.targets]

    def _apply(self, targets: Sequence[Target], *, expects_inputs: bool = False) -> list[Outcome]:
        outcomes = Application(self._task, replace(self._set, expects_inputs=expects_inputs), self.runs).apply(targets)
        for each in outcomes:
            self._outcomes[each.ref] = (
                self._outcomes[each.ref].followed_by(each) if each.ref in self._outcomes else each
            )
        return outcomes

    def _narrow(self, left: Collection[Ref]) -> None:
        # A kind that stays listed costs only a request, so narrowing alone is no reason to write.
        if self._applyset and not self._task.report.error and (left or self._applyset.has_changed):
            self._applyset.narrow([*self._members, *(self._strays.keys() - left)])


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
