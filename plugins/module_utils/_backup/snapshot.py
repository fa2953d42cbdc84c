"""Copies of kept Secrets, and putting back what they have and the cluster lacks."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from .._input.failure import Failure
from .._objects.marks import ADOPTED, COPIED_ROTATIONS, DECLARED, GENERATED_AT, REPLACEMENTS, ROTATIONS
from .._objects.resources import (
    LAST_APPLIED,
    Object,
    Ref,
    annotations_of,
    dig,
    labels_of,
    with_annotations,
    with_metadata,
    without_keys,
)
from .._objects.stored import (
    Stored,
    json_annotation,
    project_labels,
    read_json_annotation,
    with_adopted,
    without_labels,
)
from .._write.change import Update, refuse_if_being_deleted
from .._write.context import Context

# Each group's data keys are one value.
Groups = Sequence[Collection[str]]

_TLS_PAIR = ("tls.crt", "tls.key")
_JSON_MARKS = {
    DECLARED: list,
    ROTATIONS: int,
    REPLACEMENTS: int,
    GENERATED_AT: str,
    ADOPTED: list,
    COPIED_ROTATIONS: int,
}


def take_snapshot(secret: Object) -> Object:
    """Return a copy without owners: in another cluster their uids would get the Secret garbage-collected."""
    # A restore makes us the last writer of every value, so only the annotation can say which are not ours.
    with suppress(Failure):
        secret = with_adopted(secret, Stored(secret).foreign_keys & Stored(secret).marked_keys)
    return {
        "type": secret["type"],
        "immutable": bool(secret.get("immutable")),
        # It may be restored for another host, whose next run then labels it.
        "labels": labels_of(without_labels(secret, project_labels(secret))),
        "annotations": without_keys(annotations_of(secret), [LAST_APPLIED]),
        "data": secret.get("data") or {},
    }


def merge_snapshots(snapshots: Sequence[Object], together: Groups = ()) -> Object:
    """Return the last, with the write-once values that only earlier ones have and that fit it."""
    merged = snapshots[-1]
    for earlier in reversed(snapshots[:-1]):
        if lost := _fillers(merged["data"], earlier, together):
            marks = _marks_with(stored_in(merged), stored_in(earlier), lost)
            merged = {**merged, "data": {**merged["data"], **lost}, "annotations": {**merged["annotations"], **marks}}
    return merged


def without_values(snapshot: Object, keys: Collection[str], together: Groups) -> Object:
    """Return it without these values, those that are one with them, and the literal ones, which may be made of them."""
    if not keys:
        return snapshot
    gone = {*keys, *(key for group in (_TLS_PAIR, *together) if set(keys).intersection(group) for key in group)}
    return {**snapshot, "data": without_keys(write_once_values(snapshot), gone)}


def write_once_values(snapshot: Object) -> dict[str, str]:
    """Return the data without its literal values, which belong to the task."""
    literal = stored_in(snapshot).given_keys
    return {key: value for key, value in snapshot["data"].items() if value and key not in literal}


def differing_keys(one: Object, other: Object) -> list[str]:
    """Return the write-once keys that both have, with different values."""
    values = write_once_values(other)
    return sorted(key for key, value in write_once_values(one).items() if values.get(key, value) != value)


def changed_without_rotation(before: Object, after: Object) -> list[str]:
    old, new = stored_in(before).generations, stored_in(after).generations
    return [key for key in differing_keys(before, after) if new.get(key, 0) <= old.get(key, 0)]


def check_marks(secret: Object | None) -> None:
    """Raise Failure if an annotation that says how to keep the values is damaged."""
    read_json_annotation(secret, DECLARED, list)
    read_json_annotation(secret, ROTATIONS, int)
    read_json_annotation(secret, REPLACEMENTS, int)


class Restoration(Update):
    """Creates a Secret from a snapshot, or adds the values that it lacks. It replaces no value."""

    def __init__(self, context: Context, ref: Ref, live: Object | None, snapshot: Object, together: Groups) -> None:
        super().__init__(context, ref, live, self._restored)
        self.snapshot = snapshot
        self._together = together
        self._saved = stored_in(snapshot)

    def conflicts(self, live: Object | None) -> list[str]:
        """Return the keys that have another value now. Literal values belong to the task, and cannot conflict."""
        stored = Stored(live)
        literal = set(stored.given_keys) & set(self._saved.given_keys)
        return sorted(
            key
            for key, value in self._saved.data.items()
            if value and stored.data.get(key, value) != value and key not in literal
        )

    def left_out(self, live: Object | None) -> list[str]:
        """Return the saved keys that the Secret still lacks, because they belong with another value than it has."""
        return sorted(key for key in write_once_values(self.snapshot) if not dig(live, "data", key))

    def _restored(self, live: Object | None) -> Object | None:
        refuse_if_being_deleted(live)
        snapshot = self.snapshot
        if live is None:
            content = {key: snapshot[key] for key in ("type", "immutable", "data") if snapshot.get(key)}
            return {**with_metadata(self.ref.blank(), snapshot["labels"], snapshot["annotations"]), **content}
        if not (missing := _fillers(live.get("data") or {}, snapshot, self._together)):
            return None
        if live.get("immutable"):
            raise Failure("it is immutable and lacks a saved value; save what it holds, and delete it")
        marked = with_annotations(live, _marks_with(Stored(live), self._saved, missing))
        return {**marked, "data": {**(live.get("data") or {}), **missing}}


def _fillers(data: Mapping[str, str], snapshot: Object, together: Groups) -> dict[str, str]:
    """Return the snapshot's write-once values that `data` lacks.

    A key of a group is taken only if the snapshot also has all that `data` has of that group. Literal values are never
    taken, since the task may have dropped them on purpose.
    """
    differing = {key for key, value in data.items() if value and value != snapshot["data"].get(key)}
    unfit = {key for group in (_TLS_PAIR, *together) if differing.intersection(group) for key in group}
    return {key: value for key, value in write_once_values(snapshot).items() if not (data.get(key) or key in unfit)}


def stored_in(snapshot: Object) -> Stored:
    """Read a snapshot, and a damaged annotation as none: in a backup it cannot be corrected."""
    marks = dict(snapshot["annotations"])
    for key, value_type in _JSON_MARKS.items():
        try:
            read_json_annotation({"metadata": {"annotations": marks}}, key, value_type)
        except Failure:
            del marks[key]
    return Stored({"metadata": {"annotations": marks}, "data": snapshot["data"]})


def _marks_with(present: Stored, saved: Stored, keys: Collection[str]) -> dict[str, str]:
    """Return the annotations of `present` that change once it has these keys from `saved`."""

    def taken(ours: Mapping[str, object], theirs: Mapping[str, object]) -> dict[str, object]:
        staying = without_keys(ours, keys)
        return {**staying, **{key: each for key, each in theirs.items() if key in keys}}

    adopted = sorted((present.adopted_keys - set(keys)) | (saved.adopted_keys & set(keys)))
    marks = {
        ROTATIONS: {**present.rotations, **{key: each for key, each in saved.rotations.items() if key in keys}},
        REPLACEMENTS: taken(present.replacements, saved.replacements),
        GENERATED_AT: taken(present.generated_at, saved.generated_at),
        ADOPTED: {"data": adopted} if adopted else {},
    }
    return {name: json_annotation(mark) for name, mark in marks.items() if mark or name in annotations_of(present.live)}
