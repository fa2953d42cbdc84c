"""The ConfigMap `NAME-generated`, by which a run knows that a missing value was once there, and `on_lost`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from ..._client.api import selector
from ..._client.errors import unless_forbidden
from ..._input import names
from ..._input.failure import Failure, about
from ..._objects.marks import ON_LOST, RECORD_LABEL, REPLACEMENTS
from ..._objects.resources import CONFIG_MAP, Object, Ref, annotate, annotations_of, dig, labels_of
from ..._objects.stored import Stored, json_annotation
from ..._secrets.versions import (
    Generation,
    SeenVersion,
    as_recorded,
    generations_of,
    highest_rotation,
    later_than,
    recorded_by,
    select_if_allowed,
    versions_in_copies,
    versions_in_own_marks,
)
from ..._write.change import Removal, run_or_stop
from ..._write.context import Context
from ..._write.edit import Edit
from ..._write.read import read
from .kinds import Default, Field


class Recorded(NamedTuple):
    """A key's entry. The data has its generation, and the annotation REPLACEMENTS what that is above its rotation."""

    generation: int
    rotation: int


def generated_record_of(secret: Ref) -> Ref:
    return CONFIG_MAP.named(f"{names.shorten(secret.name, 243)}-generated", secret.namespace)


def entries_of_record(record: Object | None) -> dict[str, Recorded]:
    """Return each key that has had a value."""
    if record and not _is_record(record):
        raise Failure(
            "it is someone else's, but the record of generated values needs its name; "
            "rename it or the Secret, or set on_lost: generate"
        )
    try:
        generations = {key: int(number) for key, number in (dig(record, "data") or {}).items()}
    except ValueError:
        raise Failure("it is damaged: each key must have a number; correct or delete it") from None
    replacements = Stored(record).replacements
    return {key: Recorded(each, each - replacements.get(key, 0)) for key, each in generations.items()}


def entries_for(stored: Stored, keys: Iterable[str]) -> dict[str, Recorded]:
    return {key: Recorded(stored.generations.get(key, 0), stored.rotations.get(key, 0)) for key in keys}


def versions_in_record(secret: Ref, record: Object | None) -> list[SeenVersion]:
    ref = generated_record_of(secret)
    with about(ref):
        entries = entries_of_record(record)
    return [SeenVersion(ref, key, Generation(each.generation), each.rotation) for key, each in entries.items()]


def listed_record(context: Context, secret: Ref) -> Object | None:
    """Return the record that an item with `on_lost: generate` may have from earlier. All items share one request."""

    def by_ref(namespace: str | None) -> dict[Ref, Object] | None:
        return select_if_allowed(context, CONFIG_MAP, namespace, selector(RECORD_LABEL))

    found = context.session.once("records", lambda: by_ref(None))
    if found is None:
        found = context.session.once(f"records in {secret.namespace}", lambda: by_ref(secret.namespace))
    return (found or {}).get(generated_record_of(secret))


def extend_record(
    context: Context,
    ref: Ref,
    live: Object | None,
    entries: Mapping[str, Recorded],
    *,
    owned: bool | None,
    may_go_back: bool = False,
) -> None:
    """Add `entries` to the record. Unless it `may_go_back`, no generation in it is lowered."""

    def revise(draft: Object, record: Object | None) -> None:
        merged = entries_of_record(record)
        for key, new in entries.items():
            old = merged.get(key, new)
            is_latest = may_go_back or new.generation >= old.generation
            merged[key] = new if is_latest else Recorded(old.generation, max(old.rotation, new.rotation))
        draft["data"] = {key: str(each.generation) for key, each in merged.items()}
        replacements = {
            key: generation - rotation for key, (generation, rotation) in merged.items() if generation > rotation
        }
        if replacements != Stored(record).replacements:
            annotate(draft, {REPLACEMENTS: json_annotation(replacements)})

    run_or_stop(context, Edit(context, ref, live, revise, RECORD_LABEL, owned=owned))


def delete_record(context: Context, secret: Ref) -> None:
    """Delete the Secret's record, if it has one. Whoever may not read ConfigMaps has never kept one."""
    ref = generated_record_of(secret)
    live = None
    with unless_forbidden():
        live = context.api.get(ref)
    if live and _is_record(live):
        run_or_stop(context, Removal(context, ref, live, only_if=_is_record))


def _is_record(live: Object) -> bool:
    return RECORD_LABEL.items() <= labels_of(live).items()


