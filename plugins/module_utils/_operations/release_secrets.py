"""Frees write-once Secrets from the owners that their items name, so that they outlive a teardown."""

from __future__ import annotations

from .._client.resources import Object
from .._engine.change import Change, run_all
from .._engine.cluster import Cluster
from .._engine.objects import MANAGER, dig
from .._engine.operation import Operation, Params
from .._engine.read import read_all
from .._engine.report import Outcome
from .write_once_items import ITEM_OPTIONS, Named, node_sets, read_named


def run(params: Params, cluster: Cluster) -> None:
    outcomes = run_all([_Release(cluster, named, live) for named, live in read_named(params, cluster) if live])
    records = [nodes.record for nodes, _ in node_sets(params)]
    found = read_all(cluster, records)
    for outcome in outcomes:
        outcome.action = "failed" if outcome.error else "kept"
    cluster.report.record([*outcomes, *(Outcome(ref, "kept") for ref in records if found[ref])])


class _Release(Change):
    def __init__(self, cluster: Cluster, named: Named, live: Object) -> None:
        super().__init__(cluster, named.ref, live)
        self._owner = (dig(named.item, "owner", "kind"), dig(named.item, "owner", "name"))

    def is_needed(self, live: Object | None) -> bool:
        return self._other_owners(live) != (dig(live, "metadata", "ownerReferences") or [])

    def carry_out(self, live: Object | None) -> Object | None:
        if live is None:
            return None
        patch = {"metadata": {"ownerReferences": self._other_owners(live)}}
        after = self.write(
            lambda dry_run: self.api.patch(self.ref, live, patch, MANAGER, dry_run=dry_run),
            lambda: {**live, "metadata": {**live["metadata"], **patch["metadata"]}},
        )
        self.changed = True
        return after

    def _other_owners(self, live: Object | None) -> list[Object]:
        owners = dig(live, "metadata", "ownerReferences") or ()
        return [each for each in owners if (each["kind"], each["name"]) != self._owner]


OPERATION = Operation(run, ITEM_OPTIONS, withheld=tuple(ITEM_OPTIONS), common_options={})
