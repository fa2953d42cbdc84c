"""The items of a playbook's run for one cluster, and the row of each in the table of `status`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from .._client.progress import in_parallel
from .._features.all_features import BY_ROLE
from .._features.charts.history import Revision
from .._features.charts.release import Release
from .._input.failure import Failure
from .._manifests.sets import ManifestSet
from .._objects.marks import MANAGED_BY_US, STAGE
from .._objects.resources import SECRET, Object, Ref, annotations_of
from .._objects.workloads import is_workload
from .._write.context import Context
from .._write.other_items import ChartOfItem, Identity, OtherItem
from .._write.read import read_each
from .._write.readiness import why_not_ready
from .._write.report import Report


class DeclaredItem(NamedTuple):
    """It holds no secret, and stays the same through JSON."""

    role: str
    application: str | None
    name: str | None
    namespace: str | None
    # False if it has a connection of its own, which may still lead to this cluster.
    is_here: bool
    # Whether it gets a row.
    is_shown: bool
    footprint: OtherItem

    @classmethod
    def from_json(cls, content: Sequence[Any]) -> DeclaredItem:
        return cls(*content)._replace(footprint=OtherItem(*content[-1]))

    @property
    def is_set(self) -> bool:
        return BY_ROLE[self.role].applies_sets

    @property
    def is_uncertain(self) -> bool:
        """Whether it may declare other objects than those that are known."""
        return self.footprint.unnamed_kinds is None or bool(self.footprint.unnamed_kinds)


def rows_of(context: Context, items: Sequence[DeclaredItem]) -> list[dict[str, Any]]:
    """Return what the cluster has of each item. What cannot be read is said in the row's note."""
    charts = in_parallel(lambda item: _chart_of(context, item), items)
    refs = [_refs(context, [*item.footprint.objects, *chart.objects]) for item, chart in zip(items, charts)]
    found = read_each(context.api, list({ref: None for each in refs for ref in each}), MANAGED_BY_US)
    rows = []
    for item, chart, own in zip(items, charts, refs):
        live = {ref: each for ref in own if not isinstance(each := found[ref], Failure)}
        workloads = [_is_ready(ref, each) for ref, each in live.items() if is_workload(ref)]
        rows.append(
            {
                "role": item.role,
                "application": item.application,
                "namespace": item.namespace,
                "name": item.name or item.footprint.label,
                "chart": chart.name,
                "chart_version": chart.version,
                "revision": chart.revision,
                "workloads": len(workloads),
                "ready": sum(workloads),
                "rotation": next(filter(None, (annotations_of(each).get(STAGE) for each in live.values())), None),
                "note": chart.note or _note(item, live, unread=len(own) - len(live)),
            }
        )
    return rows


def read_release(context: Context, chart: ChartOfItem) -> Release:
    there = replace(context, namespace=chart.namespace, report=Report())
    return Release(there, ManifestSet(chart.set_name), SECRET.named(chart.record_name, chart.namespace))


class _Chart(NamedTuple):
    name: str | None = None
    version: str | None = None
    revision: int | None = None
    objects: Sequence[Identity] = ()
    note: str = ""


def _chart_of(context: Context, item: DeclaredItem) -> _Chart:
    if not item.footprint.chart:
        return _Chart()
    try:
        release = read_release(context, ChartOfItem(*item.footprint.chart))
        newest = release.newest
    except Failure:
        return _Chart(note="its release cannot be read")
    if newest is None:
        return _Chart(note="no release")
    metadata = newest.content["chart"]["metadata"]
    objects = release.attempt.objects if release.attempt else ()
    return _Chart(metadata.get("name"), metadata.get("version"), newest.number, objects, _note_on(release, newest))


def _note_on(release: Release, newest: Revision) -> str:
    if newest.status != "deployed":
        return newest.status
    if not release.is_ours:
        return "last changed with Helm"
    return "its upgrade was rolled back" if release.attempt and release.attempt.event == "rollback" else ""


def _refs(context: Context, identities: Sequence[Identity]) -> list[Ref]:
    """Return the objects whose kinds the cluster serves."""
    refs = []
    for group, kind, namespace, name in identities:
        with suppress(Failure):
            if resource := context.api.discovery.find_in_group(group, kind):
                refs.append(resource.named(name, namespace))
    return refs


def _is_ready(ref: Ref, live: Object | None) -> bool:
    try:
        return why_not_ready(ref, live) is None
    except Failure:
        return False


def _note(item: DeclaredItem, live: Mapping[Ref, Object | None], *, unread: int) -> str:
    if unread:
        return f"{unread} of its objects cannot be read"
    if item.is_uncertain:
        return "its objects are not all known"
    return "not installed" if live and not any(live.values()) else ""
