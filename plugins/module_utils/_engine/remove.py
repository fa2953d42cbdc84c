"""Takes objects out of a set: deletes them, unless that would lose something."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

from .._client.resources import Object, Ref
from .._failure import Failure
from .applied_set import AppliedSet
from .change import Removal, run_all
from .cluster import Cluster
from .compare import release
from .fieldsets import entries_of, owned_by, owned_by_others
from .manifest import Manifest
from .objects import MANAGER
from .read import read_each
from .report import Outcome
from .targets import stage_of


def remove_objects(cluster: Cluster, group: AppliedSet, doomed: Mapping[Ref, Manifest | None]) -> list[Outcome]:
    """Remove in the reverse of the order of creation, going on past errors."""
    readings = read_each(cluster.api, doomed, group.label)
    outcomes: dict[Ref, Outcome] = {}
    for _, refs in groupby(sorted(doomed, key=stage_of, reverse=True), key=stage_of):
        departures = []
        for ref in refs:
            live = readings[ref]
            if isinstance(live, Failure):
                outcomes[ref] = Outcome(ref, "failed", error=live)
            else:
                departures.append(_Departure(cluster, ref, live, group, doomed[ref]))
        for departure, outcome in zip(departures, run_all(departures)):
            is_spared = outcome.action == "unchanged" and departure.is_spared
            outcomes[outcome.ref] = replace(outcome, action="kept") if is_spared else outcome
    cluster.report.record(outcomes[ref] for ref in doomed)
    return list(outcomes.values())


class _Departure(Removal):
    is_spared = False

    def __init__(
        self, cluster: Cluster, ref: Ref, live: Object | None, group: AppliedSet, manifest: Manifest | None
    ) -> None:
        super().__init__(cluster, ref, live)
        self.origin = manifest.origin if manifest else ""
        self._declared = manifest.body if manifest else None
        self._group = group

    def is_needed(self, live: Object | None) -> bool:
        if live is None or not super().is_needed(live):
            return False
        is_only_theirs = self._is_shared(live) and owned_by(live, self._group.manager) is None
        self.is_spared = is_only_theirs or bool(self._group.why_irreplaceable(self.ref, live, self._declared))
        return not self.is_spared

    def carry_out(self, live: Object | None) -> Object | None:
        if live is None or not self._is_shared(live):
            return super().carry_out(live)
        # Another set declares fields of this object too, so only ours go.
        self.cluster.check_may_change(live)
        manager, nothing = self._group.manager, self.ref.blank()
        body = {**nothing, "metadata": {**nothing["metadata"], "uid": live["metadata"]["uid"]}}
        after = self.write(
            lambda dry_run: self.api.apply(self.ref, body, manager, dry_run=dry_run),
            lambda: release(live, nothing, owned_by(live, manager) or {}, owned_by_others(live, manager)),
        )
        self.changed = True
        return after

    def _is_shared(self, live: Object) -> bool:
        managers = {entry["manager"] for entry in entries_of(live)} - {self._group.manager}
        return any(manager.startswith(f"{MANAGER}/") for manager in managers)
