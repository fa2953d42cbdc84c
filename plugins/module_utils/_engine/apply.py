"""Server-side apply of one object, with no request at all if it is converged."""

from __future__ import annotations

import hashlib
import json

from .._client.errors import Refusal
from .._client.resources import SECRET, Object, Ref
from .._failure import Failure
from .applied_set import AppliedSet
from .change import Change, refuse_if_being_deleted
from .cluster import Cluster
from .compare import holds, overlay, release
from .fieldsets import FieldSet, owned_by, owned_by_others
from .inherit import with_inheritance
from .keep import Stored
from .manifest import PART_OF, RBAC, Manifest
from .objects import MANAGED_BY, MANAGER, annotations_of, content_of, dig, labels_of, with_metadata

# No stored object has this version. So the server creates the object, or answers 409 if someone else just has.
_CREATE_ONLY = {"resourceVersion": "1"}


class Apply(Change):
    # False where a dry run would be judged by a CRD that check mode has not really written.
    can_dry_run = True

    def __init__(self, cluster: Cluster, ref: Ref, live: Object | None, manifest: Manifest, group: AppliedSet) -> None:
        super().__init__(cluster, ref, live)
        self.origin = manifest.origin
        self._manifest = manifest
        self._group = group
        self._marked = self._mark(manifest.body)
        self.declared = {*labels_of(self._marked), *cluster.annotations}

    def is_needed(self, live: Object | None) -> bool:
        refuse_if_being_deleted(live)
        if live is None or not self._is_reapplied(live):
            return True
        if self._manifest.owns_whole_spec and self._with_inheritance(live):
            return True
        desired, manager = self._desired(live), self._group.manager
        if self.ref.resource == SECRET and not desired.get("data", {}).items() <= live.get("data", {}).items():
            return True
        return not holds(desired, live, owned_by(live, manager) or None, owned_by_others(live, manager))

    def carry_out(self, live: Object | None) -> Object:
        if live is None:
            return self._create()
        self._check_may_apply(live)
        desired = self._desired(live)
        try:
            after = self._update(live, desired)
        except Refusal as refusal:
            if not refusal.immutable_fields:
                raise
            return self._recreate(live, desired, refusal)
        # The first apply to an object without managedFields shows whose its fields are.
        if not self.cluster.check_mode and self._manifest.owns_whole_spec and self._with_inheritance(after):
            return self._update(after, desired)
        return after

    def _mark(self, body: Object) -> Object:
        labels = {**labels_of(body), **self.cluster.labels, self._group.label: "true"}
        if self._group.applyset_id:
            labels[PART_OF] = self._group.applyset_id
        annotations = {**annotations_of(body), **self.cluster.annotations}
        marked = with_metadata(
            {**body, "metadata": {**body["metadata"], "namespace": self.ref.namespace}}, labels, annotations
        )
        # A hash of a Secret's values would let anyone who can describe it test guesses.
        hashed = {**marked, "data": sorted(marked.get("data", ()))} if self.ref.resource == SECRET else marked
        digest = hashlib.sha256(json.dumps(hashed, sort_keys=True).encode()).hexdigest()[:32]
        return with_metadata(marked, labels, {**annotations, self._group.hash_annotation: digest})

    def _is_reapplied(self, live: Object) -> bool:
        key = self._group.hash_annotation
        return annotations_of(live).get(key) == annotations_of(self._marked)[key]

    def _desired(self, live: Object | None) -> Object:
        desired, ours = self._marked, owned_by(live, self._group.manager)
        is_our_label = dig(ours, "f:metadata", "f:labels", f"f:{MANAGED_BY}") is not None
        if live is None or (is_our_label and labels_of(live).get(MANAGED_BY) == MANAGER):
            desired = with_metadata(desired, {MANAGED_BY: MANAGER, **labels_of(desired)}, annotations_of(desired))
        return _with_live_values(desired, live, ours) if self.ref.resource == SECRET and live else desired

    def _check_may_apply(self, live: Object) -> None:
        self.cluster.check_may_change(live)
        if self._group.applyset_id and labels_of(live).get(PART_OF, self._group.applyset_id) != self._group.applyset_id:
            raise Failure(f"it belongs to another ApplySet; to move it, remove its label {PART_OF}")
        if self.ref.resource != SECRET:
            return
        desired = self._desired(live)
        data = desired.get("data", {})
        if keys := sorted(key for key in Stored(live).write_once_keys & data.keys() if data[key] != live["data"][key]):
            raise Failure(f"a manifest cannot change its write-once keys: {', '.join(keys)}")
        if "ownerReferences" in desired["metadata"] and (
            reason := self._group.why_irreplaceable(self.ref, live, desired)
        ):
            raise Failure(f"a manifest cannot give it an owner, which could get it deleted: {reason}")

    def _with_inheritance(self, live: Object) -> Object | None:
        manifest = self._manifest
        return with_inheritance(live, manifest.body, self._group.manager, whole_spec=manifest.owns_whole_spec)

    def _create(self) -> Object:
        desired = self._desired(None)
        created = self._send(desired, _CREATE_ONLY, None)
        self.changed = True
        return created

    def _update(self, live: Object, desired: Object) -> Object:
        manager, heir = self._group.manager, self._with_inheritance(live)
        if heir and self.cluster.check_mode:
            after = self._predict_with_inheritance(heir, desired)
        else:
            if heir:
                self.api.patch(
                    self.ref, live, {"metadata": {"managedFields": heir["metadata"]["managedFields"]}}, manager
                )
                self.changed = True
            # A Secret's desired form depends on what was read. Other kinds change too often for that precondition.
            fields = ("uid", "resourceVersion") if self.ref.resource == SECRET and not heir else ("uid",)
            after = self._send(desired, {field: live["metadata"][field] for field in fields}, live)
        self.changed |= content_of(after) != content_of(live) or owned_by(after, manager) != owned_by(live, manager)
        return after

    def _send(self, desired: Object, precondition: dict[str, str], live: Object | None) -> Object:
        if self.cluster.check_mode and not self.can_dry_run:
            return self._predict(live, desired)
        body = {**desired, "metadata": {**desired["metadata"], **precondition}}
        return self.write(
            lambda dry_run: self.api.apply(self.ref, body, self._group.manager, dry_run=dry_run),
            lambda: self._predict(live, desired),
        )

    def _predict(self, live: Object | None, desired: Object) -> Object:
        if live is None:
            return desired
        ours, others = owned_by(live, self._group.manager), owned_by_others(live, self._group.manager)
        merged = overlay(desired, live, ours, others, is_reapplied=self._is_reapplied(live))
        predicted = content_of(release(merged, desired, ours, others) if ours else merged)
        self.changed = True
        if self._is_binding and desired.get("roleRef", live["roleRef"]) != live["roleRef"]:
            self.delete(live)
        return predicted

    def _predict_with_inheritance(self, heir: Object, desired: Object) -> Object:
        """A dry run cannot inherit, so it may reject what the real run allows. It does find immutable fields."""
        try:
            self._send(desired, {}, None)
        except Refusal as refusal:
            if refusal.immutable_fields or refusal.reason != "Invalid":
                raise
        ours, others = owned_by(heir, self._group.manager) or {}, owned_by_others(heir, self._group.manager)
        self.changed = True
        return content_of(release(overlay(desired, heir, ours, others, is_reapplied=False), desired, ours, others))

    @property
    def _is_binding(self) -> bool:
        return self.ref.identity[:2] in ((RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding"))

    def _recreate(self, live: Object, desired: Object, refusal: Refusal) -> Object:
        problem = f"{', '.join(refusal.immutable_fields)} cannot change"
        if reason := self._group.why_irreplaceable(self.ref, live, desired):
            raise Failure(f"{problem}, and it cannot be recreated: {reason}")
        if not (self._group.recreate or self._is_binding):
            raise Failure(f"{problem} ({refusal}); set recreate to delete it and create it again")
        self.clear_the_way(live, self._desired(None))
        return self._desired(None) if self.cluster.check_mode else self._create()


def _with_live_values(secret: Object, live: Object, ours: FieldSet | None) -> Object:
    """Keep an apply from emptying a placeholder that was filled in, or dropping a key that has become write-once."""
    stored = live.get("data", {})
    owned = {key for key in stored if dig(ours, "f:data", f"f:{key}") is not None}
    data = {key: value for key, value in secret.get("data", {}).items() if value or key in owned or not stored.get(key)}
    data = {**{key: stored[key] for key in owned & Stored(live).write_once_keys}, **data}
    return {**secret, "data": data} if "data" in secret or data else secret
