"""A login, which is a field with two `users` that take turns. Its state is in the Secret `NAME-users`."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import ClassVar, NamedTuple

from ..._input import names, times
from ..._input.arguments import validated
from ..._input.failure import Failure, about
from ..._objects.marks import GENERATED_AT, LOGIN_STATE, REPLACEMENTS, ROTATIONS, STAGE
from ..._objects.resources import BUILT_IN, JOB, SECRET, WORKLOAD_KINDS, Object, Ref, annotations_of
from ..._objects.stored import Stored, json_annotation
from ..._secrets.rotation import check_settle
from ..._secrets.values import Given
from ..._secrets.versions import (
    ACCEPTED_SUFFIX,
    Generation,
    SeenVersion,
    as_recorded,
    highest_rotation,
    later_than,
    login_versions_in_cluster,
    logins_in,
    recorded_by,
)
from ..._write.context import Context, Options
from ..backup_policy import BackupPolicy, Readings
from ..feature import Credential
from .kinds import Evaluation, Field, Generate, Settings, switch_in
from .record import listed_record, versions_in_record

HTPASSWD_KEY = "htpasswd"
_USERS = 2
SERVER_OPTIONS: Options = {
    "kind": {"type": "str", "required": True, "choices": [JOB.kind, *WORKLOAD_KINDS]},
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str"},
}

STAGES = ("accept", "switch", "retire")
PASSWORD, IDLE_PASSWORD = "password", "idle-password"
DATA_KEYS = ("username", PASSWORD, "idle-username", IDLE_PASSWORD)


class LoginField(Generate):
    """A generated password with `users`. The item's Secret only follows it: both passwords are in `users_secret`."""

    other_settings: ClassVar[Sequence[str]] = (
        "users",
        "accepted_by",
        "htpasswd",
        "rotate_until",
        "settle",
        *Generate.other_settings,
    )
    is_write_once = False
    is_login = True

    def parse(self, settings: Settings) -> None:
        super().parse(settings)
        if self.recipe.name != "password":
            raise Failure("users goes only with generate: password")
        self.users = _users(settings.get("users"))
        self.servers = self._servers(settings.get("accepted_by"))
        self.has_htpasswd = switch_in(settings, "htpasswd")
        self.rotate_until = settings.get("rotate_until", "retire")
        if self.rotate_until not in ("switch", "retire"):
            raise Failure("rotate_until must be switch or retire")
        self.settle = check_settle(settings["settle"]) if "settle" in settings else None
        self.users_secret = SECRET.named(f"{names.shorten(self.secret.name, 247)}-users", self.secret.namespace)

    def accepted_in(self, namespace: str | None) -> Ref:
        return SECRET.named(names.shorten(self.secret.name, 244) + ACCEPTED_SUFFIX, namespace)

    @property
    def accepted(self) -> list[Ref]:
        return list(dict.fromkeys(self.accepted_in(server.namespace) for server in self.servers))

    def wanted(self, evaluation: Evaluation) -> Given:
        return _present(evaluation)[1]

    def _servers(self, given: object) -> list[Ref]:
        if not (given and isinstance(given, list) and all(isinstance(each, dict) for each in given)):
            raise Failure("users needs accepted_by, a list of the Jobs and workloads that make a server accept them")
        servers = []
        for index, entry in enumerate(given):
            with about(f"accepted_by[{index}]"):
                server = validated(SERVER_OPTIONS, entry)
                namespace = names.NAMESPACE.check(server["namespace"] or self.secret.namespace, "the namespace")
                resource = BUILT_IN.get(("apps/v1", server["kind"]), JOB)
                servers.append(resource.named(names.NAME.check(server["name"], "the name"), namespace))
        return servers


class UserOf(Field):
    kind = "user_of"
    other_settings = ("hidden",)
    is_always_public = True

    def parse(self, settings: Settings) -> None:
        self.input_keys = [self.text_in(settings)]

    def objection_to_input(self, other: Field) -> str | None:
        return None if isinstance(other, LoginField) else "user_of must name a field with users"

    def wanted(self, evaluation: Evaluation) -> Given:
        return _present(evaluation)[0]


def _present(evaluation: Evaluation) -> tuple[Given, Given]:
    if evaluation.login is None:
        raise Failure("its users are not known")
    return evaluation.login


