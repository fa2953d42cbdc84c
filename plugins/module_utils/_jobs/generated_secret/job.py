"""The role `generated_secrets`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..._objects.metadata import dig
from ..._objects.resources import Object, Ref
from ..._objects.stored import Stored
from ..._secrets.latest import Trace, generations_of, later_than
from ..._task.context import Task
from ..._task.operation import Params
from ..backup_policy import Backup, BackupPolicy, Readings, backup_name, live_of
from ..credential import Credential, supplied_credentials, write_once_credentials
from ..job import Job
from .operation import OPERATION, check, secret_of, wants
from .record import extend_record, listed_record, record_of, record_traces, rotations_in


@dataclass(frozen=True)
class _Fields(BackupPolicy):
    defaults: Collection[str] = ()

    def versions_to_restore(self, backup: Backup, ref: Ref, found: Readings, /) -> Sequence[Object]:
        """Return the versions with each `default` at its last value, even an empty one: it is left to its editors."""
        versions = backup.versions(backup_name(ref))
        in_turn = [dig(each, "data") or {} for each in (*versions, live_of(found[ref]))]
        last = {key: data[key] for data in in_turn for key in self.defaults if key in data}
        return [
            {**each, "data": {key: last.get(key, value) for key, value in each["data"].items()}} for each in versions
        ]

    def later_than(self, task: Task, ref: Ref, saved: Stored, found: Readings, /) -> list[Trace]:
        record = live_of(found[record_of(ref)]) if self.records else listed_record(task, ref)
        elsewhere = later_than(generations_of(saved), record_traces(ref, record))
        return [*super().later_than(task, ref, saved, found), *elsewhere]

    def after_restore(self, task: Task, restored: Mapping[Ref, Object], found: Readings, /) -> None:
        """Bring the record in line with what was put back. It goes back only if the user named a time or a cluster."""
        for secret, snapshot in restored.items() if self.records else ():
            saved = Stored({"metadata": {"annotations": snapshot["annotations"]}, "data": snapshot["data"]})
            entries = {key: saved.rotations.get(key, 0) for key in self.generated_keys or () if saved.data.get(key)}
            record, live = live_of(found[record_of(secret)]), live_of(found[secret])
            recorded = rotations_in(record)
            news = {
                key: rotation
                for key, rotation in entries.items()
                if key not in recorded or (rotation != recorded[key] and not dig(live, "data", key))
            }
            if news:
                extend_record(task, record_of(secret), record, news, owned=False, may_go_back=True)


def _keeps(item: Params) -> BackupPolicy:
    ref, fields = secret_of(item), item["fields"]
    if not fields:
        return BackupPolicy([ref])
    generated = [key for key, spec in fields.items() if dig(spec, "generate") or dig(spec, "default")]
    together = [(key, of) for key, spec in fields.items() if isinstance(of := dig(spec, "previous_of"), str)]
    records = [record_of(ref)] if item["on_lost"] == "fail" else []
    defaults = [key for key, spec in fields.items() if dig(spec, "default") is not None]
    return _Fields([ref], together, generated, declared_keys=fields, records=records, defaults=defaults)


def _credentials(stored: Stored) -> list[Credential]:
    by_key = {each.key: each for each in write_once_credentials(stored)}
    for supplied in supplied_credentials(stored):
        by_key[supplied.key] = supplied._replace(rotation=stored.write_once_rotations.get(supplied.key))
    return list(by_key.values())


JOB = Job(
    role="generated_secrets",
    module="generated_secret",
    operation=OPERATION,
    check=check,
    wants=wants,
    keeps=_keeps,
    credentials=_credentials,
    outlasts_teardown=True,
    published=("checksum", "generated", "rotated", "public_keys"),
)
