"""Whether an object is a set's own, which the set may delete, or borrowed, which it must hand back.

The write that creates, takes over or borrows an object says which in an annotation. Release 1.0.0 wrote none, so
what it applied is judged by who owns which fields.
"""

from __future__ import annotations

from typing import Any

from .._objects.fieldsets import FieldSet, below, is_atomic, step_for, union, value_at, within, without
from .._objects.managers import Entry, entries_of, fields_of, is_applied_by, owned_by, set_of, sets_on
from .._objects.metadata import MANAGED_BY, MANAGER, annotations_of, dig, labels_of
from .._objects.resources import Object
from .._objects.stored import json_annotation, read_json_annotation
from .manifest_set import ManifestSet

# The server gives this manager all that an object had when it lost its managedFields.
_NOBODY = "before-first-apply"
# It fills in the rules of an aggregated ClusterRole, on behalf of whoever made that.
AGGREGATOR = "clusterrole-aggregation-controller"
_NOT_CONTENT = ("f:metadata", "f:status", ".")


def content_fields(entry: Entry) -> FieldSet:
    """Return the fields that show a hand in making the object, which scaling, labelling and aggregating do not."""
    if entry.get("subresource") or entry.get("manager") == AGGREGATOR:
        return {}
    return {step: node for step, node in fields_of(entry).items() if step not in _NOT_CONTENT}


def has_applied(manifest_set: ManifestSet, live: Object) -> bool:
    """Say whether the set wrote to the object. Marks alone do not show that: controllers and people copy them."""
    if owned_by(live, manifest_set.manager) is not None:
        return True
    has_marks = manifest_set.label in labels_of(live) and manifest_set.hash_annotation in annotations_of(live)
    return has_marks and _owners_of_label(live, manifest_set.label) <= {_NOBODY}


def is_own(manifest_set: ManifestSet, live: Object) -> bool:
    """An object that one set of ours has made counts as the own of each set that joins it: the last deletes it."""
    if manifest_set.borrowed_annotation in annotations_of(live):
        return False
    return any(_has_made(each, live) for each in (manifest_set, *map(ManifestSet, sets_on(live) - {manifest_set.name})))


def overridden(manifest_set: ManifestSet, live: Object) -> FieldSet:
    """Return the region of a borrowed object whose values must stay when the set stops declaring them."""
    if manifest_set.borrowed_annotation in annotations_of(live):
        return read_json_annotation(live, manifest_set.borrowed_annotation, dict)
    # With no record, only labels and annotations are taken to be additions.
    return {step: {} for step in owned_by(live, manifest_set.manager) or () if step not in _NOT_CONTENT}


def overridden_after(manifest_set: ManifestSet, body: Object, live: Object) -> FieldSet:
    """Return `overridden` as it will be once `body` is applied."""
    ours = [fields_of(entry) for entry in entries_of(live) if set_of(entry)]
    theirs = [fields_of(entry) for entry in entries_of(live) if not set_of(entry)]
    # What another set of ours has overridden is still someone else's.
    borrowers = [each for each in map(ManifestSet, sets_on(live) - {manifest_set.name}) if not is_own(each, live)]
    theirs += [within(owned_by(live, each.manager) or {}, overridden(each, live)) for each in borrowers]
    metadata = {key: value for key, value in body["metadata"].items() if key not in ("name", "namespace")}
    declared = {
        key: value for key, value in {**body, "metadata": metadata}.items() if key not in ("apiVersion", "kind")
    }
    return merged_regions(overridden(manifest_set, live), _overrides(declared, live, ours, theirs) or {})


def merged_regions(first: FieldSet, second: FieldSet) -> FieldSet:
    """A leaf of a region stands for all that is below it, so it wins over a branch."""
    return {
        step: {} if {} in below([first, second], step) else merged_regions(first.get(step, {}), second.get(step, {}))
        for step in union(first, second)
    }


def marks(manifest_set: ManifestSet, overrides: FieldSet | None) -> dict[str, str]:
    """Return the annotation for a borrowed object with these overrides, or for None that of an own object."""
    if overrides is None:
        return {manifest_set.own_annotation: "true"}
    return {manifest_set.borrowed_annotation: json_annotation(overrides)}


def only_ours(manifest_set: ManifestSet, live: Object, region: FieldSet) -> FieldSet:
    """Return the fields in `region` that no other manager would hold on to."""
    others = [fields_of(entry) for entry in entries_of(live) if not is_applied_by(entry, manifest_set.manager)]
    return without(within(owned_by(live, manifest_set.manager) or {}, region), union(*others))


def _has_made(manifest_set: ManifestSet, live: Object) -> bool:
    annotations, entries = annotations_of(live), entries_of(live)
    if manifest_set.own_annotation in annotations or manifest_set.borrowed_annotation in annotations:
        return manifest_set.own_annotation in annotations
    if not has_applied(manifest_set, live):
        return False
    if labels_of(live).get(MANAGED_BY) == MANAGER:
        owners = _owners_of_label(live, MANAGED_BY)
        if manifest_set.manager in owners or owners <= {_NOBODY}:
            return True
    contributors = {entry["manager"] for entry in entries if content_fields(entry)}
    is_bare = not contributors and bool(entries) and manifest_set.hash_annotation in annotations
    return is_bare or contributors == {manifest_set.manager}


def _owners_of_label(live: Object, label: str) -> set[str]:
    path = ("f:metadata", "f:labels", f"f:{label}")
    return {entry["manager"] for entry in entries_of(live) if dig(fields_of(entry), *path) is not None}


def _overrides(declared: Any, live: Any, ours: list[FieldSet], theirs: list[FieldSet]) -> FieldSet | None:
    """Return the region in which `declared` takes a value that no set of ours has put there. None if there is none."""
    if live in (None, {}, []):
        return None
    owners = [*ours, *theirs]
    if isinstance(declared, dict) and isinstance(live, dict) and not is_atomic(owners):
        children = {f"f:{key}": value for key, value in declared.items()}
    elif isinstance(declared, list) and any(owners):
        children = {step: item for item in declared if (step := step_for(item, *owners))}
    else:
        is_taken = declared != live if theirs else not ours
        return {} if is_taken else None
    regions = {
        step: _overrides(value, value_at(live, (step,)), below(ours, step), below(theirs, step))
        for step, value in children.items()
    }
    return {step: region for step, region in regions.items() if region is not None} or None
