"""Applies or removes a whole set of manifests: in stages, in parallel, and going on past errors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from .._failure import Failure
from .._input import names
from .._objects.resources import CRD, NAMESPACE, Ref
from .._task.context import Cluster
from .._task.report import Outcome
from .._wait.wait import wait_until_ready
from .._write.change import run_all
from .._write.guards import Act
from .._write.namespace import ensure_namespace
from .._write.read import Reading, read_each
from .apply.apply import Apply
from .job_runs import JobRuns
from .manifest_set import AppliedSet
from .remove.prune import ApplySet, applyset_id, parent_of
from .remove.remove import Leaver, remove_objects
from .stages import WEBHOOK_KINDS, stage_of
from .targets import Target
from .webhooks import wait_for_servers


def applied_set(cluster: Cluster, name: str, *, prune: bool = False) -> AppliedSet:
    names.LABEL_VALUE.check(name or None, "the set's name")
    return AppliedSet(name, applyset_id(parent_of(name, cluster.namespace)) if prune else None)


def apply_set(
    cluster: Cluster, group: AppliedSet, targets: Sequence[Target], runs: JobRuns | None = None
) -> list[Outcome]:
    """Converge the targets, and prune if nothing has failed. Errors are reported, not raised."""
    runs = runs or JobRuns(cluster, group, ())
    members = [target.ref for target in targets]
    home = [target for target in targets if target.ref == NAMESPACE.named(cluster.namespace)]
    if not (home or group.patch) and (targets or not cluster.report.error):
        ensure_namespace(cluster)
    if not group.applyset_id:
        return _Stages(cluster, group, runs).apply(targets)

    # The parent lives in the task's namespace, which may be one of the members.
    applyset = ApplySet(cluster, group)
    early = [] if applyset.exists else home
    outcomes = _Stages(cluster, group, runs).apply(early)
    applyset.widen(members)
    outcomes += _Stages(cluster, group, runs).apply([target for target in targets if target not in early])
    if not cluster.report.error:
        _prune(cluster, group, applyset, members)
    return outcomes


def remove_set(cluster: Cluster, group: AppliedSet, targets: Sequence[Target], act: Act) -> None:
    """Remove the targets, and with an ApplySet withdraw from its other members. Errors are reported, not raised."""
    leavers = {target.ref: Leaver(act, target.manifest) for target in targets if target.is_served}
    cluster.report.record(Outcome(target.ref, "unchanged") for target in targets if not target.is_served)
    applyset = ApplySet(cluster, group) if group.applyset_id else None
    if applyset and not cluster.report.error:
        strays = _unclaimed(cluster, group, applyset.strays(leavers))
        leavers.update(dict.fromkeys(strays, Leaver(Act.PRUNE)))
    remove_objects(cluster, group, leavers)
    if not cluster.report.error:
        JobRuns(cluster, group, targets).forget()
    if applyset and not cluster.report.error:
        applyset.delete()


def _prune(cluster: Cluster, group: AppliedSet, applyset: ApplySet, members: list[Ref]) -> None:
    strays = applyset.strays(members)
    pruned = remove_objects(cluster, group, dict.fromkeys(_unclaimed(cluster, group, strays), Leaver(Act.PRUNE)))
    if not (cluster.report.error or (strays and group.site.unknown_items)):
        applyset.narrow([*members, *(outcome.ref for outcome in pruned if outcome.action == "kept")])


def _unclaimed(cluster: Cluster, group: AppliedSet, strays: dict[Ref, bool]) -> list[Ref]:
    """Return the strays that no other item of the site is to take over. One that shares them already has its part."""
    unclaimed = [ref for ref, is_shared in strays.items() if is_shared or ref not in group.site.declared]
    if unknown := group.site.unknown_items:
        for ref in unclaimed:
            cluster.report.warn(f"{ref} was not pruned, because {unknown[0]} has a mistake and may declare it")
        return []
    return unclaimed


class _Stages:
    def __init__(self, cluster: Cluster, group: AppliedSet, runs: JobRuns) -> None:
        self._cluster = cluster
        self._group = group
        self._runs = runs
        self._outcomes: dict[Ref, Outcome] = {}
        self._changed_crds: set[str] = set()

    def apply(self, targets: Sequence[Target]) -> list[Outcome]:
        served = (target.ref for target in targets if target.is_served)
        readings = read_each(self._cluster.api, served, self._group.label)
        try:
            for _, stage in groupby(sorted(targets, key=_stage), key=_stage):
                self._apply_stage([(target, readings.get(target.ref)) for target in stage])
        finally:
            ordered = [self._outcomes[target.ref] for target in targets if target.ref in self._outcomes]
            self._cluster.report.record(ordered)
        return ordered

    def _apply_stage(self, stage: list[tuple[Target, Reading]]) -> None:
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
        self._cluster.planned_namespaces.update(each.ref.name for each in written if each.ref.resource == NAMESPACE)
        crds = [outcome for outcome in written if outcome.ref.resource == CRD]
        self._changed_crds.update(outcome.ref.name for outcome in crds)
        wait_until_ready(self._cluster, crds, self._group.timeout, self._group.label)

    def _change_for(self, target: Target, live: Reading) -> list[Apply]:
        """Return the target's change, or none for a Job that has run."""
        cluster, ref = self._cluster, target.ref
        if isinstance(live, Failure):
            raise live
        if self._runs.has_run(ref, live):
            self._outcomes[ref] = Outcome(ref, "unchanged")
            return []
        if not target.is_served:
            cluster.report.warn(f"the cluster does not serve {ref.resource.kind} yet; check mode assumes that it will")
        change = Apply(cluster, self._group, target, live)
        change.can_dry_run = (
            target.is_served and f"{ref.resource.plural}.{ref.resource.group}" not in self._changed_crds
        )
        if ref.resource.kind in WEBHOOK_KINDS and not change.is_settled():
            wait_for_servers(cluster, target.manifest.body, self._outcomes, self._group.timeout)
        return [change]


def _stage(target: Target) -> int:
    return stage_of(target.ref)
