"""Where the two users' state comes from while `<name>-users` is missing: other Secrets, or else nothing."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...._failure import Failure
from ...._objects.marks import LOGIN_STATE
from ...._objects.metadata import annotations_of
from ...._objects.resources import Object, Ref
from ...._objects.stored import Stored, json_annotation
from ...._secrets.latest import Trace, highest_rotation, what_they_show, witnesses
from ...._secrets.logins import logins_in
from ...._task.context import Task
from .fields import HTPASSWD_KEY, TwoUsers
from .state import STAGES, Account, Renewal, State


class Origin(NamedTuple):
    task: Task
    field: TwoUsers
    # The key under which the item's Secret has its user, if it has one.
    user_key: str | None
    # The item's Secret and the servers', and all that shows how far the login had come.
    outputs: Mapping[Ref, Object | None]
    traces: Sequence[Trace]
    must_fail: bool

    def state(self, renewed: Renewal) -> State:
        field = self.field
        latest = max((trace.generation.number for trace in self.traces), default=0)
        has_older = False
        for ref in (*field.accepted, field.secret):
            state = self._state_in(ref, renewed)
            has_older |= state is not None
            if state and state.generation >= latest:
                if LOGIN_STATE in annotations_of(self.outputs[ref]):
                    self.task.report.warn(f"{field.home} was lost, so it is made again from {ref}")
                return state
        later = [trace for trace in self.traces if trace.generation.number == latest]
        if later and field.rotation <= highest_rotation(later) and (self.must_fail or has_older):
            raise Failure(
                f"it is lost; run restore with a backup of {what_they_show(later)}, or give the passwords up with a "
                f"rotation above {highest_rotation(later)}"
            )
        if later:
            self.task.report.warn(
                f"{field.home} was lost, as {witnesses(later)} shows, so both users have new passwords"
            )
        present, idle = map(renewed, field.users)
        return State(present, idle, field.rotation, max(field.rotation, latest + bool(later)))

    def _state_in(self, ref: Ref, renewed: Renewal) -> State | None:
        stored, field = Stored(self.outputs[ref]), self.field
        generation = logins_in([stored.live]).get(field.home.place)
        if generation is None:
            return self._adopted(stored, renewed) if ref == field.secret else None
        try:
            user, stage, rotation = json.loads(annotations_of(stored.live)[LOGIN_STATE])
        except (KeyError, TypeError, ValueError):
            return None
        password = stored.data.get(field.key if ref == field.secret else user)
        if not password or stage not in (None, *STAGES):
            return None
        others = [key for key in stored.given_keys if key not in (user, HTPASSWD_KEY) and stored.data.get(key)]
        if ref != field.secret and others:
            return State(
                Account(user, password), Account(others[0], stored.data[others[0]]), rotation, generation, stage
            )
        if stage == "switch" and field.rotation <= rotation:
            raise Failure(
                "it is lost, and clients may still have the former user's password; run restore, or give that up "
                f"with a rotation above {rotation}"
            )
        return State(Account(user, password), renewed(self._other_than(user)), rotation, generation + 1, stage)

    def _adopted(self, client: Stored, renewed: Renewal) -> State | None:
        """A password that is there already stays with its stored user."""
        key = self.field.key
        if not client.data.get(key):
            return None
        user = client.data.get(self.user_key or "", b"").decode(errors="replace") or self.field.users[0]
        if user not in self.field.users:
            raise Failure(f"the user that {self.field.secret} has in {self.user_key} is not one of users; add it")
        present, rotation = Account(user, client.data[key], client.made_at(key)), client.rotations.get(key, 0)
        return State(present, renewed(self._other_than(user)), rotation, client.generations.get(key, 0))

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
