"""A chart's Secrets. Any of them may hold the only copy of a password, so none is applied, and none is pruned."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from ...._failure import Failure
from ...._input.pointers import Pointer
from ...._manifests.manifest import Manifest
from ...._manifests.manifest_set import ManifestSet
from ...._objects.marks import GENERATED_AT, KEEPER
from ...._objects.metadata import annotate, annotations_of, dig, labels_of, secret_data, with_metadata
from ...._objects.resources import Object, Ref
from ...._objects.stored import Stored, json_annotation
from ...._secrets.discard import secret_removal
from ...._secrets.replaced import SecretEdit
from ...._task.context import Task
from ...._task.report import Outcome
from ...._write.change import run_all
from ...._write.read import read_all
from .drawn import Place, known_value
from .ownership import MODULE
from .parts import Part
from .record import Record


def list_as_kept(task: Task, refs: Sequence[Ref]) -> None:
    task.report.record(Outcome(ref, "kept") for ref, live in read_all(task, refs).items() if live)


def discard_all(task: Task, refs: Iterable[Ref]) -> None:
    """Delete them, unless a guard objects."""
    found = read_all(task, list(refs)).items()
    task.report.record(
        run_all([secret_removal(task, ref, live, MODULE, lambda stored: stored.given_keys) for ref, live in found])
    )


class SecretWrite(SecretEdit):
    def __init__(
        self,
        task: Task,
        part: Part,
        marked: Manifest,
        live: Object | None,
        record: Record,
        manifest_set: ManifestSet,
        is_overtaken: Callable[[], bool],
    ) -> None:
        body = part.body
        as_declared = replace(task, annotations={**annotations_of(body), **task.annotations, **marked.annotations})
        super().__init__(
            as_declared, part.secret, live, self.revise, {**labels_of(body), **marked.labels}, keeper=MODULE
        )
        self.origin = part.origin
        # A chart may put a hash of the data there.
        self.declared = {*task.labels, *task.annotations}
        self._body = body
        self._key = part.key
        self._record = record
        self._is_overtaken = is_overtaken
        self._label = manifest_set.label
        self._ignored: Collection[Pointer] = manifest_set.ignored_in(part.secret)

    def revise(self, draft: Object, live: Object | None) -> list[str]:
        present, rendered = dig(live, "data") or {}, self._body.get("data") or {}
        # An empty value is a place for a controller to fill.
        ours = {key: value for key, value in rendered.items() if value and not self._is_left_to_others(key, present)}
        data = {**rendered, **present, **ours}
        draft.update({"data": data} if data or "data" in draft else {}, type=self._body.get("type") or "Opaque")
        draft.update({"immutable": True} if self._body.get("immutable") else {})
        annotate(draft, {KEEPER: MODULE})
        # A key that this version has dropped stays, since an earlier one may come back.
        dropped = (key for key in Stored(live).given_keys if key in present and key not in rendered)
        return [*(key for key, value in rendered.items() if value), *dropped]

    def carry_out(self, live: Object | None) -> Object | None:  # type: ignore[override]
        # After the Secret was read, so that a slow run cannot put back the values of an earlier revision.
        if self._is_overtaken():
            return live
        after = super().carry_out(live)
        for key, value in secret_data(after).items():
            if value != secret_data(live).get(key):
                self.task.made_up(value)
        return after

    def finish(self, draft: Object, live: Object | None) -> Object:
        """With the set's label, one list finds it beside the set's members, and the event source watches it."""
        draft = super().finish(draft, live)
        ages = {GENERATED_AT: json_annotation(self._ages(draft, live))}
        return with_metadata(draft, {**labels_of(draft), self._label: "true"}, {**annotations_of(draft), **ages})

    def _ages(self, draft: Object, live: Object | None) -> dict[str, str]:
        """Return when each random value was drawn. The time is empty where that is not known."""
        newest, earlier = self._record.draws
        ages, known = {}, Stored(live).generated_at
        for key, value in (draft.get("data") or {}).items():
            place, is_unchanged = Place(self._key, ("f:data", f"f:{key}")), value == dig(live, "data", key)
            if is_unchanged and (place in newest or key in known or not Stored(live).given_keys):
                ages[key] = known.get(key, "")
            elif (attempt := self._record.attempt) and newest.get(place) == value:
                is_new = earlier.get(place) != value and attempt.event != "rollback"
                ages[key] = attempt.made_at if is_new else ""
        return ages

    def must_recreate(self, live: Object, draft: Object) -> bool:
        if live["type"] != draft["type"]:
            raise Failure(
                f"its type is {live['type']}, and a Secret's type cannot change; save what it holds, and delete it"
            )
        if live.get("immutable") and live.get("data") != draft.get("data"):
            raise Failure("it is immutable, and the chart has other data; save what it holds, and delete it")
        return False

    def keys_to_save(self, stored: Stored) -> Collection[str]:
        earlier = self._record.draws.earlier
        drawn = {
            key
            for key, value in (dig(stored.live, "data") or {}).items()
            if known_value(earlier, Place(self._key, ("f:data", f"f:{key}"))) == value
        }
        return stored.foreign_keys | drawn

    def _is_left_to_others(self, key: str, present: Collection[str]) -> bool:
        return key in present and any(pointer in (("data",), ("data", key)) for pointer in self._ignored)
