"""A named set of applied objects: its options, its marks, and which objects are its own or only borrowed.

A set may delete its own objects, and must hand borrowed ones back. The write that creates, takes over or borrows an
object says which in an annotation. Release 1.0.0 wrote none, so its objects are judged by who owns which fields.
"""

from __future__ import annotations

import hashlib
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import reduce
from typing import Any

from .._input import names, pointers, times
from .._input.failure import Failure
from .._input.pointers import Pointer
from .._objects.fieldsets import (
    FieldSet,
    ManagerEntry,
    below,
    entries_of,
    fields_of,
    from_paths,
    is_applied_by,
    is_atomic,
    is_fieldset,
    owned_by,
    set_of,
    sets_on,
    step_for,
    transfer,
    union,
    value_at,
    within,
    without,
)
from .._objects.marks import MANAGED_BY, MANAGER, PART_OF, SET_MANAGER_PREFIX, SET_PREFIXES
from .._objects.resources import (
    Object,
    ObjectRule,
    Ref,
    Resource,
    annotations_of,
    dig,
    labels_of,
    place_of,
    without_keys,
)
from .._objects.stored import damaged, json_annotation, project_labels, read_json_annotation
from .._write.guards import is_irreplaceable
from .._write.readiness import WaitFor

_IDENTITY = (("apiVersion",), ("kind",), ("metadata",), ("metadata", "name"), ("metadata", "namespace"))

# The server gives this manager all that an object had when it lost its managedFields.
_NOBODY = "before-first-apply"
# It fills in the rules of an aggregated ClusterRole, on behalf of whoever made that.
AGGREGATOR = "clusterrole-aggregation-controller"
_POD_ANNOTATIONS: FieldSet = {"f:spec": {"f:template": {"f:metadata": {"f:annotations": {}}}}}
_LONGEST_REQUEST = timedelta(minutes=1)
_NOT_CONTENT = ("f:metadata", "f:status", ".")


@dataclass(frozen=True)
class Ignore(ObjectRule):
    fields: tuple[pointers.Pointer, ...]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Ignore:
        fields = [pointers.parse(text) for text in options["fields"]]
        if any(pointer in _IDENTITY for pointer in fields):
            raise Failure("an object's apiVersion, kind, name and namespace cannot be ignored")
        if options["kind"] == "Secret":
            fields = [("data", *pointer[1:]) if pointer[0] == "stringData" else pointer for pointer in fields]
        return cls(options["kind"], options["name"], tuple(fields))


@dataclass(frozen=True)
class ManifestSet:
    """Each set has its own field manager and marks, so that sets can declare different fields of one object."""

    name: str
    applyset_id: str | None = None
    recreate: bool = False
    patch: bool = False
    # None refuses a patch that would drop entries which others have put into a list.
    append: bool | None = None
    run_jobs_once: bool = False
    # False for a chart, whose Secrets may hold the only copy of a password.
    may_prune_secrets: bool = True
    restart_on_change: bool = False
    # Whether pods are applied even though a Secret or a ConfigMap that they need is missing.
    expects_inputs: bool = False
    take_over_from: Sequence[str] = ()
    ignore: Sequence[Ignore] = ()
    wait: bool = False
    wait_for: Sequence[WaitFor] = ()
    # How long one stage may wait for another.
    timeout: float = 300
    # Set where `named_apart_in` has changed the name.
    given_name: str = ""

    def named_apart_in(self, live: Object | None) -> ManifestSet:
        """Return the set under a name of its own, if a pruned set of this name in another namespace has the object."""
        if not (self.applyset_id and live):
            return self
        labels = labels_of(live)
        holds_the_label = dig(owned_by(live, self.manager), "f:metadata", "f:labels", f"f:{PART_OF}") is not None
        first_id = labels.get(self.second_part_of_label) or (labels.get(PART_OF) if holds_the_label else None)
        if first_id == self.applyset_id:
            return self
        # The capital keeps it apart from every set that a user can name.
        sign = hashlib.sha256(self.applyset_id.encode()).hexdigest()[:8]
        renamed = replace(self, name=f"{names.shorten(self.name, 49)}.Also.{sign}", given_name=self.name)
        return renamed if first_id or renamed.hash_annotation in annotations_of(live) else self

    def shares_list_of(self, resource: Resource) -> bool:
        """Say whether a list of all ApplySets' members has all of the set's objects of this kind.

        An object that may be in two sets can lack the label.
        """
        return bool(self.applyset_id) and not (self.patch or is_irreplaceable(resource.named("")))

    def awaits(self, ref: Ref) -> bool:
        return self.wait or any(rule.covers(ref) for rule in self.wait_for)

    def ignored_in(self, ref: Ref) -> list[Pointer]:
        return [pointer for rule in self.ignore if rule.covers(ref) for pointer in rule.fields]

    @property
    def manager(self) -> str:
        return f"{SET_MANAGER_PREFIX}{self.name}"

    @property
    def label(self) -> str:
        """The label by which one list finds the set's objects, and no others."""
        return f"{SET_PREFIXES['set']}/{self.given_name or self.name}"

    @property
    def second_part_of_label(self) -> str:
        """The label that takes the place of the ApplySet's on an object that another ApplySet has labelled."""
        return f"{SET_PREFIXES['also-part-of']}/{self.name}"

    @property
    def hash_annotation(self) -> str:
        return f"{SET_PREFIXES['hash']}/{self.name}"

    @property
    def own_annotation(self) -> str:
        return f"{SET_PREFIXES['own']}/{self.name}"

    @property
    def borrowed_annotation(self) -> str:
        """The annotation with the field set of what the set has overridden."""
        return f"{SET_PREFIXES['borrowed']}/{self.name}"

    @property
    def appended_annotation(self) -> str:
        return f"{SET_PREFIXES['appended']}/{self.name}"

    @property
    def marks(self) -> list[str]:
        return [f"{prefix}/{self.name}" for prefix in SET_PREFIXES.values()]


