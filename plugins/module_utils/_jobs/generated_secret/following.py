"""A copy of a login or a certificate from another cluster, which registers so that rotations wait for it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from ..._input import times
from ..._objects.mask import is_credential
from ..._objects.resources import Ref
from ..._objects.stored import Stored
from ..._rollout.checksums import checksum_of_keys
from ..._rollout.followers import Entry, Registration
from ..._secrets.logins import Logins, logins_in
from ..._secrets.values import SHORTEST_TELLING_VALUE
from ..._task.context import Task
from .copies import Copied, Source
from .progress import NewValue, Progress


class Following:
    """The copy also has a mark of its own among LOGINS, which further copies and charts take over as they follow."""

    def __init__(self, task: Task, copy: Ref) -> None:
        self._task = task
        self._copy = copy
        self.marks: Logins = {}
        # By a field that copies from the Secret.
        self._entries: dict[str, tuple[Registration, Entry]] = {}
        self._passwords: list[str] = []

    def register(self, sources: Mapping[str, Source], copied: Copied, stored: Stored, *, has_news: bool) -> bool:
        """Say beside each source what the copy is about to take. Return whether that has changed a record.

        The source then has to be read again, since a stage may have ended before the rotation saw the record.
        """
        has_written = False
        for field, live in copied.rotating.items():
            source = sources[field]
            keys = tuple(sorted({each.key for each in sources.values() if each._replace(key=source.key) == source}))
            wanted = Entry(self._task.api.url, checksum_of_keys(live, keys), keys=keys)
            registration = registration_of(self._task, self._copy, field, source)
            entry = registration.revise(partial(_on_taking, wanted, has_news=has_news, exists=bool(stored.live)))
            if registration.has_written:
                self._task.session.to(source.connection or {}).api.forget([source.secret])
                has_written = True
            self._entries[field] = registration, entry
        name = self._copy.place
        generation = logins_in([stored.live]).get(name, 0)
        if has_news or not generation:
            # From the clock, so that it still rises after the copy was lost.
            generation = max(generation + 1, int(times.now().timestamp()))
        self.marks = {name: generation} if copied.rotating else {}
        texts = (value.decode(errors="replace") for key, value in copied.values.items() if is_credential(key, value))
        self._passwords = [text for text in texts if len(text) >= SHORTEST_TELLING_VALUE and "\n" not in text]
        return has_written

    def conclude(self, settle: int | None, timeout: float) -> None:
        """Say beside the sources that the pods have the new values, or else report why they do not yet."""
        task, name = self._task, self._copy.place
        unfinished = [(registration, entry) for registration, entry in self._entries.values() if not entry.done]
        if not unfinished:
            return
        if task.gets_another_turn:
            self._report("its workloads have yet to roll", is_held=False)
        elif obstacle := Progress(task, NewValue(self._copy, name, self.marks[name], self._passwords)).obstacle(
            settle, timeout
        ):
            # Check mode cannot tell what later items will do about it.
            if not task.api.is_predicted(self._copy):
                task.report.warn(f"{self._copy} holds any rotation of its source: {obstacle}")
            self._report(f"{obstacle}; then run again", is_held=True)
        else:
            for registration, taken in unfinished:
                registration.revise(partial(_on_finishing, taken))

    def _report(self, next_step: str, *, is_held: bool) -> None:
        """Report what the copy waits for, unless the item's own login is waiting too."""
        if not self._task.report.values.get("pending"):
            self._task.report.values.update(pending=True, held=is_held, stage=None, next_step=next_step)


def registration_of(task: Task, copy: Ref, field: str, source: Source) -> Registration:
    follower = f"copy.{copy.namespace}.{copy.name}"
    return Registration(task, source.secret, source.connection, f"fields.{field}.from", follower)


def _on_taking(wanted: Entry, entry: Entry | None, *, has_news: bool, exists: bool) -> bytes | None:
    """Return the new entry. No pod can have an old value of a first copy, or of one that is right already."""
    if entry and (entry.stage, entry.keys) == (wanted.stage, wanted.keys):
        return None
    is_unfinished = bool(entry and entry.stage and not entry.done)
    replaces_a_value = has_news and (exists or entry is not None)
    return wanted._replace(done=not (is_unfinished or replaces_a_value)).encode()


def _on_finishing(taken: Entry, entry: Entry | None) -> bytes | None:
    return taken._replace(done=True).encode() if entry == taken else None
