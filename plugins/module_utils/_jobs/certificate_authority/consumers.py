"""Brings a change of the CA to what uses it: workloads, and in a rotation also `caBundle` fields and nodes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..._manifests.node_trust import followed_by, refill_nodes
from ..._manifests.refill import Refill, set_that_declares
from ..._manifests.trust import WITH_CA_BUNDLE, Trust, ca_bundle_fill
from ..._objects.fieldsets import Path, has_values
from ..._objects.marks import CA_FROM
from ..._objects.metadata import annotations_of
from ..._objects.resources import DAEMON_SET, Object, Ref
from ..._objects.workloads import checksum_key
from ..._rollout.held_back import HeldBack, report_held_back
from ..._rollout.listing import WORKLOADS, Listing
from ..._rollout.restart import roll
from ..._task.context import Task
from ..._task.report import Outcome
from ..._write.change import run_all
from .settings import Settings


class Spread(NamedTuple):
    # The workloads that have to roll for the stage to be over.
    rolled: list[Outcome]
    # What follows the CA and is not ours to update.
    behind: list[Ref]
    held_back: list[HeldBack]


def roll_restarted(task: Task, settings: Settings, workloads: Mapping[Ref, Object]) -> None:
    """Roll the workloads in `restart`. Outside a rotation, one that only carries our checksums is left to its set."""
    stored = _stored(task, {ref for refs in settings.restarted.values() for ref in refs})
    report_held_back(task, roll(task, workloads, stored, settings.restarted), set(map(checksum_key, settings.outputs)))


def spread(
    task: Task, settings: Settings, listing: Listing, restarted: Mapping[Ref, Object], copies: Mapping[Ref, Object]
) -> Spread:
    """Update all that follows the CA."""
    behind = _refill_ca_bundles(task, settings.ref, listing)
    nodes = []
    for ref, found in listing.everywhere([DAEMON_SET]).items():
        if followed_by(found, settings.ref) and (live := task.api.get(ref)):
            nodes += refill_nodes(task, ref, live, settings.ref)
    task.report.record(nodes)
    own = {settings.ref, *settings.outputs}
    inputs = {**_stored(task, own), **copies}
    workloads = {**restarted, **listing.within(WORKLOADS, sorted({ref.namespace or "" for ref in (*own, *copies)}))}
    rolled = roll(task, workloads, inputs, settings.restarted)
    held_back = report_held_back(task, rolled, set(map(checksum_key, inputs)))
    return Spread([*(each for each in nodes if each.ref.resource == DAEMON_SET), *rolled], behind, held_back)


def _stored(task: Task, refs: Collection[Ref]) -> dict[Ref, Object]:
    return {each.ref: each.after for each in task.report.outcomes if each.ref in refs and each.after and not each.error}


def _refill_ca_bundles(task: Task, authority: Ref, listing: Listing) -> list[Ref]:
    """Return the objects that have the annotation from someone else, and lack the present bundle."""

    def values_for(body: Object) -> Mapping[Path, str]:
        fill = ca_bundle_fill(body)
        return fill(Trust(task)) if fill else {}

    changes, behind = [], []
    for ref, found in listing.everywhere(WITH_CA_BUNDLE).items():
        follows = annotations_of(found).get(CA_FROM, "").strip() == authority.place
        if follows and (live := task.api.get(ref)):
            if manager := set_that_declares(live, CA_FROM):
                changes.append(Refill(task, ref, live, manager, values_for))
            elif not has_values(live, values_for(live)):
                behind.append(ref)
    task.report.record(run_all(changes))
    return behind
