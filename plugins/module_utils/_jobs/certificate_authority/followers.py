"""The record, beside a CA, of the items that have it as their `issuer`, and of how far each has followed it."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from ..._failure import Failure, about
from ..._input import times
from ..._input.text import to_base64
from ..._objects.metadata import DOMAIN, annotations_of, labels_of, secret_data
from ..._objects.resources import Object, Ref
from ..._objects.stored import KEEPER as KEEPER_ANNOTATION
from ..._task.context import Task
from ..._write.edit import Edit
from .settings import KEEPER, record_of
from .state import State

FOLLOWERS_LABEL = f"{DOMAIN}/followers"
# In the place of an entry that was taken away, since a restore would put back a key that is missing.
GONE = b"gone"


class Entry(NamedTuple):
    """One follower. A damaged entry reads as one that has not followed, and so holds the CA."""

    # Its address, for messages.
    cluster: str = ""
    # The stage that has reached its objects, as `stage_of` names it, and since when.
    stage: str = ""
    since: str = ""
    # Whether that has reached its pods too.
    done: bool = False

    @classmethod
    def of(cls, value: bytes) -> Entry:
        try:
            entry = cls(**json.loads(value))
            entry.reached(entry.stage)
        except (ValueError, TypeError, AttributeError, Failure):
            return cls()
        return entry

    def reached(self, stage: str) -> datetime | None:
        return times.from_text(self.since) if self.since and self.stage == stage else None

    def has_followed(self, state: State) -> bool:
        return self.done is True and self.stage == stage_of(state)

    def encode(self) -> bytes:
        return json.dumps({name: value for name, value in self._asdict().items() if value}).encode()


def stage_of(state: State) -> str:
    return f"{state.stage} {state.newest.fingerprint}"


def is_record(live: Object | None) -> bool:
    return FOLLOWERS_LABEL in labels_of(live)


def entries_in(record: Object | None) -> dict[str, Entry]:
    values = secret_data(record) if is_record(record) else {}
    return {key: Entry.of(value) for key, value in sorted(values.items()) if value.strip() != GONE}


def read_record(task: Task, authority: Ref) -> Object | None:
    """Return the CA's record. A refused read fails, since it does not show that there are no followers."""
    ref = record_of(authority)
    with about(f"cannot tell whether it has followers, which takes get on {ref}"):
        return task.api.get(ref)


def described(entries: dict[str, Entry]) -> list[str]:
    return [f"{key} at {entry.cluster}" if entry.cluster else key for key, entry in entries.items()]


class EntryEdit(Edit):
    """Changes one follower's entry. `revised` gives it from each read of the record, or None to leave it."""

    def __init__(
        self, task: Task, ref: Ref, live: Object | None, key: str, revised: Callable[[Entry | None], bytes | None]
    ) -> None:
        super().__init__(task, ref, live, {FOLLOWERS_LABEL: "true"}, owned=None)
        self._key = key
        self._revised = revised

    def revise(self, draft: Object, live: Object | None) -> list[str]:
        if secret_data(live) and not is_record(live):
            raise Failure("it is someone else's, but the record of the CA's followers needs its name")
        if value := self._revised(entries_in(live).get(self._key)):
            draft["data"] = {**(draft.get("data") or {}), self._key: to_base64(value)}
        draft["metadata"]["annotations"] = {**annotations_of(draft), KEEPER_ANNOTATION: KEEPER}
        return []
