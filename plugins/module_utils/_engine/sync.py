"""Applies or removes a whole set of manifests: in stages, in parallel, and going on past errors."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

from .._client.resources import CRD, NAMESPACE, Ref
from .._failure import Failure
from .._input import names
from .applied_set import AppliedSet
from .apply import Apply
from .change import run_all
from .cluster import Cluster
from .manifest import Manifest
from .namespace import ensure_namespace
from .prune import ApplySet, applyset_id, parent_of
from .read import read_each
from .remove import remove_objects
from .report import Outcome
from .targets import Target, find_targets, stage_of
from .wait import wait_until_ready

_CRD_SECONDS = 60


def applied_set(cluster: Cluster, name: str, *, prune: bool = False, recreate: bool = False) -> AppliedSet:
    names.LABEL_VALUE.check(name or None, "the set's name")
    return AppliedSet(name, recreate, applyset_id(parent_of(name, cluster.namespace)) if prune else None)


def apply_set(cluster: Cluster, group: AppliedSet, manifests: Iterable[Manifest]) -> list[Outcome]:
    """Converge the manifests, and prune if nothing has failed. Errors are reported, not raised."""
    targets = find_targets(cluster, manifests, must_be_served=True)
    members = [target.ref for target in targets]
    home = [target for target in targets if target.ref == NAMESPACE.named(cluster.namespace)]
    if not home and (targets or not cluster.report.error):
        ensure_namespace(cluster)
    if not group.applyset_id:
        return _apply(cluster, group, targets)

    # The parent lives in the task's namespace, which may be one of the members.
    applyset = ApplySet(cluster, group)
    early = [] if applyset.exists else home
    outcomes = _apply(cluster, group, early)
    applyset.widen(members)
    outcomes += _apply(cluster, group, [target for target in targets if not (early and target is early[0])])
    if not cluster.report.error:
        pruned = remove_objects(cluster, group, dict.fromkeys(applyset.strays(members)))
        if not cluster.report.error:
            applyset.narrow([*members, *(outcome.ref for outcome in pruned if outcome.action == "kept")])
    return outcomes


def remove_set(cluster: Cluster, group: AppliedSet, manifests: Iterable[Manifest]) -> list[Outcome]:
    """Remove the manifests' objects, and with an ApplySet all its other members. Errors are reported, not raised."""
    targets = find_targets(cluster, manifests, must_be_served=False)
    doomed: dict[Ref, Manifest | None] = {target.ref: target.manifest for target in targets if target.is_served}
    cluster.report.record(Outcome(target.ref, "unchanged") for target in targets if not target.is_served)
    applyset = ApplySet(cluster, group) if group.applyset_id else None
    if applyset and not cluster.report.error:
        doomed.update(dict.fromkeys(applyset.strays(doomed)))
    outcomes = remove_objects(cluster, group, doomed)
    if applyset and not cluster.report.error:
        applyset.delete()
    return outcomes


def _apply(cluster: Cluster, group: AppliedSet, targets: list[Target]) -> list[Outcome]:
    readings = read_each(cluster.api, (target.ref for target in targets if target.is_served), group.label)
    outcomes: dict[Ref, Outcome] = {}
    changed_crds: set[str] = set()
    try:
        for _, stage in groupby(sorted(targets, key=_stage), key=_stage):
            changes = []
            for ref, manifest, is_served in stage:
                live = readings.get(ref)
                if isinstance(live, Failure):
                    outcomes[ref] = Outcome(ref, "failed", error=live, origin=manifest.origin)
                    continue
                if not is_served:
                    cluster.report.warn(
                        f"the cluster does not serve {ref.resource.kind} yet; check mode assumes that it will"
                    )
                changes.append(Apply(cluster, ref, live, manifest, group))
                changes[-1].can_dry_run = (
                    is_served and f"{ref.resource.plural}.{ref.resource.group}" not in changed_crds
                )
            done = run_all(changes)
            outcomes.update((outcome.ref, outcome) for outcome in done)
            written = [outcome for outcome in done if outcome.changed and not outcome.error]
            cluster.planned_namespaces.update(each.ref.name for each in written if each.ref.resource == NAMESPACE)
            crds = [outcome for outcome in written if outcome.ref.resource == CRD]
            changed_crds.update(outcome.ref.name for outcome in crds)
            wait_until_ready(cluster, crds, _CRD_SECONDS, group.label)
    finally:
        ordered = [outcomes[target.ref] for target in targets if target.ref in outcomes]
        cluster.report.record(ordered)
    return ordered


def _stage(target: Target) -> int:
    return stage_of(target.ref)
