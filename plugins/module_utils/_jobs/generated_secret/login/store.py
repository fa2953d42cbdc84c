"""Reads and writes `<name>-users`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from ...._failure import Failure, about
from ...._input import times
from ...._input.text import to_base64
from ...._objects.marks import KEEPER
from ...._objects.metadata import annotate, annotations_of, secret_data
from ...._objects.resources import Object, Ref
from ...._objects.stored import Stored
from ...._rollout.stages import StateStore
from ...._secrets.latest import Generation, Trace, later_than, what_they_show, witnesses
from ...._secrets.logins import login_traces, mark_logins, traces_in_cluster
from ...._task.context import Task
from ...._write.edit import set_entries
from ...._write.read import read_all
from ..losses import Losses
from .fields import TwoUsers
from .origin import Origin
from .state import DATA_KEYS, Account, State

MODULE = "generated_secret"


def record_key(field: TwoUsers) -> str:
    """Return its key in the record of generated values."""
    return f"{field.key[:247]}.users"


class Store(StateStore[State]):
    def __init__(self, task: Task, field: TwoUsers, user_key: str | None, losses: Losses) -> None:
        super().__init__(task, field.home, State.of, MODULE, DATA_KEYS)
        self._field = field
        self._user_key = user_key
        self._losses = losses
        self._name = field.home.place
        # Made once for all attempts, so that a write whose reply was lost can be recognised.
        self._made: dict[str, Account] = {}
        self._outputs: Mapping[Ref, Object | None] = {}

    def begin(self, rotate_before: datetime | None) -> State:
        """Create the Secret, or start the rotation that is asked for, and return the state after that."""
        field = self._field
        found = read_all(self._task, [field.secret, *field.accepted, field.home])
        self.live, self._outputs, self._made = found.pop(field.home), found, {}
        for ref in field.accepted:
            if secret_data(found[ref]) and not login_traces(self._name, {ref: found[ref]}):
                raise Failure(f"{ref} is someone else's, but users needs its name; give the item another")
        with about(field.home):
            if self.live is None or self._later_than(self._state_in(self.live), self._near_traces()):
                # A batch may have read it before the others, just before another run wrote them all.
                self.live = self._task.api.fresh(field.home)
        return self._write(lambda live: self._begun(live, field.due_before(rotate_before)))

    def advance(self, passed: State) -> State:
        """Take the next step, unless another run has."""

        self._made = {}
        return self._step(passed, lambda state: state.advanced(self._renewed))

    def _put(self, state: State, draft: Object, _live: Object | None) -> None:
        annotate(draft, state.annotations)
        mark_logins(draft, {self._name: state.generation})
        set_entries(draft, {key: to_base64(value) for key, value in state.data.items()})
        draft.setdefault("type", "Opaque")

    def _begun(self, live: Object | None, due_before: datetime | None) -> State:
        field = self._field
        if live is None:
            origin = Origin(
                self._task, field, self._user_key, self._outputs, self._all_traces(), self._losses.must_fail
            )
            state = origin.state(self._renewed)
        else:
            state = self._state_in(live)
            self._check_is_latest(state, self._near_traces())
            self._check_is_in_use(state)
        begun = self._with_declared_users(state)
        if begun.stage is None and (field.rotation > begun.rotation or begun.is_older(due_before)):
            begun = begun.started(field.rotation, self._renewed)
        if live and begun != state:
            self._check_is_latest(state, self._all_traces())
        return begun

    def _state_in(self, live: Object | None) -> State:
        if live and annotations_of(live).get(KEEPER) != MODULE:
            raise Failure("it is someone else's, but users needs its name; give the item another")
        return State.of(Stored(live))

    def _with_declared_users(self, state: State) -> State:
        users, present, idle = self._field.users, state.present.user, state.idle.user
        if present not in users:
            raise Failure(f"its present user {present} cannot be dropped from users; first rotate to the other")
        if idle in users:
            return state
        if state.stage:
            raise Failure(f"{idle} cannot be dropped from users while the rotation is at the stage {state.stage}")
        other = next(user for user in users if user != present)
        return replace(state, idle=self._renewed(other), generation=state.generation + 1)

    def _renewed(self, user: str) -> Account:
        if user not in self._made:
            self._made[user] = Account(user, self._task.made_up(self._field.make()), times.now())
        return self._made[user]

    def _near_traces(self, *, at_any_cost: bool = False) -> list[Trace]:
        keys = (self._field.key, record_key(self._field))
        recorded = (trace for trace in self._losses.recorded(at_any_cost=at_any_cost) if trace.key in keys)
        return [*login_traces(self._name, self._outputs), *(trace._replace(key=self._name) for trace in recorded)]

    def _all_traces(self) -> list[Trace]:
        """What is read after the Secret may be another run's work, which the lost race then shows."""
        found = [*self._near_traces(at_any_cost=True), *traces_in_cluster(self._task, self._name)]
        if found and self._task.api.fresh(self._field.home) != self.live:
            return self._near_traces(at_any_cost=True) if self.live else []
        return found

    def _later_than(self, state: State, traces: list[Trace]) -> list[Trace]:
        return later_than({self._name: Generation(state.generation)}, traces)

    def _check_is_latest(self, state: State, traces: list[Trace]) -> None:
        if later := self._later_than(state, traces):
            raise Failure(
                f"it is older than {what_they_show(later)}, so it must come from an old backup; delete it, and the "
                f"next run makes it again from what the servers are given. To go back, delete {witnesses(later)}"
            )

    def _check_is_in_use(self, state: State) -> None:
        client, key = Stored(self._outputs[self._field.secret]), self._field.key
        if key in client.write_once_keys and client.data[key] not in (b"", *state.data.values()):
            raise Failure(
                f"{self._field.secret} has got another {key} since it last had users; to go on with that one, delete "
                f"this Secret and {self._field.accepted[0]}"
            )
