"""Writes by create and compare-and-swap, for objects that hold what cannot be made again, and for namespaces.

Server-side apply would overwrite a value that another run has just stored, and delete a key that a request omits.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Optional

from .._input.failure import Failure
from .._objects.fieldsets import sets_on
from .._objects.marks import COPIED_DIGESTS, COPIED_FROM, DECLARED, KEEPER, MANAGED_BY, MANAGER, REWRITTEN, ROTATIONS
from .._objects.resources import (
    NAMESPACE,
    Object,
    Ref,
    annotations_of,
    content_of,
    controller_of,
    is_being_deleted,
    labels_of,
    with_metadata,
    without_keys,
)
from .._objects.stored import json_annotation, read_json_annotation
from .change import Change, Update, refuse_if_being_deleted, run_or_stop
from .context import Context
from .guards import Act, PlannedWrite, check
from .read import read
from .report import AlreadyReported

_MARKS = (DECLARED, ROTATIONS, KEEPER, COPIED_FROM, COPIED_DIGESTS)


# Gives a draft its data, from each read of the object. It replaces nested values, and does not change them in place.
# It returns the data keys that the task declares, if there are any.
Revise = Callable[[Object, Optional[Object]], Optional[Collection[str]]]


class Edit(Change):
    """Writes an object with the data from `revise`, and with the task's labels, annotations and owner.

    `owned` is True to be controlled by the task's owner, False to have no owner, and None to leave that alone.
    `keeper` is the module that acts, for the guards. Nothing is written unless `only_if` holds.
    """

    def __init__(
        self,
        context: Context,
        ref: Ref,
        live: Object | None,
        revise: Revise,
        labels: Mapping[str, str] | None = None,
        *,
        owned: bool | None = None,
        keeper: str | None = None,
        only_if: Callable[[Object | None], bool] = lambda _live: True,
    ) -> None:
        super().__init__(context, ref, live)
        self._revise = revise
        self._labels = {**(labels or {}), **context.labels}
        self._owned = owned
        self._keeper = keeper
        self._only_if = only_if
        self.declared = {*self._labels, *context.annotations}

    def must_recreate(self, _live: Object, _draft: Object) -> bool:
        return False

    def replaced_keys(self, _live: Object, _draft: Object) -> tuple[Collection[str], Collection[str]]:
        """Return, for the guards, the keys of a Secret whose values the write replaces, and those that it may."""
        return (), ()

    def with_marks(self, draft: Object, _live: Object | None) -> Object:
        """Return `draft` with the marks that go along with a write, and are never the reason for one."""
        return draft

    def before_write(self, _live: Object, _draft: Object) -> None:
        """Do what has to be done once the guards have agreed, and before `live` changes."""

    def is_needed(self, live: Object | None) -> bool:
        if not self._only_if(live):
            return False
        refuse_if_being_deleted(live)
        if live is None:
            return True
        draft = self._draft(live)
        if DECLARED in annotations_of(live) or sets_on(live):
            return draft != content_of(live)
        # Taking over someone else's object that is right as it stands must not write to it.
        return _unmarked(draft) != _unmarked(content_of(live))

    def carry_out(self, live: Object | None) -> Object:
        draft = self.with_marks(self._draft(live), live)
        if live is None:
            return self._store(draft, None)
        must_recreate = self.must_recreate(live, draft)
        planned = PlannedWrite(
            Act.OVERWRITE, self.context, self.ref, live, *self.replaced_keys(live, draft), self._keeper
        )
        check(planned)
        self.before_write(live, draft)
        if not must_recreate:
            return self._store(draft, live)
        self.delete_for_recreation(replace(planned, act=Act.RECREATE), draft)
        return draft if self.context.check_mode else self._store(draft, None)

    def _store(self, draft: Object, live: Object | None) -> Object:
        after = self.create_or_patch(live, draft)
        return after if self.context.check_mode else self._note_rewritten_labels(draft, after)

    def _note_rewritten_labels(self, sent: Object, stored: Object) -> Object:
        """Record what an admission webhook has made of our labels, or every run would send them again."""
        labels = labels_of(stored)
        if all(labels.get(key) == labels_of(sent).get(key) for key in self._labels):
            return stored
        rewritten = {key: [value, labels.get(key)] for key, value in self._labels.items() if labels.get(key) != value}
        patch = {"metadata": {"annotations": {REWRITTEN: json_annotation(rewritten)}}}
        return self.api.patch(self.ref, stored, patch, MANAGER)

    def _labels_as_stored(self, live: Object | None) -> dict[str, str]:
        """Return the declared labels, each as a webhook has rewritten it if that is on record."""
        labels = dict(self._labels)
        for key, rewrite in read_json_annotation(live, REWRITTEN, list).items():
            if rewrite == [labels.get(key), labels_of(live).get(key)]:
                labels[key] = rewrite[1]
        return {key: value for key, value in labels.items() if value is not None}

    def _draft(self, live: Object | None) -> Object:
        """Return the object as it should be: `live` without what the last write declared, and with what we do."""
        previous = read_json_annotation(live, DECLARED, list)
        draft = content_of(live) if live else with_metadata(self.ref.blank(), {MANAGED_BY: MANAGER}, {})
        data_keys = self._revise(draft, live) or ()
        draft["metadata"]["ownerReferences"] = self._owner_references(draft)
        labels = {**without_keys(labels_of(draft), previous.get("labels", ())), **self._labels_as_stored(live)}
        if live is None or DECLARED in annotations_of(live):
            # It is not declared, so a run of another project leaves it.
            labels.update(self.context.project_labels)
        annotations = without_keys(annotations_of(draft), previous.get("annotations", ()))
        annotations[DECLARED] = self._declaration(data_keys)
        return with_metadata(draft, labels, {**annotations, **self.context.annotations})

    def _declaration(self, data_keys: Collection[str]) -> str:
        sections = {"data": data_keys, "labels": self._labels, "annotations": self.context.annotations}
        return json_annotation({section: sorted(keys) for section, keys in sections.items() if keys})

    def _owner_references(self, draft: Object) -> list[dict[str, Any]]:
        present: list[dict[str, Any]] = draft["metadata"].get("ownerReferences", [])
        owner = self.context.owner
        if self._owned is False:
            return []
        if not self._owned or owner is None or (controller_of(draft) or {}).get("uid") == owner.uid:
            return present
        if owner.ref.namespace not in (None, self.ref.namespace):
            advice = "use an owner in its own namespace"
            raise Failure(
                f"its owner {owner.ref} is in another namespace, which would get it garbage-collected; {advice}"
            )
        if is_being_deleted(owner.live):
            raise Failure(f"its owner {owner.ref} is being deleted, and would take it along; use an owner that stays")
        reference = {key: owner.live[key] for key in ("apiVersion", "kind")}
        others = [each for each in present if not each.get("controller") and each["uid"] != owner.uid]
        return [*others, {**reference, "name": owner.ref.name, "uid": owner.uid, "controller": True}]


def _unmarked(obj: Object) -> Object:
    return with_metadata(obj, labels_of(obj), without_keys(annotations_of(obj), _MARKS))


def set_entries(draft: Object, entries: Mapping[str, str | None]) -> None:
    """Set these keys of the draft's data, and drop those that are None."""
    if entries:
        merged = {**(draft.get("data") or {}), **entries}
        draft["data"] = {key: value for key, value in merged.items() if value is not None}


def ensure_namespace(context: Context, labels: Mapping[str, str] | None = None) -> None:
    """Create the task's namespace if that was asked for. Of the entries that share it, only the first asks."""
    if not context.create_namespace:
        return
    ref = NAMESPACE.named(context.namespace)

    def created(live: Object | None) -> Object:
        refuse_if_being_deleted(live)
        return live or with_metadata(ref.blank(), {MANAGED_BY: MANAGER, **(labels or {})}, {})

    context.api.cache([ref])
    with context.session.lock_for(ref):
        run_or_stop(context, Update(context, ref, read(context, ref), created))


def ensure_further_namespaces(context: Context, namespaces: Iterable[str]) -> None:
    """Do the same for others than the task's. One that fails is reported, and holds up nothing else."""
    for namespace in namespaces:
        with suppress(AlreadyReported):
            ensure_namespace(replace(context, namespace=namespace))
