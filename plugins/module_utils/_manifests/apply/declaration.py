"""One manifest as a set declares it: with the task's metadata, the set's marks, and a hash of both."""

from __future__ import annotations

from ..._input.pointers import Pointer
from ..._objects.compare import holds
from ..._objects.fieldsets import FieldSet, from_paths, has_values, with_values
from ..._objects.managers import owned_by, owned_by_others
from ..._objects.marks import MANAGED_BY, MANAGER, PART_OF
from ..._objects.metadata import annotations_of, dig, digest, labels_of, with_metadata
from ..._objects.resources import SECRET, SERVICE, Object
from ..._objects.stored import Stored
from ..._objects.workloads import checksum_subject, pod_annotations, with_pod_annotations
from ..._task.context import Task
from ..._write.guards import is_irreplaceable
from ..manifest_set import ManifestSet
from ..ownership import merged_regions
from ..targets import Target
from .append import Appending, Defaults
from .ignore import leave_to_others, with_present_values, without_ignored


class Declaration:
    def __init__(self, task: Task, manifest_set: ManifestSet, target: Target) -> None:
        ref, manifest = target.ref, target.manifest.body
        # These two stay out of the hash, so that a value which another module has renewed is no reason to write.
        self._checksums = target.checksums
        self._filled = target.filled
        self._set = manifest_set
        self._ref = ref
        self._defaults: Defaults = []
        self._ignored = manifest_set.ignored_in(ref)
        unfilled = with_metadata(
            {**manifest, "metadata": {**manifest["metadata"], "namespace": ref.namespace}},
            {**labels_of(manifest), **task.labels, **target.manifest.labels},
            {**annotations_of(manifest), **task.annotations, **target.manifest.annotations},
        )
        self._digest = self._hash(unfilled)
        self.body: Object = with_values(unfilled, self._filled)

    def for_replacing(self, live: Object, also_ignored: list[Pointer], annotations: dict[str, str]) -> Object:
        """Return the object that is to take the place of `live`, with what was left to others as they had it."""
        return self.marked(with_present_values(self.body, live, [*self._ignored, *also_ignored]), None, annotations)

    def for_update(self, live: Object) -> tuple[Object, FieldSet]:
        """Return the part of `body` that is not left to others, and the region that is."""
        body, ignored = leave_to_others(self.body, live, self._ignored)
        appending = self.appending(live)
        return appending.rest_of(body), merged_regions(ignored, from_paths(appending.lists))

    def appending(self, live: Object) -> Appending:
        return Appending(self._set, self.body, live, self._defaults)

    def learn_defaults(self, live: Object, rehearsed: Object) -> None:
        self._defaults += self.appending(live).defaults_in(rehearsed)

    def marked(self, body: Object, live: Object | None, annotations: dict[str, str]) -> Object:
        """Return what to send: `body` with the set's marks and checksums, and these `annotations` too."""
        return with_pod_annotations(self._with_marks(body, live, annotations), self._checksums)

    def _with_marks(self, body: Object, live: Object | None, annotations: dict[str, str]) -> Object:
        ours = owned_by(live, self._set.manager)
        labels = {**labels_of(body), **self._membership(live)}
        is_our_label = dig(ours, "f:metadata", "f:labels", f"f:{MANAGED_BY}") is not None
        if live is None or (is_our_label and labels_of(live).get(MANAGED_BY) == MANAGER):
            labels.setdefault(MANAGED_BY, MANAGER)
        desired = with_metadata(
            body, labels, {**annotations_of(body), self._set.hash_annotation: self._digest, **annotations}
        )
        return _with_live_values(desired, live, ours) if self._ref.resource == SECRET and live else desired

    def is_reapplied(self, live: Object) -> bool:
        """Say whether this is what the set applied last."""
        has_hash = annotations_of(live).get(self._set.hash_annotation) == self._digest
        return has_hash and self._has_checksums(live) and has_values(live, self._filled)

    def is_held_by(self, live: Object) -> bool:
        if not (self.is_reapplied(live) and self.appending(live).is_done):
            return False
        desired, manager = self._with_marks(self.for_update(live)[0], live, {}), self._set.manager
        if self._ref.resource == SECRET and not desired.get("data", {}).items() <= live.get("data", {}).items():
            return False
        return holds(desired, live, owned_by(live, manager) or None, owned_by_others(live, manager))

    def other_applyset(self, live: Object | None) -> str | None:
        """Return the ID in the object's ApplySet label, if the set needs that label and another has it."""
        found = labels_of(live).get(PART_OF)
        return found if self._set.applyset_id and found != self._set.applyset_id else None

    def can_be_second_member(self, live: Object) -> bool:
        """Say whether the set can share another ApplySet's object: it never deletes it, and has another manager."""
        is_never_deleted = self._set.patch or is_irreplaceable(self._ref)
        ours = dig(owned_by(live, self._set.manager), "f:metadata", "f:labels", f"f:{PART_OF}")
        return is_never_deleted and ours is None

    def stays_headless(self, live: Object) -> bool:
        """Say whether a Service would stay headless unasked: the server keeps even a `None` that an apply drops."""
        if self._ref.resource != SERVICE or dig(live, "spec", "clusterIP") != "None":
            return False
        spec = self.body.get("spec") or {}
        is_theirs = any(dig(each, "f:spec", "f:clusterIP") == {} for each in owned_by_others(live, self._set.manager))
        return not (is_theirs or spec.get("clusterIP") or spec.get("clusterIPs") or spec.get("type") == "ExternalName")

    def _has_checksums(self, live: Object) -> bool:
        """Say whether the pod template has the present checksums, and none that the set has stopped keeping."""
        present = pod_annotations(live)
        wanted = {*pod_annotations(self.body), *self._checksums}
        others = list(filter(checksum_subject, present.keys() - wanted))
        ours = others and dig(owned_by(live, self._set.manager), "f:spec", "f:template", "f:metadata", "f:annotations")
        return self._checksums.items() <= present.items() and not any(f"f:{key}" in (ours or ()) for key in others)

    def _membership(self, live: Object | None) -> dict[str, str]:
        manifest_set = self._set
        if not manifest_set.applyset_id:
            return {manifest_set.label: "true"}
        is_second = live is not None and (
            manifest_set.second_part_of_label in labels_of(live)
            or (self.other_applyset(live) and self.can_be_second_member(live))
        )
        return {
            manifest_set.label: "true",
            manifest_set.second_part_of_label if is_second else PART_OF: manifest_set.applyset_id,
        }

    def _hash(self, unfilled: Object) -> str:
        body = without_ignored(unfilled, self._ignored)
        hashed = with_metadata(body, {**labels_of(body), **self._membership(None)}, annotations_of(body))
        if self._ref.resource == SECRET:
            # A hash of a Secret's values would let anyone who can describe it test guesses.
            hashed["data"] = sorted(hashed.get("data", ()))
        return digest(hashed)


def _with_live_values(secret: Object, live: Object, ours: FieldSet | None) -> Object:
    """Keep an apply from emptying a placeholder that was filled in, or dropping a key that has become write-once."""
    stored = live.get("data", {})
    owned = {key for key in stored if dig(ours, "f:data", f"f:{key}") is not None}
    data = {key: value for key, value in secret.get("data", {}).items() if value or key in owned or not stored.get(key)}
    data = {**{key: stored[key] for key in owned & Stored(live).write_once_keys}, **data}
    return {**secret, "data": data} if "data" in secret or data else secret
