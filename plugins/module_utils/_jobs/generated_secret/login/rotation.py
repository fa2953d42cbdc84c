"""One run of a login: its users, the Secrets that follow them, and the next stage of a rotation if that may start."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from ...._objects.resources import Ref
from ...._objects.stored import Stored
from ...._rollout.stages import Stages
from ...._secrets.keep import KeptSecret, keep
from ...._secrets.logins import Logins, logins_in
from ...._secrets.values import Fields, Given
from ...._task.context import Task
from ...._write.namespace import ensure_namespace
from ..hashes import hashed
from ..progress import NewValue, Progress
from .fields import HTPASSWD_KEY, TwoUsers
from .origin import state_mark
from .state import STAGES, State
from .store import MODULE, Store

_STAGES = Stages(STAGES, {"switch": "when no client outside the cluster has the former user, set rotate_until: retire"})


class Timing(NamedTuple):
    rotate_before: datetime | None
    settle: int | None
    wait_timeout: float


class Rotation:
    """It takes one step in a run, since the servers' and the clients' items have to follow each."""

    def __init__(self, task: Task, field: TwoUsers, store: Store, timing: Timing) -> None:
        self._task = task
        self._field = field
        self._store = store
        self._timing = timing
        self._line = lru_cache(maxsize=None)(hashed)
        self.state: State

    def run(self, keep_the_clients: Callable[[], None]) -> None:
        task = self._task
        ensure_namespace(task)
        obstacle, has_passed = None, False
        while True:
            self.state = self._store.begin(self._timing.rotate_before)
            self._report("correct the errors, and run again", is_held=True)
            for ref in self._field.accepted:
                self._keep_accepted(ref)
            keep_the_clients()
            task.report.stop_if_failed()
            if self.state.stage is None or has_passed or any(each.changed for each in task.report.outcomes):
                break
            if request := self._why_asked_to_stop():
                self._report(request, is_held=True)
                return
            if task.gets_another_turn:
                break
            if obstacle := Progress(task, self._new_value()).obstacle(*self._timing[1:]):
                task.report.warn(f"the rotation of {self._field.secret} is held: {obstacle}")
                break
            self._store.advance(self.state)
            has_passed = True
        self._report(f"{obstacle}; then run again" if obstacle else self._what_follows(), is_held=bool(obstacle))

    def present_after(self, output: Stored) -> tuple[Given, Given]:
        """Return the clients' user and password."""
        state = self._state_after(output)
        rotation = 0 if state.stage == "accept" else state.rotation
        user = Given(state.present.user.encode(), overrides=True)
        return user, Given(state.present.password, overrides=True, rotation=rotation)

    def marks(self) -> tuple[Logins, str]:
        return {self._field.home.place: self.state.generation}, state_mark(self.state)

    def _state_after(self, output: Stored) -> State:
        """Return a state that is no older than the output, so that a slow run cannot put back an earlier one."""
        if not self.marks()[0].items() <= logins_in([output.live]).items():
            self.state = self._store.read()
        return self.state

    def _keep_accepted(self, ref: Ref) -> None:
        def fields(stored: Stored) -> Fields:
            state = self._state_after(stored)
            passwords = dict(sorted((each.user, each.password) for each in (state.present, state.idle)))
            if self._field.has_htpasswd:
                present = stored.data.get(HTPASSWD_KEY, b"")
                text = b"".join(self._line(user, password, present) + b"\n" for user, password in passwords.items())
                passwords[HTPASSWD_KEY] = text if text == present else self._task.made_up(text)
            return {key: Given(value) for key, value in passwords.items()}

        secret = KeptSecret(ref.name, fields, keeper=MODULE, copied_from=[self._field.home], login_marks=self.marks)
        keep(replace(self._task, namespace=ref.namespace or ""), secret)

    def _new_value(self) -> NewValue:
        field, state = self._field, self.state
        present, idle = (each.password.decode(errors="replace") for each in (state.present, state.idle))
        value = NewValue(field.secret, field.home.place, state.generation, [idle], excluded=[field.home])
        if state.stage == "switch":
            return value._replace(texts=[present], former=idle, excluded=[field.home, *field.accepted])
        servers = {server: field.accepted_in(server.namespace) for server in field.servers}
        return value._replace(servers=servers, waits_for_other_pods=state.stage == "accept")

    def _why_asked_to_stop(self) -> str | None:
        state, field = self.state, self._field
        return _STAGES.next_step_for_user(state.stage or STAGES[-1], state.rotation, field.rotation, field.rotate_until)

    def _what_follows(self) -> str:
        if request := self._why_asked_to_stop():
            return request
        stage = self.state.stage or STAGES[-1]
        rest = STAGES[STAGES.index(stage) + 1 : STAGES.index(self._field.rotate_until) + 1]
        awaited = "the clients have rolled" if stage == "switch" else "its servers have taken the new password"
        return f"when {awaited}, the next run {'goes on with ' + ' and then '.join(rest) if rest else 'ends it'}"

    def _report(self, next_step: str, *, is_held: bool) -> None:
        state, report = self.state, self._task.report
        report.values.update(
            user=state.present.user,
            rotation=state.rotation,
            stage=state.stage,
            pending=bool(state.stage),
            held=bool(state.stage) and is_held,
            next_step=next_step if state.stage else None,
        )
