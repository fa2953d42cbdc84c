"""A Secret as the cluster has it, and the annotations that say how each of its values came about."""

from __future__ import annotations

import json
from collections.abc import Container, Iterable
from datetime import datetime
from functools import cached_property
from typing import Any

from .._input import times
from .._input.failure import Failure
from .fieldsets import entries_of
from .marks import (
    ADOPTED,
    COPIED_DIGESTS,
    COPIED_FROM,
    DECLARED,
    GENERATED_AT,
    MANAGER,
    PROJECT_LABEL_START,
    REPLACEMENTS,
    ROTATIONS,
)
from .resources import (
    SECRET,
    Object,
    Ref,
    annotations_of,
    dig,
    digest,
    labels_of,
    secret_data,
    with_metadata,
    without_keys,
)

_LISTS_OF_KEYS = (DECLARED, ADOPTED)
_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


class Stored:
    """Our annotations on a Secret or a ConfigMap, and a Secret's decoded data. `live` is None if it is missing."""

    def __init__(self, live: Object | None) -> None:
        self.live = live

    @cached_property
    def data(self) -> dict[str, bytes]:
        return secret_data(self.live)

    @cached_property
    def rotations(self) -> dict[str, int]:
        return read_json_annotation(self.live, ROTATIONS, int)

    @cached_property
    def replacements(self) -> dict[str, int]:
        return read_json_annotation(self.live, REPLACEMENTS, int)

    @cached_property
    def generations(self) -> dict[str, int]:
        """For each key in `rotations`, a number that every replacement of its value has raised."""
        return {key: rotation + self.replacements.get(key, 0) for key, rotation in self.rotations.items()}

    @cached_property
    def generated_at(self) -> dict[str, str]:
        return read_json_annotation(self.live, GENERATED_AT, str)

    @cached_property
    def given_keys(self) -> list[str]:
        """The keys whose values each run enforces. The annotation DECLARED lists them."""
        return list(read_json_annotation(self.live, DECLARED, list).get("data", ()))

    @cached_property
    def adopted_keys(self) -> set[str]:
        """The keys that we keep, and whose values someone else made."""
        return set(read_json_annotation(self.live, ADOPTED, list).get("data", ()))

    @property
    def copied_digests(self) -> dict[str, str]:
        return read_json_annotation(self.live, COPIED_DIGESTS, str)

    @property
    def sources(self) -> list[Ref]:
        """The Secrets that it has copies from."""
        return SECRET.listed_in(annotations_of(self.live).get(COPIED_FROM, ""))

    @property
    def write_once_keys(self) -> set[str]:
        """The keys whose values only a rotation replaces. The annotation ROTATIONS lists them."""
        return (self.rotations.keys() & self.data.keys()) - set(self.given_keys)

    @property
    def write_once_generations(self) -> dict[str, int]:
        return {key: self.generations[key] for key in self.write_once_keys}

    @property
    def marked_keys(self) -> set[str]:
        """The keys that a task has named, whether given or write-once."""
        return {*self.rotations, *self.given_keys}

    @cached_property
    def foreign_keys(self) -> set[str]:
        """The keys whose values we did not make. Overwriting, `absent` and `teardown` all go by this.

        A value is ours only if a task has named its key, we were the last to write it, and it was not adopted.
        """
        ours = (keys_written_by_us(self.live) & self.marked_keys) - self.adopted_keys
        return {key for key, value in self.data.items() if value and key not in ours}

    def is_ours(self, key: str) -> bool:
        return bool(self.data.get(key)) and key not in self.foreign_keys

    def was_generated(self, key: str) -> bool:
        """Say whether the value is one that we generated, and that nobody has edited since."""
        return self.is_ours(key) and key in self.write_once_keys

    def made_at(self, key: str) -> datetime | None:
        """Return when the value was made, if that is on record and nobody has edited it since."""
        # The server records no writers of an object whose managedFields were cleared.
        is_edited = key in (self.foreign_keys if entries_of(self.live) else self.adopted_keys)
        recorded = None if is_edited else self.generated_at.get(key)
        return times.from_text(recorded) if recorded else None

    def is_due(self, key: str, rotation: int, rotate_before: datetime | None) -> bool:
        """Say whether a task with these two options would replace the value."""
        return rotation > self.rotations.get(key, 0) or self.is_older(key, rotate_before)

    def is_older(self, key: str, moment: datetime | None) -> bool:
        return moment is not None and times.is_before(self.made_at(key), moment)


def digests_of(values: Iterable[tuple[Ref, str, bytes]]) -> dict[str, str]:
    """Return these values of Secrets' keys as COPIED_DIGESTS has them."""
    return {f"{ref.place}/{key}": digest(value.hex()) for ref, key, value in values}


def keys_written_by_us(live: Object | None) -> set[str]:
    """Return the data keys of a Secret or a ConfigMap that we were the last to write, other than through a set."""
    entries = (entry for entry in entries_of(live) if entry["manager"] == MANAGER)
    return {step[2:] for entry in entries for step in dig(entry, "fieldsV1", "f:data") or () if step != "."}


def as_written_by_us(predicted: Object, before: Object | None) -> Object:
    """Return check mode's prediction with what the server would record: that we wrote the keys which have changed."""
    keys = [key for key, value in (predicted.get("data") or {}).items() if value != dig(before, "data", key)]
    entry = {"manager": MANAGER, "operation": "Update", "apiVersion": predicted["apiVersion"]}
    written = [{**entry, "fieldsV1": {"f:data": {f"f:{key}": {} for key in keys}}}] if keys else []
    managers = [*(dig(before, "metadata", "managedFields") or ()), *written]
    return {**predicted, "metadata": {**predicted["metadata"], "managedFields": managers}}


def with_adopted(secret: Object, keys: Iterable[str]) -> Object:
    annotations = without_keys(annotations_of(secret), [ADOPTED])
    if keys := sorted(keys):
        annotations[ADOPTED] = json_annotation({"data": keys})
    return with_metadata(secret, labels_of(secret), annotations)


def read_json_annotation(obj: Object | None, key: str, value_type: type) -> dict[str, Any]:
    """Return the mapping in one of our annotations, whose values have `value_type`. Empty if it is not there."""
    text = annotations_of(obj).get(key)
    if text is None:
        return {}
    try:
        found = json.loads(text)
    except ValueError:
        found = None
    if not isinstance(found, dict) or not all(isinstance(value, value_type) for value in found.values()):
        raise damaged(key)
    if key in _LISTS_OF_KEYS and not all(isinstance(each, str) for keys in found.values() for each in keys):
        raise damaged(key)
    return found


def damaged(key: str) -> Failure:
    return Failure(f"its annotation {key} is damaged; correct or remove it")


def json_annotation(value: object) -> str:
    return _ENCODER.encode(value)


def project_labels(obj: Object | None) -> dict[str, str]:
    return {key: value for key, value in labels_of(obj).items() if key.startswith(PROJECT_LABEL_START)}


def without_labels(obj: Object, keys: Container[str]) -> Object:
    return with_metadata(obj, without_keys(labels_of(obj), keys), annotations_of(obj))
