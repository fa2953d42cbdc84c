"""How backup, restore and `credentials` see `<name>-users`. It is one value, whatever its stage."""

from __future__ import annotations

from datetime import datetime

from ...._objects.resources import Ref
from ...._objects.stored import Stored
from ...._secrets.latest import Generation, Trace, later_than
from ...._secrets.logins import traces_in_cluster
from ...._task.context import Task
from ...backup_policy import BackupPolicy, Readings
from ...credential import Credential
from ..record import listed_record, record_traces
from .fields import TwoUsers
from .state import DATA_KEYS, IDLE_PASSWORD, PASSWORD, State
from .store import record_key


class KeptUsers(BackupPolicy):
    def __init__(self, field: TwoUsers) -> None:
        self._field = field
        super().__init__(
            [field.home],
            [DATA_KEYS],
            generated_keys=[PASSWORD],
            check=State.of,
            is_due=self._is_due,
            moving_keys=(PASSWORD, IDLE_PASSWORD),
        )

    def later_than(self, task: Task, ref: Ref, saved: Stored, _found: Readings, /) -> list[Trace]:
        secret = self._field.secret
        recorded = (
            each for each in record_traces(secret, listed_record(task, secret)) if each.key == record_key(self._field)
        )
        traces = (each._replace(key=PASSWORD) for each in (*recorded, *traces_in_cluster(task, ref.place)))
        return later_than({PASSWORD: Generation(saved.generations.get(PASSWORD, 0))}, traces)

    def _is_due(self, stored: Stored, rotate_before: datetime | None) -> bool:
        state, field = State.of(stored), self._field
        is_older = state.is_older(field.due_before(rotate_before)) and state.stage in (None, "retire")
        return field.rotation > state.rotation or is_older


def credentials(stored: Stored) -> list[Credential]:
    state = State.of(stored)
    stage = f", stage {state.stage}" if state.stage else ""
    return [
        Credential(key, state.rotation, account.made_at, note=f"user {account.user}{stage}").at_stage(state.stage)
        for key, account in ((PASSWORD, state.present), (IDLE_PASSWORD, state.idle))
    ]