def content_fields(entry: ManagerEntry) -> FieldSet:
    """Return the fields that show a hand in making the object, which scaling, restarting or labelling do not."""
    if entry.get("subresource") or entry.get("manager") == AGGREGATOR:
        return {}
    fields = without(fields_of(entry), within(fields_of(entry), _POD_ANNOTATIONS))
    return without_keys(fields, _NOT_CONTENT)


def has_applied(manifest_set: ManifestSet, live: Object) -> bool:
    """Say whether the set wrote to the object. Marks alone do not show that: controllers and people copy them."""
    if owned_by(live, manifest_set.manager) is not None:
        return True
    has_label = _has_put(manifest_set, live, "labels", manifest_set.label)
    return has_label and manifest_set.hash_annotation in annotations_of(live)


def is_own(manifest_set: ManifestSet, live: Object) -> bool:
    """Say whether the set may delete the object.

    One that any of our sets has made is the own of each set that joins it, and the last to leave deletes it.
    """
    if _is_marked_as_borrowed(manifest_set, live):
        return False
    return any(_has_made(each, live) for each in (manifest_set, *map(ManifestSet, sets_on(live) - {manifest_set.name})))


def is_copy(manifest_set: ManifestSet, live: Object) -> bool | None:
    """Say whether the set made the object in another place. None if its mark names none, as release 1.1.0's."""
    place = annotations_of(live).get(manifest_set.own_annotation, "")
    return place != place_of(live) if "/" in place else None


def was_applied_before_its_creation(manifest_set: ManifestSet, live: Object) -> bool:
    """Say whether the object's `managedFields` are older than it is, as they are in a copy that has them too."""
    moments = (entry.get("time") for entry in entries_of(live) if is_applied_by(entry, manifest_set.manager))
    applied = next(moments, None)
    created = dig(live, "metadata", "creationTimestamp")
    return bool(applied and created and times.from_text(applied) + _LONGEST_REQUEST < times.from_text(created))


def co_owners(manifest_set: ManifestSet, live: Object) -> set[str]:
    """Return the other sets that keep the set from deleting the object. Those that borrow its own object do not."""
    others = sets_on(live) - {manifest_set.name}
    return {name for name in others if is_own(ManifestSet(name), live)} if is_own(manifest_set, live) else others


def overridden(manifest_set: ManifestSet, live: Object) -> FieldSet:
    """Return the region of a borrowed object whose values must stay when the set stops declaring them."""
    if manifest_set.borrowed_annotation in annotations_of(live):
        region = read_json_annotation(live, manifest_set.borrowed_annotation, dict)
        if not is_fieldset(region):
            raise damaged(manifest_set.borrowed_annotation)
        return region
    # With no record, only labels and annotations are taken to be additions.
    return without_keys(owned_by(live, manifest_set.manager) or {}, _NOT_CONTENT)


