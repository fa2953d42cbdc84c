"""The module `orphans`: what one cluster has of the items, what it has besides, and the removal of that."""

from __future__ import annotations

from dataclasses import replace

from .._write.context import Context, Operation, Params
from .declared import DeclaredItem, rows_of
from .orphans import OrphanSearch
from .removal import check_none_is_needed, remove_orphans


def run(params: Params, context: Context) -> None:
    request = params["_request"]
    context = replace(context, project_label=request["project_label"])
    items = list(map(DeclaredItem.from_json, request["items"]))
    search = OrphanSearch(context, items)
    orphans = search.orphans()
    context.report.values.update(
        items=rows_of(context, [item for item in items if item.is_shown]),
        orphans=[{"name": str(each.name), "objects": list(map(str, each.objects))} for each in reversed(orphans)],
        doubts=search.doubts,
    )
    chosen = [each for each in orphans if request["remove"] == "all" or str(each.name) in request["remove"]]
    check_none_is_needed(search, chosen, request["removal_options"])
    if request["is_confirmed"]:
        remove_orphans(context, search, chosen, request["removal_options"])


OPERATION = Operation(run, {"_request": {"type": "raw"}}, common_options={})
