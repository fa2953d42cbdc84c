"""Writes by create and compare-and-swap, for objects that hold what cannot be made again.

Server-side apply overwrites a value that a racer has just stored, and deletes a key that one request leaves out.
"""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from .._client.resources import Object, Ref
from .._failure import Failure
from .change import Change, refuse_if_being_deleted
from .cluster import Cluster
from .fieldsets import is_in_a_set
from .objects import (
    DOMAIN,
    MANAGED_BY,
    MANAGER,
    annotations_of,
    content_of,
    controller_of,
    is_being_deleted,
    labels_of,
    with_metadata,
)

# The keys that the last write declared, which is how one that is dropped from the task can be told from a stranger's.
DECLARED = f"{DOMAIN}/declared"
# Data key -> the highest `rotation` that its value was set under.
ROTATIONS = f"{DOMAIN}/rotations"
# The module that a Secret is reserved for.
KEEPER = f"{DOMAIN}/keeper"
_MARKS = (DECLARED, ROTATIONS, KEEPER)


def read_json_annotation(obj: Object | None, key: str, value_type: type) -> dict[str, Any]:
    try:
        found = json.loads(annotations_of(obj).get(key, "{}"))
    except ValueError:
        found = None
    if not isinstance(found, dict) or not all(isinstance(value, value_type) for value in found.values()):
        raise Failure(f"its annotation {key} is damaged; correct or remove it")
    return found


def json_annotation(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


class Edit(Change):
    """Looks after labels, annotations and owners. A subclass supplies the data."""

    def __init__(
        self, cluster: Cluster, ref: Ref, live: Object | None, labels: Mapping[str, str], *, owned: bool | None
    ) -> None:
        """`owned` is True to be controlled by the task's owner, False to have no owner, None to leave that alone."""
        super().__init__(cluster, ref, live)
        self._labels = {**labels, **cluster.labels}
        self._owned = owned
        self.declared = {*self._labels, *cluster.annotations}

    @abstractmethod
    def revise(self, draft: Object, live: Object | None) -> list[str]:
        """Give `draft` its data, replacing its nested values, not changing them. Return the declared data keys."""

    def must_recreate(self, _live: Object, _draft: Object) -> bool:
        return False

    def is_needed(self, live: Object | None) -> bool:
        refuse_if_being_deleted(live)
        if live is None:
            return True
        draft = self._draft(live)
        if DECLARED in annotations_of(live) or is_in_a_set(live):
            return draft != content_of(live)
        # Taking over someone else's object that is right as it stands must not write to it.
        return _unmarked(draft) != _unmarked(content_of(live))

    def carry_out(self, live: Object | None) -> Object:
        self.cluster.check_may_change(live)
        draft = self._draft(live)
        if live is not None and self.must_recreate(live, draft):
            self.clear_the_way(live, draft)
            if self.cluster.check_mode:
                return draft
            live = None

        def send(dry_run: bool) -> Object:  # noqa: FBT001
            if live is None:
                return self.api.create(self.ref, draft, MANAGER, dry_run=dry_run)
            return self.api.patch(self.ref, live, _merge_patch(content_of(live), draft), MANAGER, dry_run=dry_run)

        after = self.write(send, lambda: {**draft, "metadata": {**(live or draft)["metadata"], **draft["metadata"]}})
        self.changed |= live is None or self.cluster.check_mode or content_of(after) != content_of(live)
        return after

    def _draft(self, live: Object | None) -> Object:
        previous = read_json_annotation(live, DECLARED, list)
        draft = content_of(live) if live else with_metadata(self.ref.blank(), {MANAGED_BY: MANAGER}, {})
        declared = {
            "data": sorted(self.revise(draft, live)),
            "labels": sorted(self._labels),
            "annotations": sorted(self.cluster.annotations),
        }
        labels = {key: value for key, value in labels_of(draft).items() if key not in previous.get("labels", ())}
        notes = {
            key: value for key, value in annotations_of(draft).items() if key not in previous.get("annotations", ())
        }
        notes[DECLARED] = json_annotation({section: keys for section, keys in declared.items() if keys})
        draft["metadata"]["ownerReferences"] = self._owner_references(draft)
        return with_metadata(draft, {**labels, **self._labels}, {**notes, **self.cluster.annotations})

    def _owner_references(self, draft: Object) -> list[dict[str, Any]]:
        present: list[dict[str, Any]] = draft["metadata"].get("ownerReferences", [])
        owner = self.cluster.owner
        if self._owned is False:
            return []
        if not self._owned or owner is None or (controller_of(draft) or {}).get("uid") == owner.uid:
            return present
        if owner.ref.namespace not in (None, self.ref.namespace):
            raise Failure(f"its owner {owner.ref} is in another namespace, which would get it garbage-collected")
        if is_being_deleted(owner.live):
            raise Failure(f"its owner {owner.ref} is being deleted, and would take it along")
        reference = {key: owner.live[key] for key in ("apiVersion", "kind")}
        others = [each for each in present if not each.get("controller") and each["uid"] != owner.uid]
        return [*others, {**reference, "name": owner.ref.name, "uid": owner.uid, "controller": True}]


def _unmarked(obj: Object) -> Object:
    annotations = {key: value for key, value in annotations_of(obj).items() if key not in _MARKS}
    return with_metadata(obj, labels_of(obj), annotations)


def _merge_patch(old: Object, new: Object) -> Object:
    patch: Object = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if old.get(key) != value:
            patch[key] = _merge_patch(old[key], value) if isinstance(value, dict) and key in old else value
    return patch
