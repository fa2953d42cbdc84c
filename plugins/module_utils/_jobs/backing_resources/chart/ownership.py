"""Helm's marks on a release's objects, by which a chart keeps off what is another release's or another item's."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...._manifests.manifest_set import ManifestSet
from ...._manifests.ownership import is_own
from ...._manifests.targets import Target
from ...._objects.managers import sets_on
from ...._objects.marks import DECLARED, KEEPER, MANAGED_BY, PART_OF, SET_LABEL_START
from ...._objects.metadata import annotations_of, labels_of
from ...._objects.resources import SECRET, Object, Ref
from ...._task.context import Task
from ...._write.read import read_all

MODULE = "backing_resources"
HELMS_LABELS = {MANAGED_BY: "Helm"}
_NAME, _NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"


def helms_annotations(namespace: str, release: str) -> dict[str, str]:
    return {_NAME: release, _NAMESPACE: namespace}


def release_of(live: Object | None) -> str | None:
    """Return NAMESPACE/NAME of the release that the object belongs to."""
    annotations = annotations_of(live)
    return f"{annotations.get(_NAMESPACE)}/{annotations[_NAME]}" if _NAME in annotations else None


def owner_of(task: Task, manifest_set: ManifestSet, releases: Collection[str], ref: Ref, live: Object) -> str | None:
    """Return whose the object is, if that is neither one of these `releases` nor someone who gives it up."""
    if release := release_of(live):
        return None if release in (f"{task.namespace}/{name}" for name in releases) else f"the release {release}"
    if ref.resource != SECRET or manifest_set.label in labels_of(live):
        return None
    if DECLARED in annotations_of(live) or KEEPER in annotations_of(live):
        is_a_charts = annotations_of(live).get(KEEPER) == MODULE
        has_a_set = any(key.startswith(SET_LABEL_START) for key in labels_of(live))
        return "another item" if has_a_set or not is_a_charts else None
    makers = (each for each in map(ManifestSet, sorted(sets_on(live))) if is_own(each, live))
    giving_up = task.neighbours.set_that_dropped(ref, labels_of(live).get(PART_OF))
    names = (each.name for each in makers if each.name != giving_up and each.manager not in manifest_set.take_over_from)
    return next((f"the set {name}" for name in names), None)


def check_are_ours(
    task: Task, manifest_set: ManifestSet, releases: Collection[str], targets: Sequence[Target]
) -> dict[Ref, Object | None]:
    """End the task if one of the targets is another's. Return them as they were read."""
    found = read_all(task, [target.ref for target in targets if target.is_served], manifest_set.label)
    for ref, live in found.items():
        if live and not task.take_over and (owner := owner_of(task, manifest_set, releases, ref, live)):
            advice = "give the chart's another name or turn it off, with its values or patches; or set take_over"
            task.report.fail_object(ref, f"it belongs to {owner}, so nothing was changed; {advice}")
    task.report.stop_if_failed()
    return found
