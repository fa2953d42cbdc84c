"""Brings a change of the CA to what uses it: workloads, and in a rotation also `caBundle` fields and nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..._failure import Failure
from ..._manifests.node_trust import followed_by, refill_nodes
from ..._manifests.refill import Refill, set_that_declares
from ..._manifests.trust import CA_FROM, WITH_CA_BUNDLE, Trust, ca_bundle_fill
from ..._objects.fieldsets import Path, has_values
from ..._objects.metadata import annotations_of, secret_data
from ..._objects.resources import BUILT_IN, DAEMON_SET, SECRET, WORKLOAD_KINDS, Object, Ref
from ..._objects.workloads import checksum_key, pod_annotations
from ..._rollout.checksums import config_map_checksum, secret_checksum
from ..._rollout.held_back import HeldBack, report_held_back
from ..._rollout.restart import Restart, read_consumers
from ..._task.context import Task
from ..._task.report import NOT_YET_KNOWN, Outcome
from ..._write.change import run_all
from .listing import Listing
from .settings import Settings

_WORKLOADS = [BUILT_IN["apps/v1", kind] for kind in WORKLOAD_KINDS]


class Spread(NamedTuple):
    # The workloads that have to roll for the stage to be over.
    rolled: list[Outcome]
    # What follows the CA and is not ours to update.
    behind: list[Ref]
    held_back: list[HeldBack]


def read_restarted(task: Task, settings: Settings) -> dict[Ref, Object]:
    """Return the workloads in `restart` that exist, or raise Failure if one must not be changed."""
    by_namespace: dict[str, list[Mapping[str, str]]] = defaultdict(list)
    for request in settings.certificates:
        by_namespace[request.ref.namespace or ""] += request.restart
    found = (read_consumers(replace(task, namespace=namespace), each) for namespace, each in by_namespace.items())
    return {ref: live for consumers in found for ref, live in consumers.items()}


def roll_restarted(task: Task, settings: Settings, workloads: Mapping[Ref, Object]) -> None:
    """Outside a rotation, a workload that only carries our checksums is left to its set."""
    report_held_back(task, _roll(task, workloads, settings.restarted, ()), set(map(checksum_key, settings.outputs)))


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
    inputs = [each for each in task.report.outcomes if each.ref in own]
    inputs += (Outcome(ref, "unchanged", live, live) for ref, live in copies.items())
    workloads = {**restarted, **listing.within(_WORKLOADS, sorted({ref.namespace or "" for ref in (*own, *copies)}))}
    rolled = _roll(task, workloads, settings.restarted, inputs)
    held_back = report_held_back(task, rolled, {checksum_key(each.ref) for each in inputs})
    return Spread([*(each for each in nodes if each.ref.resource == DAEMON_SET), *rolled], behind, held_back)


def _roll(
    task: Task, workloads: Mapping[Ref, Object], restarted: Mapping[Ref, Sequence[Ref]], inputs: Sequence[Outcome]
) -> list[Outcome]:
    """Renew all of a workload's checksums in one write: those of `restart`, and those of `inputs` that it has."""
    stored = {each.ref: each for each in (*task.report.outcomes, *inputs) if each.after and not each.error}
    by_key = {(each.ref.namespace, checksum_key(each.ref)): each.ref for each in inputs}
    changes = []
    for ref, live in workloads.items():
        carried = (by_key[ref.namespace, key] for key in pod_annotations(live) if (ref.namespace, key) in by_key)
        if used := {*carried, *restarted.get(ref, ())} & stored.keys():
            changes.append(_restart(task, ref, live, [stored[each] for each in used]))
    outcomes = run_all(changes)
    task.report.record(outcomes)
    return outcomes


def _refill_ca_bundles(task: Task, authority: Ref, listing: Listing) -> list[Ref]:
    """Return the objects that have the annotation from someone else, and lack the present bundle."""

    def values_for(body: Object) -> Mapping[Path, str]:
        fill = ca_bundle_fill(body)
        return fill(Trust(task)) if fill else {}

    changes, behind = [], []
    for ref, found in listing.everywhere(WITH_CA_BUNDLE).items():
        follows = annotations_of(found).get(CA_FROM, "").strip() == f"{authority.namespace}/{authority.name}"
        if follows and (live := task.api.get(ref)):
            if manager := set_that_declares(live, CA_FROM):
                changes.append(Refill(task, ref, live, manager, values_for))
            elif not has_values(live, values_for(live)):
                behind.append(ref)
    task.report.record(run_all(changes))
    return behind


def _restart(task: Task, ref: Ref, live: Object, inputs: Sequence[Outcome]) -> Restart:
    checksums = {checksum_key(each.ref): _expected_checksum(task, each) for each in inputs}
    return Restart(task, ref, live, checksums, lambda: _present_checksums(task, [each.ref for each in inputs]))


def _expected_checksum(task: Task, outcome: Outcome) -> str:
    has_new_data = (outcome.before or {}).get("data") != (outcome.after or {}).get("data")
    return NOT_YET_KNOWN if task.check_mode and has_new_data else _checksum(outcome.ref, outcome.after or {})


def _present_checksums(task: Task, refs: Collection[Ref]) -> dict[str, str]:
    checksums = {}
    for ref in refs:
        live = task.api.get(ref)
        if live is None:
            raise Failure(f"{ref} was deleted during the run; run again")
        checksums[checksum_key(ref)] = _checksum(ref, live)
    return checksums


def _checksum(ref: Ref, live: Object) -> str:
    if ref.resource == SECRET:
        return secret_checksum(live, secret_data(live)) or NOT_YET_KNOWN
    return config_map_checksum(live)
