"""Judges a chart for a plan that may not read the release's record, or the Secrets of its `values_from`.

The chart is rendered more than once, with other stand-ins for all that is unknown. What differs between the renders is
listed as unknown, and the rest is compared with the cluster as any set is.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..._input.failure import Failure, Unknown
from ..._manifests.manifest import Manifest
from ..._manifests.sets import ManifestSet
from ..._manifests.sync import SetSync
from ..._manifests.targets import Target, find_targets
from ..._objects.fieldsets import describe, sets_on, value_at, with_values
from ..._objects.marks import FROM_CHART, LEFT_ALONE
from ..._objects.resources import CONFIG_MAP, JOB, POD, SECRET, Object, annotations_of, labels_of
from ..._objects.workloads import is_workload
from ..._write.change import Change
from ..._write.context import Context
from ..._write.report import Outcome
from .crds import Crds, without_losses, without_unknown_fields
from .inputs import Inputs
from .objects import ChartObject, as_helms, check_are_ours, hooks_for, members_of, release_of
from .options import Chart
from .random_values import Place, random_places
from .rendering import DryRuns, open_dry_runs

_VERSION_LABELS = ("helm.sh/chart", "chart")
_POD_TEMPLATE = ("f:spec", "f:template")


class _Renders(NamedTuple):
    upgrade: list[ChartObject]
    # The same chart with other random values, at another revision, and as an install.
    others: list[list[ChartObject]]
    # Whether it is certain which objects the chart has.
    has_known_members: bool


def estimate(
    context: Context, manifest_set: ManifestSet, chart: Chart, others: Sequence[Manifest], reason: str
) -> None:
    """Report what the item would change. `reason` says why the release cannot be judged in full."""
    if not chart.has_source:
        raise Unknown(f"{reason}, and the item has no repo to render its chart from")
    report = context.report
    inputs = Inputs(context, chart, manifest_set.timeout, skips_unknown=True)
    with open_dry_runs(context, inputs, manifest_set.timeout) as dry_runs:
        crds = dry_runs.crds(manifest_set)
        renders = _render(context, dry_runs, inputs)
    members = _members(context, chart, renders.upgrade, crds)
    crds.apply()
    manifests = [as_helms(obj.manifest, context.namespace, chart.release) for obj in members]
    all_targets = find_targets(context, [*others, *manifests], must_be_served=True)
    report.stop_if_failed()
    targets = all_targets[len(others) :]
    found = check_are_ours(context, manifest_set, [chart.release], targets)
    release = f"{context.namespace}/{chart.release}"
    installed = [each for each in found.values() if release_of(each) == release or manifest_set.name in sets_on(each)]

    places = {place for other in renders.others for place in random_places(renders.upgrade, other)}
    in_each = set.intersection(*({obj.key for obj in render} for render in renders.others))
    targets = [
        _without_unknown(context, target, found.get(target.ref), [at for at in places if at.obj == obj.key], reason)
        if obj.key in in_each
        else _as_unknown(target, "its name, or whether the chart has it, differs from render to render")
        for obj, target in zip(members, targets)
    ]
    sync = SetSync(context, manifest_set, [*all_targets[: len(others)], *targets])
    sync.apply()
    if renders.has_known_members:
        sync.prune()
    if not renders.has_known_members:
        for ref in sync.awaiting_pruning():
            report.note_unknown("delete", ref, "it cannot be told whether the chart still has it")

    version = str(inputs.archive.metadata.get("version"))
    old_version = _version_in(installed, inputs)
    uncertain = {target.ref for obj, target in zip(members, targets) if obj.key in (place.obj for place in places)}
    certain = (each for each in report.outcomes if each.ref not in uncertain)
    is_due = not installed or old_version not in (None, version) or _has_other_manifests(manifest_set, certain)
    if is_due:
        report.values["chart_versions"] = [old_version or (version if installed else None), version]
    has_hooks = any(obj.hook for obj in renders.upgrade)
    report.note_unknown("change", "its release's records and hooks" if has_hooks else "its release's records", reason)
    if is_due and installed and not any(manifest_set.name in sets_on(each) for each in installed):
        report.note_unknown("delete", f"whatever else Helm's release {chart.release} has", reason)
    if chart.hooks:
        _note_hooks(context, renders.upgrade, "upgrade" if installed else "install", None if is_due else reason)


def _render(context: Context, dry_runs: DryRuns, inputs: Inputs) -> _Renders:
    """Render the chart. Each upgrade finds the Secrets of an install, as charts that keep a password need it to."""
    renders: list[list[ChartObject]] = []
    has_stand_ins = bool(inputs.unknown_values)
    try:
        for revision in (1, 2):
            tells_the_event = inputs.archive.mentions(b"lookup", b".Release.Is")
            install = dry_runs.objects(dry_runs.overrides(0, ())) if tells_the_event else []
            secrets = [obj for obj in install if obj.is_secret]
            renders += [dry_runs.objects(dry_runs.overrides(revision, secrets)), *filter(None, [install])]
    except Failure as failure:
        if not (has_stand_ins or dry_runs.note_unknown_lookups(obj for render in renders for obj in render)):
            raise
        context.report.warn(
            f"site may fail on the chart {inputs.chart.ref}, which was rendered without its Secrets: {failure}"
        )
        raise Unknown("its chart cannot be rendered without its Secrets; see the warning") from None
    dry_runs.patches.check_all_have_matched()
    has_unknown_lookups = dry_runs.note_unknown_lookups(obj for render in renders for obj in render)
    if has_stand_ins:
        context.report.note_unknown("change", "what the chart decides by its values_from", "their values are unknown")
    keys = {frozenset(obj.key for obj in members_of(render) if not obj.is_secret) for render in renders}
    return _Renders(renders[0], renders[1:], len(keys) == 1 and not (has_unknown_lookups or has_stand_ins))


def _members(context: Context, chart: Chart, objects: Sequence[ChartObject], crds: Crds) -> list[ChartObject]:
    members = members_of(objects) if chart.crds == "replace" else without_losses(context, members_of(objects))
    return without_unknown_fields(context, members, crds.due)


def _without_unknown(
    context: Context, target: Target, live: Object | None, places: Sequence[Place], reason: str
) -> Target:
    """Return the target with the cluster's own values in the `places` that cannot be told, and list those."""
    ref, manifest = target.ref, target.manifest

    if ref.resource == SECRET:
        return _as_unknown(target, reason)
    if live and LEFT_ALONE in annotations_of(live):
        return _as_unknown(target, "only the release's record says which of its fields are left to others")
    if not (live and places):
        return target
    paths = sorted(place.path for place in places)
    why = f"{describe(paths)} may be random, or from a Secret"
    if ref.resource == CONFIG_MAP:
        return _as_unknown(target, why)
    rolls = is_workload(ref) and any(path[:2] == _POD_TEMPLATE for path in paths)
    context.report.note_unknown("roll" if rolls else "change", ref, why)
    present = {path: value for path in paths if (value := value_at(live, path)) is not None}
    return target._replace(manifest=replace(manifest, body=with_values(manifest.body, present)))


