"""The role `generated_secrets`."""

from __future__ import annotations

from collections.abc import Mapping

from ..._objects.metadata import dig
from ..._objects.resources import Object, Ref
from ..._objects.stored import Stored
from ..._task.context import Task
from ..._task.operation import Params
from ..job import Job
from ..keeping import Keeping, Readings, live_of
from .operation import OPERATION, check, secret_of
from .record import extend_record, record_of, rotations_in


class _Recorded(Keeping):
    def after_restore(self, task: Task, restored: Mapping[Ref, Object], found: Readings, /) -> None:
        for secret, snapshot in restored.items():
            saved = Stored({"metadata": {"annotations": snapshot["annotations"]}, "data": snapshot["data"]})
            entries = {key: saved.rotations.get(key, 0) for key in self.generated_keys or () if saved.data.get(key)}
            record = live_of(found[record_of(secret)])
            if entries.keys() - rotations_in(record).keys():
                extend_record(task, record_of(secret), record, entries, owned=False)


def _keeps(item: Params) -> Keeping:
    ref, fields = secret_of(item), item["fields"]
    if not fields:
        return Keeping([ref])
    generated = [key for key, spec in fields.items() if dig(spec, "generate") or dig(spec, "default")]
    together = [(key, of) for key, spec in fields.items() if isinstance(of := dig(spec, "previous_of"), str)]
    if item["on_lost"] == "fail":
        return _Recorded([ref], together, generated, declared_keys=fields, records=[record_of(ref)])
    return Keeping([ref], together, generated, declared_keys=fields)


JOB = Job(
    role="generated_secrets",
    module="generated_secret",
    operation=OPERATION,
    check=check,
    keeps=_keeps,
    outlasts_teardown=True,
    published=("checksum", "generated", "rotated", "public_keys"),
)
