"""The ConfigMap `<name>-generated`, by which `on_lost: fail` knows that a missing value was once there."""

from __future__ import annotations

from collections.abc import Mapping

from ..._client.api import selector
from ..._client.errors import Refusal
from ..._failure import Failure, about
from ..._input import names
from ..._objects.metadata import DOMAIN, dig, labels_of
from ..._objects.resources import CONFIG_MAP, Object, Ref
from ..._secrets.latest import Generation, Trace, select_witnesses
from ..._task.context import Task
from ..._write.change import Removal, run_or_stop
from ..._write.edit import RecordEdit

RECORD_LABEL = {f"{DOMAIN}/record": "generated"}


def record_of(secret: Ref) -> Ref:
    return CONFIG_MAP.named(f"{names.shorten(secret.name, 243)}-generated", secret.namespace)


def rotations_in(record: Object | None) -> dict[str, int]:
    """Return each key that has had a value, with its generation."""
    if record and not _is_record(record):
        raise Failure("it is someone else's, but on_lost: fail needs its name; rename it or the Secret")
    try:
        return {key: int(number) for key, number in (dig(record, "data") or {}).items()}
    except ValueError:
        raise Failure("it is damaged: each key must have a number; correct or delete it") from None


def record_traces(secret: Ref, record: Object | None) -> list[Trace]:
    with about(record_of(secret)):
        return [Trace(record_of(secret), key, Generation(each)) for key, each in rotations_in(record).items()]


def listed_record(task: Task, secret: Ref) -> Object | None:
    """Return the record that an item without `on_lost: fail` may have from earlier. All items share one request."""

    def by_ref(namespace: str | None) -> dict[Ref, Object] | None:
        return select_witnesses(task, CONFIG_MAP, namespace, selector(RECORD_LABEL))

    found = task.session.once("records", lambda: by_ref(None))
    if found is None:
        found = task.session.once(f"records in {secret.namespace}", lambda: by_ref(secret.namespace))
    return (found or {}).get(record_of(secret))


def extend_record(
    task: Task, ref: Ref, live: Object | None, entries: Mapping[str, int], *, owned: bool, may_go_back: bool = False
) -> None:
    def updates(record: Object | None) -> dict[str, str]:
        recorded = rotations_in(record)
        return {key: str(max(each, 0 if may_go_back else recorded.get(key, 0))) for key, each in entries.items()}

    run_or_stop(task, RecordEdit(task, ref, live, RECORD_LABEL, updates, owned=owned))


def delete_record(task: Task, secret: Ref) -> None:
    """Delete the Secret's record, if it has one. Whoever may not read ConfigMaps has never kept one."""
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
    return RECORD_LABEL.items() <= labels_of(live).items()


class _Deletion(Removal):
    def is_needed(self, live: Object | None) -> bool:
        return super().is_needed(live) and live is not None and _is_record(live)