def _as_unknown(target: Target, reason: str) -> Target:
    """Return a target that stays a member of the set, and is listed as unknown at its turn."""

    def refuse(_context: Context, _live: Object | None) -> Change:
        raise Unknown(reason)

    return target._replace(manifest=replace(target.manifest, change=refuse))


def _version_in(installed: Sequence[Object | None], inputs: Inputs) -> str | None:
    """Return the version that the objects' labels give, as charts write it by custom: NAME-VERSION, with _ for +."""
    pattern = re.compile(rf"{re.escape(str(inputs.archive.metadata.get('name')))}-(v?\d+\.\d+\.\d+.*)")
    labels = (labels_of(live).get(key, "") for live in installed for key in _VERSION_LABELS)
    return next((found[1].replace("_", "+") for found in map(pattern.fullmatch, labels) if found), None)


def _has_other_manifests(manifest_set: ManifestSet, outcomes: Iterable[Outcome]) -> bool:
    """Say whether the render differs from what was applied. Someone's edit, or a missing object, does not show that."""
    key = manifest_set.hash_annotation
    return any(
        annotations_of(each.before).get(key) != annotations_of(each.after).get(key)
        for each in outcomes
        if each.changed and FROM_CHART in annotations_of(each.before)
    )


def _note_hooks(context: Context, objects: Sequence[ChartObject], event: str, why_unknown: str | None) -> None:
    for name in (f"pre-{event}", f"post-{event}"):
        for ref in (obj.built_in_ref(context.namespace) for obj in hooks_for(objects, name)):
            if ref and ref.resource in (JOB, POD) and why_unknown:
                context.report.note_unknown("run", ref, why_unknown)
            elif ref and ref.resource in (JOB, POD):
                context.report.note_effect("run", ref, f"it is a {name} hook")
