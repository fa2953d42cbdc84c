"""What the rotations that go in stages have in common: their Secret, their stages, and how pods hold one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Generic, NamedTuple, TypeVar

from .._failure import about
from .._input import times
from .._input.limits import whole_number
from .._input.wording import listed
from .._objects.marks import KEEPER, STAGE_REACHED
from .._objects.metadata import annotate, annotations_of
from .._objects.resources import Object, Ref
from .._objects.stored import Stored
from .._secrets.replaced import SecretEdit
from .._task.context import Task
from .._write.change import once_for_each_read, run_or_stop

State = TypeVar("State")

_LONGEST_SETTLING = 365 * 86400


def reached_in(secret: Object | None) -> datetime | None:
    recorded = annotations_of(secret).get(STAGE_REACHED)
    with about(f"its annotation {STAGE_REACHED}"):
        return None if recorded is None else times.from_text(recorded)


def check_settle(seconds: object) -> int | None:
    return None if seconds is None else whole_number(seconds, "settle", 0, _LONGEST_SETTLING)


def why_pods_hold(old_pods: Sequence[Ref], reached: datetime | None, settle: int | None) -> str | None:
    """Say that the stage waits until these pods are gone. With `settle`, it waits only for that many seconds."""
    if not old_pods:
        return None
    problem = f"{listed(old_pods)}: not ours to renew, and started with the old value"
    if settle is None:
        return f"{problem}; restart it, or if it reloads its files, set settle"
    settled = (reached or times.now()) + timedelta(seconds=settle)
    return f"{problem}, so the stage lasts until {times.to_text(settled)}" if settled > times.now() else None


def fail_drift_if_held_for_a_day(task: Task, subject: object, obstacle: str, reached: datetime | None) -> None:
    if task.is_drift and reached and times.now() - reached > timedelta(days=1):
        task.report.fail(f"the rotation of {subject} has been held for more than a day: {obstacle}")


class Stages(NamedTuple):
    """The stages of one kind of rotation."""

    names: Sequence[str]
    # For each stage at which `rotate_until` can stop a rotation, what the user has to do next.
    to_go_on: Mapping[str, str]

    def next_step_for_user(self, stage: str, under_way: int, rotation: int, rotate_until: str) -> str | None:
        """Return what the user has to do before `stage` of the rotation `under_way` may end, if anything."""
        if stage == self.names[-1]:
            return None
        if rotation < under_way:
            return f"to go on, set rotation: {under_way}"
        return self.to_go_on[stage] if self.names.index(rotate_until) <= self.names.index(stage) else None


def report_pending(task: Task, stage: str | None) -> None:
    task.report.set_condition("Ready", "Pending", f"the rotation is at the stage {stage}", status=False)


class StateStore(ABC, Generic[State]):
    """The Secret with a rotation's state. Each step is a compare-and-swap, so runs at the same time take it once."""

    def __init__(
        self, task: Task, ref: Ref, parse: Callable[[Stored], State], keeper: str, data_keys: Collection[str]
    ) -> None:
        self._task = task
        self._ref = ref
        self._parse = parse
        self._keeper = keeper
        self._data_keys = data_keys
        self.live: Object | None = None

    @abstractmethod
    def _state_in(self, live: Object | None) -> State:
        """Return the state, or raise Failure if the task must not go on with it."""

    @abstractmethod
    def _put(self, state: State, draft: Object, live: Object | None) -> None:
        """Write the state into the Secret's draft."""

    def read(self) -> State:
        """Return the state as it is now."""
        with about(self._ref):
            return self._state_in(self._task.api.fresh(self._ref))

    def _step(self, passed: State, step: Callable[[State], State]) -> State:
        """Take a step from the state `passed`, unless another run has left that state already."""
        return self._write(lambda live: step(state) if (state := self._state_in(live)) == passed else state)

    def _write(self, next_state: Callable[[Object | None], State]) -> State:
        state_for = once_for_each_read(next_state)

        def revise(draft: Object, live: Object | None) -> None:
            self._put(state_for(live), draft, live)
            annotate(draft, {KEEPER: self._keeper})

        edit = SecretEdit(self._task, self._ref, self.live, revise, keeper=self._keeper)
        edit.own_keys = self._data_keys
        self.live = run_or_stop(self._task, edit).after
        return self._parse(Stored(self.live))