def _users(given: object) -> list[str]:
    is_pair = isinstance(given, list) and len(given) == _USERS and given[0] != given[1]
    if not (isinstance(given, list) and is_pair and all(map(names.DATA_KEY.accepts, given))) or HTPASSWD_KEY in given:
        raise Failure(f"users must be two different names other than {HTPASSWD_KEY}, of only {names.DATA_KEY.allowed}")
    return given


class User(NamedTuple):
    user: str
    password: bytes
    made_at: datetime | None = None


# Gives a user a new password.
NewPassword = Callable[[str], User]


@dataclass(frozen=True)
class State:
    """The two users with their passwords, and the stage of their rotation."""

    # The one that clients are given.
    present: User = field(repr=False)
    idle: User = field(repr=False)
    # The number of the rotation that is under way, or else of the last.
    rotation: int
    # Every step that changes a password or the present user raises it.
    generation: int
    stage: str | None = None

    @classmethod
    def of(cls, stored: Stored) -> State:
        stage = annotations_of(stored.live).get(STAGE)
        if not all(map(stored.data.get, DATA_KEYS)) or stage not in (None, *STAGES):
            raise Failure("it is damaged; delete it, and the next run makes it again from what the servers are given")
        present, idle = (
            User(stored.data[user].decode(errors="replace"), stored.data[password], stored.made_at(password))
            for user, password in (DATA_KEYS[:2], DATA_KEYS[2:])
        )
        return cls(present, idle, stored.rotations.get(PASSWORD, 0), stored.generations.get(PASSWORD, 0), stage)

    @property
    def data(self) -> dict[str, bytes]:
        present, idle = self.present, self.idle
        return dict(zip(DATA_KEYS, (present.user.encode(), present.password, idle.user.encode(), idle.password)))

    @property
    def annotations(self) -> dict[str, str | None]:
        ages = {PASSWORD: self.present.made_at, IDLE_PASSWORD: self.idle.made_at}
        return {
            ROTATIONS: json_annotation(dict.fromkeys(DATA_KEYS, self.rotation)),
            REPLACEMENTS: json_annotation(dict.fromkeys(DATA_KEYS, self.generation - self.rotation)),
            GENERATED_AT: json_annotation({key: times.to_text(moment) for key, moment in ages.items() if moment}),
            STAGE: self.stage,
        }

    def is_older(self, moment: datetime | None) -> bool:
        return moment is not None and any(times.is_before(each.made_at, moment) for each in (self.present, self.idle))

    def started(self, rotation: int, with_new_password: NewPassword) -> State:
        generation = max(self.generation + 1, rotation)
        return State(
            self.present, with_new_password(self.idle.user), max(rotation, self.rotation), generation, "accept"
        )

    def advanced(self, with_new_password: NewPassword) -> State:
        """Return the state at the start of the next stage, or at the end of the rotation."""
        if self.stage == "accept":
            return State(self.idle, self.present, self.rotation, self.generation + 1, "switch")
        if self.stage == "switch":
            return State(self.present, with_new_password(self.idle.user), self.rotation, self.generation + 1, "retire")
        return replace(self, stage=None)


