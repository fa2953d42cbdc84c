"""`on_lost`: what a run does where the cluster shows a value that the Secret lacks, or a later one than it has."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..._failure import Failure
from ..._objects.resources import Object, Ref
from ..._objects.stored import Stored
from ..._secrets.latest import (
    Generation,
    Trace,
    copy_traces,
    generations_of,
    later_than,
    own_traces,
    what_they_show,
    witnesses,
)
from ..._task.context import Task
from ..._write.read import read
from .kinds import Default, Field
from .record import extend_record, listed_record, record_of, record_traces


class Losses:
    """Finds lost values. The record is read before the Secret and written after it, so it names only stored ones."""

    def __init__(self, task: Task, secret: Ref, declared: Mapping[str, Field], *, must_fail: bool) -> None:
        self._task = task
        self._secret = secret
        self._must_fail = must_fail
        self._irreplaceable = {key: field for key, field in declared.items() if field.is_write_once}
        self._record: Object | None = read(task, record_of(secret)) if must_fail else None
        self._recorded = record_traces(secret, self._record)
        self._lost: list[Trace] = []

    def check(self, stored: Stored) -> None:
        """Raise Failure if the run would make another value in the place of one that is lost, or use an older one."""
        self._lost = self._traces_of_missing(stored)
        if not (self._must_fail and (self._not_given_up(self._lost) or self._outdated(stored))):
            return
        # A batch may have read the Secret first, just before another run wrote it and its record.
        stored = Stored(self._task.api.fresh(self._secret))
        if lost := self._not_given_up(self._traces_of_missing(stored)):
            raise Failure(
                f"the value of {_keys(lost)} is lost, and on_lost is fail; run restore with a backup of "
                f"{what_they_show(lost)}, or give it up with a rotation above {_highest(lost)}"
            )
        if later := self._outdated(stored):
            raise Failure(
                f"its {_keys(later)} is older than {what_they_show(later)}; delete it and restore a newer backup, or "
                f"give that up with a rotation above {_highest(later)}. To go back, delete {witnesses(later)}"
            )

    def conclude(self, stored: Stored, generated: Collection[str], *, owned: bool) -> None:
        """Record the values that the Secret now has, or without a record warn of those that were made anew."""
        if self._must_fail:
            entries = {key: stored.rotations.get(key, field.rotation) for key, field in self._irreplaceable.items()}
            extend_record(self._task, record_of(self._secret), self._record, entries, owned=owned)
        elif lost := [trace for trace in self._lost if trace.key in generated]:
            self._task.report.warn(
                f"{self._secret}: the value of {_keys(lost)} was lost, as {witnesses(lost)} shows, so it has a new one"
            )

    def _traces_of_missing(self, stored: Stored) -> list[Trace]:
        missing = {
            key
            for key, field in self._irreplaceable.items()
            if not (stored.data.get(key) or (isinstance(field, Default) and key in stored.data))
        }
        if not missing:
            return []
        task, secret = self._task, self._secret
        recorded = self._recorded if self._must_fail else record_traces(secret, listed_record(task, secret))
        copied = copy_traces(task, secret, () if stored.live else missing)
        return [trace for trace in (*own_traces(secret, stored), *recorded, *copied) if trace.key in missing]

    def _outdated(self, stored: Stored) -> list[Trace]:
        at_hand = {key: each for key, each in generations_of(stored).items() if key in self._irreplaceable}
        # A converged run does not look for copies.
        would_rotate = any(Generation(self._irreplaceable[key].rotation) > each for key, each in at_hand.items())
        copied = copy_traces(self._task, self._secret) if would_rotate else []
        return self._not_given_up(later_than(at_hand, [*self._recorded, *copied]))

    def _not_given_up(self, traces: list[Trace]) -> list[Trace]:
        """Return the traces of the values that still count. A rotation above all of a value's traces gives it up."""
        keys = {each.key for each in traces if Generation(self._irreplaceable[each.key].rotation) <= each.generation}
        return [trace for trace in traces if trace.key in keys]


def _keys(traces: list[Trace]) -> str:
    return ", ".join(sorted({trace.key for trace in traces}))


def _highest(traces: list[Trace]) -> int:
    return max(trace.generation.rotation for trace in traces)
