"""One run of a login: its users, the Secrets that follow them, and the next stage of a rotation if that may start."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, cast

from ..._input import times
from ..._input.failure import Failure, about
from ..._input.text import to_base64
from ..._objects.marks import KEEPER
from ..._objects.resources import Object, Ref, annotate, annotations_of, secret_data
from ..._objects.stored import Stored
from ..._secrets.keep import KeptSecret, keep
from ..._secrets.rotation import Pause, Rotation, Stages, StateStore
from ..._secrets.values import Fields, Given
from ..._secrets.versions import (
    Generation,
    Logins,
    SeenVersion,
    as_recorded,
    later_than,
    login_versions,
    login_versions_in_cluster,
    logins_in,
    mark_logins,
    recorded_by,
)
from ..._write.context import Context
from ..._write.edit import set_entries
from ..._write.read import read_all
from .derived import hashed
from .fields import MODULE
from .followers import NewValue, NewValueCheck
from .login import DATA_KEYS, HTPASSWD_KEY, STAGES, LoginField, State, StateRecovery, User, record_key, state_mark
from .record import Losses, Recorded

_STAGES = Stages(STAGES, {"switch": "when no client outside the cluster has the former user, set rotate_until: retire"})


class LoginStore(StateStore[State]):
    """The Secret `NAME-users`."""

    def __init__(self, context: Context, field: LoginField, user_key: str | None, losses: Losses) -> None:
        super().__init__(context, field.users_secret, State.of, MODULE, DATA_KEYS)
        self._field = field
        self._user_key = user_key
        self._losses = losses
        self._name = field.users_secret.place
        # Made once for all attempts, so that a write whose reply was lost can be recognised.
        self._made: dict[str, User] = {}
        self._outputs: Mapping[Ref, Object | None] = {}

    def create_or_start_rotation(self, rotate_before: datetime | None) -> State:
        """Create the Secret, or start the rotation that is asked for, and return the state after that."""
        field = self._field
        found = read_all(self._context, [field.secret, *field.accepted, field.users_secret])
        self.live = found.pop(field.users_secret)
        self._outputs = found
        self._made = {}
        for ref in field.accepted:
            if secret_data(found[ref]) and not login_versions(self._name, {ref: found[ref]}):
                raise Failure(f"{ref} is someone else's, but users needs its name; give the item another")
        with about(field.users_secret):
            if self.live is None or self._later_than(self._state_in(self.live), self._versions_nearby()):
                # A batch may have read it before the others, just before another run wrote them all.
                self.live = self._context.api.fresh(field.users_secret)
        return self._write(lambda live: self._desired_state(live, field.due_before(rotate_before)))

    def advance(self, passed: State) -> State:
        """Take the next step, unless another run has."""

        self._made = {}
        return self._step(passed, lambda state: state.advanced(self._with_new_password))

    def _put(self, state: State, draft: Object, _live: Object | None) -> None:
        annotate(draft, state.annotations)
        mark_logins(draft, {self._name: state.generation})
        set_entries(draft, {key: to_base64(value) for key, value in state.data.items()})
        draft.setdefault("type", "Opaque")

    def _desired_state(self, live: Object | None, due_before: datetime | None) -> State:
        field = self._field
        if live is None:
            recovery = StateRecovery(
                self._context, field, self._user_key, self._outputs, self._all_versions(), self._losses.must_fail
            )
            state = recovery.state(self._with_new_password)
        else:
            state = self._state_in(live)
            self._check_is_latest(state, self._versions_nearby())
            self._check_is_in_use(state)
        begun = self._with_declared_users(state)
        if begun.stage is None and (field.rotation > begun.rotation or begun.is_older(due_before)):
            begun = begun.started(field.rotation, self._with_new_password)
        if live and begun != state:
            self._check_is_latest(state, self._all_versions())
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
        return replace(state, idle=self._with_new_password(other), generation=state.generation + 1)

    def _with_new_password(self, user: str) -> User:
        if user not in self._made:
            self._made[user] = User(user, self._context.mark_as_placeholder(self._field.recipe.make()), times.now())
        return self._made[user]

    def _versions_nearby(self, *, allow_request: bool = False) -> list[SeenVersion]:
        keys = (self._field.key, record_key(self._field))
        recorded = (seen for seen in self._losses.recorded(allow_request=allow_request) if seen.key in keys)
        return [*login_versions(self._name, self._outputs), *(seen._replace(key=self._name) for seen in recorded)]

    def _all_versions(self) -> list[SeenVersion]:
        """Return the versions that any object has recorded.

        If another run has written the Secret meanwhile, leave out what may be its work: the write then loses the race.
        """
        found = [*self._versions_nearby(allow_request=True), *login_versions_in_cluster(self._context, self._name)]
        if found and self._context.api.fresh(self._field.users_secret) != self.live:
            return self._versions_nearby(allow_request=True) if self.live else []
        return found

    def _later_than(self, state: State, seen_versions: list[SeenVersion]) -> list[SeenVersion]:
        return later_than({self._name: Generation(state.generation)}, seen_versions)

    def _check_is_latest(self, state: State, seen_versions: list[SeenVersion]) -> None:
        if later := self._later_than(state, seen_versions):
            raise Failure(
                f"it is older than {as_recorded(later)}, so it must come from an old backup; delete it, and the "
                f"next run makes it again from what the servers are given. To go back, delete {recorded_by(later)}"
            )

    def _check_is_in_use(self, state: State) -> None:
        client = Stored(self._outputs[self._field.secret])
        key = self._field.key
        if key in client.write_once_keys and client.data[key] not in (b"", *state.data.values()):
            raise Failure(
                f"{self._field.secret} has got another {key} since it last had users; to go on with that one, delete "
                f"this Secret and {self._field.accepted[0]}"
            )


class Timing(NamedTuple):
    rotate_before: datetime | None
    settle: int | None
    wait_timeout: float


class LoginRotation(Rotation[State]):
    """Brings a login's Secrets to its present stage, and takes the next step if it may.

    It takes one step in a run, since the servers' and the clients' items have to follow each.
    `keep_clients_secret` writes the item's own Secret, and gets the login's entry for the record of generated values.
    """

    def __init__(
        self,
        context: Context,
        field: LoginField,
        store: LoginStore,
        timing: Timing,
        keep_clients_secret: Callable[[Mapping[str, Recorded]], None],
    ) -> None:
        super().__init__(context, field.secret)
        self._field = field
        self._store = store
        self._timing = timing
        self._keep_clients_secret = keep_clients_secret
        self._line = lru_cache(maxsize=None)(hashed)
        self._has_advanced = False

    @property
    def state(self) -> State:
        """The latest state that this run has read. The Secrets that follow it ask only after the first read."""
        return cast("State", self._state)

    def _write_stage(self) -> State:
        self._state = self._store.create_or_start_rotation(self._timing.rotate_before)
        for ref in self._field.accepted:
            self._keep_accepted(ref)
        self._keep_clients_secret({record_key(self._field): Recorded(self.state.generation, self.state.rotation)})
        self._context.report.stop_if_failed()
        return self.state

    def _stage_of(self, state: State) -> str | None:
        return state.stage

    def _why_stage_lasts(self, state: State) -> Pause | None:
        context, field, timing = self._context, self._field, self._timing
        stage = state.stage or STAGES[-1]
        has_written = self._has_advanced or any(each.changed for each in context.report.outcomes)
        if request := _STAGES.next_step_for_user(stage, state.rotation, field.rotation, field.rotate_until):
            # The other items have yet to follow what was just written, whatever the user has to do after that.
            return Pause(request, is_held=not has_written)
        if has_written or context.gets_another_turn:
            return Pause(self._what_follows(stage), is_held=False)
        obstacle = NewValueCheck(context, self._new_value()).obstacle(timing.settle, timing.wait_timeout)
        return self._hold(obstacle) if obstacle else None

    def _advance(self, state: State) -> State:
        self._has_advanced = True
        return self._store.advance(state)

    def _report(self, state: State, pause: Pause | None) -> None:
        is_held = bool(pause and pause.is_held)
        self._context.report.values.update(user=state.present.user, rotation=state.rotation, held=is_held)

    def present_after(self, output: Stored) -> tuple[Given, Given]:
        """Return the clients' user and password."""
        state = self._state_after(output)
        rotation = 0 if state.stage == "accept" else state.rotation
        user = Given(state.present.user.encode(), overrides=True)
        return user, Given(state.present.password, overrides=True, rotation=rotation)

    def marks(self) -> tuple[Logins, str]:
        return {self._field.users_secret.place: self.state.generation}, state_mark(self.state)

    def _state_after(self, output: Stored) -> State:
        """Return a state that is no older than the output, so that a slow run cannot put back an earlier one."""
        if not self.marks()[0].items() <= logins_in([output.live]).items():
            self._state = self._store.read()
        return self.state

    def _keep_accepted(self, ref: Ref) -> None:
        def fields(stored: Stored) -> Fields:
            state = self._state_after(stored)
            passwords = dict(sorted((each.user, each.password) for each in (state.present, state.idle)))
            if self._field.has_htpasswd:
                present = stored.data.get(HTPASSWD_KEY, b"")
                text = b"".join(self._line(user, password, present) + b"\n" for user, password in passwords.items())
                passwords[HTPASSWD_KEY] = text if text == present else self._context.mark_as_placeholder(text)
            return {key: Given(value) for key, value in passwords.items()}

        secret = KeptSecret(
            ref.name, fields, keeper=MODULE, copied_from=[self._field.users_secret], login_marks=self.marks
        )
        keep(replace(self._context, namespace=ref.namespace or ""), secret)

    def _new_value(self) -> NewValue:
        field, state = self._field, self.state
        present, idle = (each.password.decode(errors="replace") for each in (state.present, state.idle))
        value = NewValue(
            field.secret, field.users_secret.place, state.generation, [idle], excluded=[field.users_secret]
        )
        if state.stage == "switch":
            return value._replace(texts=[present], former=idle, excluded=[field.users_secret, *field.accepted])
        servers = {server: field.accepted_in(server.namespace) for server in field.servers}
        return value._replace(servers=servers, waits_for_other_pods=state.stage == "accept")

    def _what_follows(self, stage: str) -> str:
        rest = STAGES[STAGES.index(stage) + 1 : STAGES.index(self._field.rotate_until) + 1]
        awaited = "the clients have rolled" if stage == "switch" else "its servers have taken the new password"
        return f"when {awaited}, the next run {'goes on with ' + ' and then '.join(rest) if rest else 'ends it'}"