class StateRecovery(NamedTuple):
    """Works out the state while `NAME-users` is missing: from the Secrets that follow it, or else anew."""

    context: Context
    field: LoginField
    # The key under which the item's Secret has its user, if it has one.
    user_key: str | None
    # The item's Secret and the servers', and all that shows how far the login had come.
    outputs: Mapping[Ref, Object | None]
    seen_versions: Sequence[SeenVersion]
    must_fail: bool

    def state(self, with_new_password: NewPassword) -> State:
        field = self.field
        latest = max((seen.generation.number for seen in self.seen_versions), default=0)
        has_older = False
        for ref in (*field.accepted, field.secret):
            state = self._state_in(ref, with_new_password)
            has_older |= state is not None
            if state and state.generation >= latest:
                if LOGIN_STATE in annotations_of(self.outputs[ref]):
                    self.context.report.warn(f"{field.users_secret} was lost, so it is made again from {ref}")
                return state
        later = [seen for seen in self.seen_versions if seen.generation.number == latest]
        if later and field.rotation <= highest_rotation(later) and (self.must_fail or has_older):
            raise Failure(
                f"it is lost; run restore with a backup of {as_recorded(later)}, or give the passwords up with a "
                f"rotation above {highest_rotation(later)}"
            )
        if later:
            self.context.report.warn(
                f"{field.users_secret} was lost, as {recorded_by(later)} shows, so both users get new passwords"
            )
        present, idle = map(with_new_password, field.users)
        return State(present, idle, field.rotation, max(field.rotation, latest + bool(later)))

    def _state_in(self, ref: Ref, with_new_password: NewPassword) -> State | None:
        stored, field = Stored(self.outputs[ref]), self.field
        generation = logins_in([stored.live]).get(field.users_secret.place)
        if generation is None:
            return self._adopted(stored, with_new_password) if ref == field.secret else None
        try:
            user, stage, rotation = json.loads(annotations_of(stored.live)[LOGIN_STATE])
        except (KeyError, TypeError, ValueError):
            return None
        password = stored.data.get(field.key if ref == field.secret else user)
        if not password or stage not in (None, *STAGES):
            return None
        others = [key for key in stored.given_keys if key not in (user, HTPASSWD_KEY) and stored.data.get(key)]
        if ref != field.secret and others:
            return State(User(user, password), User(others[0], stored.data[others[0]]), rotation, generation, stage)
        if stage == "switch" and field.rotation <= rotation:
            raise Failure(
                "it is lost, and clients may still have the former user's password; run restore, or give that up "
                f"with a rotation above {rotation}"
            )
        return State(User(user, password), with_new_password(self._other_than(user)), rotation, generation + 1, stage)

    def _adopted(self, client: Stored, with_new_password: NewPassword) -> State | None:
        """Return the first state for a password from before the field had users.

        That password stays with its stored user.
        """
        key = self.field.key
        if not client.data.get(key):
            return None
        user = client.data.get(self.user_key or "", b"").decode(errors="replace") or self.field.users[0]
        if user not in self.field.users:
            raise Failure(f"the user that {self.field.secret} has in {self.user_key} is not one of users; add it")
        present = User(user, client.data[key], client.made_at(key))
        rotation = client.rotations.get(key, 0)
        return State(present, with_new_password(self._other_than(user)), rotation, client.generations.get(key, 0))

    def _other_than(self, user: str) -> str:
        return next(each for each in self.field.users if each != user)


def check_user_stays(stored: Stored, data: Mapping[str, bytes]) -> None:
    """Raise Failure if an item without `users`, as in a stale run, would put another user beside the password."""
    mark = annotations_of(stored.live).get(LOGIN_STATE, "")
    for key in stored.given_keys:
        user = stored.data.get(key, b"").decode(errors="replace")
        if mark.startswith(f"[{json.dumps(user)},") and data.get(key, stored.data[key]) != stored.data[key]:
            raise Failure(
                f"its password is that of the user {user}; give the field its users again, or {key} that value"
            )


def state_mark(state: State) -> str:
    return json_annotation([state.present.user, state.stage, state.rotation])


class LoginBackupPolicy(BackupPolicy):
    """How backup and restore see `NAME-users`. It is one value, whatever its stage."""

    def __init__(self, field: LoginField) -> None:
        self._field = field
        super().__init__(
            [field.users_secret],
            [DATA_KEYS],
            generated_keys=[PASSWORD],
            check=State.of,
            is_due=self._is_due,
            moving_keys=(PASSWORD, IDLE_PASSWORD),
        )

    def later_than(self, context: Context, ref: Ref, saved: Stored, _found: Readings, /) -> list[SeenVersion]:
        secret = self._field.secret
        recorded = (
            each
            for each in versions_in_record(secret, listed_record(context, secret))
            if each.key == record_key(self._field)
        )
        seen_versions = (
            each._replace(key=PASSWORD) for each in (*recorded, *login_versions_in_cluster(context, ref.place))
        )
        return later_than({PASSWORD: Generation(saved.generations.get(PASSWORD, 0))}, seen_versions)

    def _is_due(self, stored: Stored, rotate_before: datetime | None) -> bool:
        state, field = State.of(stored), self._field
        is_older = state.is_older(field.due_before(rotate_before)) and state.stage in (None, "retire")
        return field.rotation > state.rotation or is_older


def credentials_of_users(stored: Stored) -> list[Credential]:
    state = State.of(stored)
    stage = f", stage {state.stage}" if state.stage else ""
    return [
        Credential(key, state.rotation, account.made_at, note=f"user {account.user}{stage}").at_stage(state.stage)
        for key, account in ((PASSWORD, state.present), (IDLE_PASSWORD, state.idle))
    ]


def record_key(field: LoginField) -> str:
    """Return its key in the record of generated values."""
    return f"{field.key[:247]}.users"
