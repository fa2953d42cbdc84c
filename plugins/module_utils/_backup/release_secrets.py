"""Frees write-once Secrets from their owners, so that they outlive a teardown."""

from __future__ import annotations

from dataclasses import replace

from .._input.failure import Failure
from .._objects.resources import Object, without_keys
from .._write.change import Update, run_all
from .._write.context import Context, Params
from .._write.report import Outcome
from .items import SecretSearch, kept_items, operation_on_items


def run(params: Params, context: Context) -> None:
    search = SecretSearch(context, kept_items(params))
    releases = []
    for item, ref, live in search.secrets():
        if isinstance(live, Failure):
            context.report.fail_object(ref, live)
        elif live:
            releases.append(Update(_as_item(context, item.params), ref, live, _without_owners))
    outcomes = run_all(releases)
    for outcome in outcomes:
        outcome.action = "failed" if outcome.error else "kept"
    records = [Outcome(ref, "kept") for ref, live in search.records.items() if live and not isinstance(live, Failure)]
    context.report.record([*outcomes, *records])


def _as_item(context: Context, item: Params) -> Context:
    owner = item["owner"]
    return replace(context, take_over=item["take_over"], former_owner=owner and (owner["kind"], owner["name"]))


def _without_owners(live: Object | None) -> Object | None:
    return live and {**live, "metadata": without_keys(live["metadata"], ["ownerReferences"])}


OPERATION = operation_on_items(run, {})