class Losses:
    """Finds lost values. The record is read before the Secret and written after it, so it names only stored ones."""

    def __init__(
        self,
        context: Context,
        secret: Ref,
        declared: Mapping[str, Field],
        rotate_before: datetime | None,
        *,
        must_fail: bool,
    ) -> None:
        self._rotate_before = rotate_before
        self._context = context
        self._secret = secret
        self.must_fail = must_fail
        self._irreplaceable = {key: field for key, field in declared.items() if field.is_write_once}
        self._record: Object | None = read(context, generated_record_of(secret)) if must_fail else None
        self._recorded = versions_in_record(secret, self._record)
        self._lost: list[SeenVersion] = []
        # For each lost value that the item gives up, the generation that the new value must have.
        self.lowest_generations: dict[str, int] = {}

    @property
    def annotations(self) -> dict[str, str]:
        return {ON_LOST: "fail" if self.must_fail else ""}

    def check(self, stored: Stored) -> None:
        """Raise Failure if the run would make another value in the place of one that is lost, or use an older one."""
        self._lost = self._versions_of_missing(stored)
        if not self.must_fail:
            return
        gone = [*self._lost, *self._later_than(stored)]
        if not self._not_given_up(gone):
            self.lowest_generations = {
                each.key: each.generation.number + 1 for each in sorted(gone, key=lambda each: each.generation)
            }
            return
        # A batch may have read the Secret first, just before another run wrote it and its record.
        stored = Stored(self._context.api.fresh(self._secret))
        if lost := self._not_given_up(self._versions_of_missing(stored)):
            raise Failure(
                f"the value of {_keys(lost)} is lost; run restore with a backup of "
                f"{as_recorded(lost)}, or give it up with a rotation above {highest_rotation(lost)}"
            )
        if later := self._not_given_up(self._later_than(stored)):
            raise Failure(
                f"its {_keys(later)} is older than {as_recorded(later)}; delete it and restore a newer backup, or "
                f"give that up with a rotation above {highest_rotation(later)}. To go back, delete {recorded_by(later)}"
            )

    def recorded(self, *, allow_request: bool = True) -> list[SeenVersion]:
        """Return what the record shows. With `on_lost: generate` it is from earlier, and costs a request."""
        if self.must_fail or not allow_request:
            return self._recorded
        return versions_in_record(self._secret, listed_record(self._context, self._secret))

    def conclude(
        self, stored: Stored, generated: Collection[str], more: Mapping[str, Recorded], *, owned: bool | None
    ) -> None:
        """Record the values that the Secret now has, or without a record warn of those that were made anew."""
        if self.must_fail:
            # The record of a value from before 2.0.0, or of someone else's, is left to the next `site`.
            if ON_LOST in annotations_of(stored.live) or not self._context.is_drift:
                entries = {**entries_for(stored, self._irreplaceable), **more}
                extend_record(self._context, generated_record_of(self._secret), self._record, entries, owned=owned)
        elif lost := [seen for seen in self._lost if seen.key in generated]:
            self._context.report.warn(
                f"{self._secret}: the value of {_keys(lost)} was lost, as {recorded_by(lost)} shows, "
                "so it gets a new one"
            )

    def _versions_of_missing(self, stored: Stored) -> list[SeenVersion]:
        missing = {
            key
            for key, field in self._irreplaceable.items()
            if not (stored.data.get(key) or (isinstance(field, Default) and key in stored.data))
        }
        if not missing:
            return []
        context, secret = self._context, self._secret
        copied = versions_in_copies(context, secret, () if stored.live else missing)
        return [
            seen for seen in (*versions_in_own_marks(secret, stored), *self.recorded(), *copied) if seen.key in missing
        ]

    def _later_than(self, stored: Stored) -> list[SeenVersion]:
        current = {key: each for key, each in generations_of(stored).items() if key in self._irreplaceable}
        # A converged run does not look for copies.
        would_rotate = any(self._irreplaceable[key].is_due(stored, self._rotate_before) for key in current)
        copied = versions_in_copies(self._context, self._secret) if would_rotate else []
        return later_than(current, [*self._recorded, *copied])

    def _not_given_up(self, seen_versions: list[SeenVersion]) -> list[SeenVersion]:
        """Return the versions that still count. A `rotation` above all versions of a value gives that value up."""
        by_key = {
            key: [each for each in seen_versions if each.key == key] for key in {each.key for each in seen_versions}
        }
        return [
            each
            for each in seen_versions
            if self._irreplaceable[each.key].rotation <= highest_rotation(by_key[each.key])
        ]


def _keys(seen_versions: list[SeenVersion]) -> str:
    return ", ".join(sorted({seen.key for seen in seen_versions}))
