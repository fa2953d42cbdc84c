"""Takes objects out of a set, backwards by stage, so that nothing goes before what depends on it has gone."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from ..._failure import Failure
from ..._input.wording import listed
from ..._objects.managers import entries_of
from ..._objects.metadata import dig, is_being_deleted
from ..._objects.resources import Object, Ref
from ..._task.context import Task
from ..._task.report import Outcome
from ..._wait.wait import wait_until_gone
from ..._write.change import Removal, run_all
from ..._write.guards import Act
from ..._write.read import Reading, read_afresh, read_each
from ..manifest import Manifest
from ..manifest_set import ManifestSet
from ..ownership import AGGREGATOR
from ..stages import stage_of
from .departure import Departure

_AGGREGATION_SECONDS = 0.5


class Leaver(NamedTuple):
    act: Act
    manifest: Manifest | None = None


def remove_objects(task: Task, manifest_set: ManifestSet, leavers: Mapping[Ref, Leaver]) -> list[Outcome]:
    """Take the objects out of the set, stage by stage. After an error or a timeout, the later stages stay."""
    readings = read_each(task.api, leavers, manifest_set.label)

    def position(ref: Ref) -> tuple[int, bool]:
        return stage_of(ref), _is_aggregated(readings[ref])

    outcomes: dict[Ref, Outcome] = {}
    for _, refs in groupby(sorted(leavers, key=position, reverse=True), key=position):
        departures = []
        for ref in refs:
            live, (act, manifest) = readings[ref], leavers[ref]
            if isinstance(live, Failure):
                outcomes[ref] = Outcome(ref, "failed", error=live)
            else:
                departures.append(Departure(task, manifest_set, ref, live, manifest, act))
        outcomes.update((outcome.ref, outcome) for outcome in _remove_stage(task, manifest_set, departures))
        task.removals.is_held |= any(outcome.error for outcome in outcomes.values())
    task.report.record(outcomes[ref] for ref in leavers)
    _delete_revived_roles(task, list(outcomes.values()))
    return list(outcomes.values())


def _remove_stage(task: Task, manifest_set: ManifestSet, departures: list[Departure]) -> list[Outcome]:
    removals = task.removals
    if not removals.is_held and any(departure.will_delete for departure in departures):
        removals.is_held = not wait_until_gone(task, removals.terminating, manifest_set.timeout)
        removals.terminating = {}
    if removals.is_held:
        if staying := [each.ref for each in departures if not each.is_settled()]:
            task.report.fail(f"{listed(staying, 1)} must stay until what is removed before it has gone; run again")
        return [Outcome(each.ref, "kept" if each.before else "unchanged") for each in departures]

    outcomes = []
    for departure, outcome in zip(departures, run_all(departures)):
        is_terminating = outcome.action == "deleted" and not departure.is_gone
        if outcome.before and (is_terminating or is_being_deleted(outcome.before)):
            removals.terminating[outcome.ref] = outcome.before
        is_spared = outcome.action == "unchanged" and departure.is_spared
        outcomes.append(replace(outcome, action="kept") if is_spared else outcome)
    return outcomes


def _is_aggregated(live: Reading) -> bool:
    return dig(live, "aggregationRule") is not None


def _delete_revived_roles(task: Task, outcomes: list[Outcome]) -> None:
    """Delete the roles that the aggregating controller has made again, as it does while it writes their rules."""
    roles = [outcome.ref for outcome in outcomes if outcome.action == "deleted" and _is_aggregated(outcome.before)]
    if not roles or task.check_mode:
        return
    time.sleep(_AGGREGATION_SECONDS)
    found = read_afresh(task.api, roles).items()
    revived = [Removal(task, ref, live) for ref, live in found if isinstance(live, dict) and _is_revived(live)]
    task.report.record(run_all(revived))


def _is_revived(role: Object) -> bool:
    return not _is_aggregated(role) and all(entry["manager"] == AGGREGATOR for entry in entries_of(role))
