"""What the Secret `<name>-users` holds, and the steps of a rotation as changes to that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from ...._failure import Failure
from ...._input import times
from ...._objects.marks import GENERATED_AT, REPLACEMENTS, ROTATIONS, STAGE
from ...._objects.metadata import annotations_of
from ...._objects.stored import Stored, json_annotation

STAGES = ("accept", "switch", "retire")
PASSWORD, IDLE_PASSWORD = "password", "idle-password"
DATA_KEYS = ("username", PASSWORD, "idle-username", IDLE_PASSWORD)


class Account(NamedTuple):
    user: str
    password: bytes
    made_at: datetime | None = None


# Gives a user a new password.
Renewal = Callable[[str], Account]


@dataclass(frozen=True)
class State:
    # The one that clients are given.
    present: Account = field(repr=False)
    idle: Account = field(repr=False)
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
            Account(stored.data[user].decode(errors="replace"), stored.data[password], stored.made_at(password))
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

    def started(self, rotation: int, renewed: Renewal) -> State:
        generation = max(self.generation + 1, rotation)
        return State(self.present, renewed(self.idle.user), max(rotation, self.rotation), generation, "accept")

    def advanced(self, renewed: Renewal) -> State:
        """Return the state at the start of the next stage, or at the end of the rotation."""
        if self.stage == "accept":
            return State(self.idle, self.present, self.rotation, self.generation + 1, "switch")
        if self.stage == "switch":
            return State(self.present, renewed(self.idle.user), self.rotation, self.generation + 1, "retire")
        return replace(self, stage=None)