def overridden_after(manifest_set: ManifestSet, body: Object, live: Object, predecessors: Container[str]) -> FieldSet:
    """Return `overridden` as it will be once `body` is applied, with that of the sets which it takes over from."""
    ours = [fields_of(entry) for entry in entries_of(live) if set_of(entry)]
    theirs = [fields_of(entry) for entry in entries_of(live) if not set_of(entry)]
    # What another set of ours has overridden is still someone else's.
    borrowers = [each for each in map(ManifestSet, sets_on(live) - {manifest_set.name}) if not is_own(each, live)]
    theirs += [within(owned_by(live, each.manager) or {}, overridden(each, live)) for each in borrowers]
    metadata = without_keys(body["metadata"], ("name", "namespace"))
    declared = without_keys({**body, "metadata": metadata}, ("apiVersion", "kind"))
    earlier = [
        overridden(each, live)
        for each in (manifest_set, *borrowers)
        if each is manifest_set or each.manager in predecessors
    ]
    return reduce(merged_regions, earlier, _overrides(declared, live, ours, theirs) or {})


def merged_regions(first: FieldSet, second: FieldSet) -> FieldSet:
    """Return the union of two regions. A leaf of a region stands for all that is below it, so it wins over a branch."""
    return {
        step: {} if {} in below([first, second], step) else merged_regions(first.get(step, {}), second.get(step, {}))
        for step in union(first, second)
    }


def ownership_marks(manifest_set: ManifestSet, body: Object, overrides: FieldSet | None) -> dict[str, str]:
    """Return the annotation for a borrowed object with these overrides, or for None that of an own object."""
    if overrides is None:
        return {manifest_set.own_annotation: place_of(body)}
    return {manifest_set.borrowed_annotation: json_annotation(overrides)}


def claim_as_own(manifest_set: ManifestSet, reassigned: Object) -> Object:
    """Own the annotation before it exists, so that a takeover which is cut short is known for one by the next run."""
    mark = from_paths([("f:metadata", "f:annotations", f"f:{manifest_set.own_annotation}")])
    return transfer(reassigned, manifest_set.manager, lambda _entry: {}, mark)


def only_ours(manifest_set: ManifestSet, live: Object, region: FieldSet) -> FieldSet:
    """Return the fields in `region` that no other manager would hold on to."""
    others = [fields_of(entry) for entry in entries_of(live) if not is_applied_by(entry, manifest_set.manager)]
    return without(within(owned_by(live, manifest_set.manager) or {}, region), union(*others))


def _is_marked_as_borrowed(manifest_set: ManifestSet, live: Object) -> bool:
    is_being_taken_over = (
        dig(owned_by(live, manifest_set.manager), "f:metadata", "f:annotations", f"f:{manifest_set.own_annotation}")
        == {}
    )
    return manifest_set.borrowed_annotation in annotations_of(live) and not is_being_taken_over


def _has_made(manifest_set: ManifestSet, live: Object) -> bool:
    if _is_marked_as_borrowed(manifest_set, live) or not has_applied(manifest_set, live):
        return False
    if _has_put(manifest_set, live, "annotations", manifest_set.own_annotation):
        return True
    is_labelled_by_us = _has_put(manifest_set, live, "labels", MANAGED_BY)
    if is_labelled_by_us and labels_of(live).get(MANAGED_BY) == MANAGER:
        return True
    if not is_labelled_by_us and labels_of(live).get(MANAGED_BY, MANAGER) != MANAGER:
        return False
    # Release 1.0.0 wrote its hash and no mark. Without the hash, someone has removed the marks.
    is_from_1_0_0 = bool(entries_of(live)) and _has_put(manifest_set, live, "annotations", manifest_set.hash_annotation)
    contributors = {entry["manager"] for entry in entries_of(live) if content_fields(entry)}
    return is_from_1_0_0 and contributors <= {manifest_set.manager}


def _has_put(manifest_set: ManifestSet, live: Object, section: str, key: str) -> bool:
    """Say whether a label or an annotation is the set's, or can be for all that is known."""
    path = ("f:metadata", f"f:{section}", f"f:{key}")
    owners = {entry["manager"] for entry in entries_of(live) if dig(fields_of(entry), *path) is not None}
    return manifest_set.manager in owners or (dig(live, "metadata", section, key) is not None and owners <= {_NOBODY})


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


def projects_of_set(manifest_set: ManifestSet, live: Object | None) -> set[str]:
    """Return the labels of the projects that have applied the object in this set."""
    labels = project_labels(live)
    owned = labels and dig(owned_by(live, manifest_set.manager), "f:metadata", "f:labels")
    return {key for key in labels if f"f:{key}" in (owned or ())}
