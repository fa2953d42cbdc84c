"""The ConfigMap `<name>-generated`, by which a run knows that a missing value was once there."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..._client.api import selector
from ..._client.errors import unless_forbidden
from ..._failure import Failure, about
from ..._input import names
from ..._objects.marks import RECORD_LABEL, REPLACEMENTS
from ..._objects.metadata import annotate, dig, labels_of
from ..._objects.resources import CONFIG_MAP, Object, Ref
from ..._objects.stored import Stored, json_annotation
from ..._secrets.latest import Generation, Trace, select_witnesses
from ..._task.context import Task
from ..._write.change import Removal, run_or_stop
from ..._write.edit import Edit


class Recorded(NamedTuple):
    """A key's entry. The data has its generation, and the annotation REPLACEMENTS what that is above its rotation."""

    generation: int
    rotation: int


def record_of(secret: Ref) -> Ref:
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


def record_traces(secret: Ref, record: Object | None) -> list[Trace]:
    ref = record_of(secret)
    with about(ref):
        entries = entries_of_record(record)
    return [Trace(ref, key, Generation(each.generation), each.rotation) for key, each in entries.items()]


def listed_record(task: Task, secret: Ref) -> Object | None:
    """Return the record that an item with `on_lost: generate` may have from earlier. All items share one request."""

    def by_ref(namespace: str | None) -> dict[Ref, Object] | None:
        return select_witnesses(task, CONFIG_MAP, namespace, selector(RECORD_LABEL))

    found = task.session.once("records", lambda: by_ref(None))
    if found is None:
        found = task.session.once(f"records in {secret.namespace}", lambda: by_ref(secret.namespace))
    return (found or {}).get(record_of(secret))


def extend_record(
    task: Task,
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

    run_or_stop(task, Edit(task, ref, live, revise, RECORD_LABEL, owned=owned))


def delete_record(task: Task, secret: Ref) -> None:
    """Delete the Secret's record, if it has one. Whoever may not read ConfigMaps has never kept one."""
    ref = record_of(secret)
    live = None
    with unless_forbidden():
        live = task.api.get(ref)
    if live and _is_record(live):
        run_or_stop(task, Removal(task, ref, live, only_if=_is_record))


def _is_record(live: Object) -> bool:
    return RECORD_LABEL.items() <= labels_of(live).items()
