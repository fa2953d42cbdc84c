"""The ConfigMap `<name>-generated`, by which `on_lost: fail` knows that a missing value was once there."""

from __future__ import annotations

from collections.abc import Mapping

from ..._client.errors import Refusal
from ..._failure import Failure, about
from ..._input import names
from ..._objects.metadata import DOMAIN, dig, labels_of
from ..._objects.resources import CONFIG_MAP, Object, Ref
from ..._objects.stored import Stored
from ..._task.context import Task
from ..._write.change import Removal, run_or_stop
from ..._write.edit import Edit
from ..._write.read import read
from .fields import Field

_LABEL = {f"{DOMAIN}/record": "generated"}


def record_of(secret: Ref) -> Ref:
    return CONFIG_MAP.named(f"{names.shorten(secret.name, 243)}-generated", secret.namespace)


def rotations_in(record: Object | None) -> dict[str, int]:
    """Return each key that has had a value, with its rotation."""
    if record and not _is_record(record):
        raise Failure("it is someone else's, but on_lost: fail needs its name; rename it or the Secret")
    try:
        return {key: int(number) for key, number in (dig(record, "data") or {}).items()}
    except ValueError:
        raise Failure("it is damaged: each key must have a number; correct or delete it") from None


class Record:
    """Read before the Secret and written after it, so that it never names a value that was not stored."""

    def __init__(self, task: Task, secret: Ref, declared: Mapping[str, Field]) -> None:
        self._task, self._secret, self._ref = task, secret, record_of(secret)
        self._irreplaceable = {key: field for key, field in declared.items() if field.kind in ("generate", "default")}
        self._live = read(task, self._ref)
        with about(self._ref):
            self._rotations = rotations_in(self._live)

    def check_losses(self, stored: Stored) -> None:
        # A batch may have read the Secret first, just before another run made both.
        if self._lost_keys(stored) and (lost := self._lost_keys(Stored(self._task.api.get(self._secret)))):
            raise Failure(
                f"the value of {', '.join(lost)} is lost, and on_lost is fail; "
                f"run restore, or give it up with a rotation above {max(lost.values())}"
            )

    def update(self, rotations: Mapping[str, int], *, owned: bool) -> None:
        entries = {key: rotations.get(key, field.rotation) for key, field in self._irreplaceable.items()}
        extend_record(self._task, self._ref, self._live, entries, owned=owned)

    def _lost_keys(self, stored: Stored) -> dict[str, int]:
        lost = {}
        for key, field in self._irreplaceable.items():
            is_there = stored.data.get(key) or (field.kind == "default" and key in stored.data)
            recorded = max(self._rotations.get(key, -1), stored.rotations.get(key, -1))
            if not is_there and field.rotation <= recorded:
                lost[key] = recorded
        return lost


def extend_record(task: Task, ref: Ref, live: Object | None, entries: Mapping[str, int], *, owned: bool) -> None:
    run_or_stop(task, _Extension(task, ref, live, entries, owned=owned))


def delete_record(task: Task, secret: Ref) -> None:
    """Whoever may not read ConfigMaps has never kept a record."""
    ref = record_of(secret)
    try:
        live = task.api.get(ref)
    except Refusal as refusal:
        if not refusal.lacks_permission:
            raise
        return
    if live and _is_record(live):
        run_or_stop(task, _Deletion(task, ref, live))


def _is_record(live: Object) -> bool:
    return _LABEL.items() <= labels_of(live).items()


class _Extension(Edit):
    def __init__(self, task: Task, ref: Ref, live: Object | None, entries: Mapping[str, int], *, owned: bool) -> None:
        super().__init__(task, ref, live, _LABEL, owned=owned)
        self._entries = entries

    def revise(self, draft: Object, live: Object | None) -> list[str]:
        recorded = rotations_in(live)
        raised = {key: max(number, recorded.get(key, 0)) for key, number in self._entries.items()}
        if raised:
            draft["data"] = {key: str(number) for key, number in {**recorded, **raised}.items()}
        return []


class _Deletion(Removal):
    def is_needed(self, live: Object | None) -> bool:
        return super().is_needed(live) and live is not None and _is_record(live)
