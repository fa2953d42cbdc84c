"""Frees write-once Secrets from their owners, so that they outlive a teardown."""

from __future__ import annotations

from dataclasses import replace

from .._objects.metadata import MANAGER, dig
from .._objects.resources import Object
from .._task.context import Task
from .._task.operation import Operation, Params
from .._task.report import Outcome
from .._write.change import Change, run_all
from .._write.guards import check_may_change
from .._write.read import read_all
from .items import ITEM_OPTIONS, node_sets, read_named


def run(params: Params, task: Task) -> None:
    present = [(named, live) for named, live in read_named(params, task) if live]
    outcomes = run_all([_Release(_as_item(task, named.item), named.ref, live) for named, live in present])
    records = [nodes.record for nodes, _ in node_sets(params)]
    found = read_all(task, records)
    for outcome in outcomes:
        outcome.action = "failed" if outcome.error else "kept"
    task.report.record([*outcomes, *(Outcome(ref, "kept") for ref in records if found[ref])])


def _as_item(task: Task, item: Params) -> Task:
    owner = item["owner"]
    return replace(task, take_over=item["take_over"], former_owner=owner and (owner["kind"], owner["name"]))


class _Release(Change):
    def is_needed(self, live: Object | None) -> bool:
        return bool(dig(live, "metadata", "ownerReferences"))

    def carry_out(self, live: Object | None) -> Object | None:
        if live is None:
            return None
        check_may_change(self.task, self.ref, live)
        patch: Object = {"metadata": {"ownerReferences": None}}
        after = self.write(
            lambda dry_run: self.api.patch(self.ref, live, patch, MANAGER, dry_run=dry_run),
            lambda: {**live, "metadata": {**live["metadata"], "ownerReferences": []}},
        )
        self.changed = True
        return after


OPERATION = Operation(run, ITEM_OPTIONS, withheld=tuple(ITEM_OPTIONS), common_options={})
