"""Rotations in stages: the loop that CAs and logins share, their stored state, and what each stage waits for."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Generic, NamedTuple, TypeVar

from .._client.progress import in_parallel
from .._input import times
from .._input.failure import Failure, about
from .._input.limits import whole_number
from .._input.text import listed
from .._objects.fieldsets import entries_of, fields_of
from .._objects.marks import KEEPER, STAGE_REACHED
from .._objects.resources import BUILT_IN, POD, WORKLOAD_KINDS, Object, Ref, Resource, annotate, annotations_of, dig
from .._objects.stored import Stored
from .._objects.workloads import inputs_of, workload_of
from .._write.change import once_for_each_read, run_or_stop
from .._write.context import Context
from .._write.report import Outcome
from .rollout import HeldBack, wait_until_rolled
from .values import SecretEdit

WORKLOADS = [BUILT_IN["apps/v1", kind] for kind in WORKLOAD_KINDS]

State = TypeVar("State")

_LONGEST_SETTLING = 365 * 86400


class Listing:
    """Lists what may use a rotation's value. A list that fails could hide something, and so holds the stage.

    Rotations that run side by side share lists. Each takes only a list that was requested after its previous one had
    arrived, so it sees the cluster in the same order as it would alone.
    """

    def __init__(self, context: Context) -> None:
        self._session = context.session
        self._since = time.monotonic()
        self.failures: list[str] = []

    def look_again(self) -> None:
        """Take no list that was begun before now, since a write or a wait has made it out of date."""
        self._since = time.monotonic()

    def everywhere(self, resources: Iterable[Resource], labels: str = "") -> dict[Ref, Object]:
        """Return the metadata alone."""
        return self._select([(resource, None) for resource in resources], labels)

    def within(self, resources: Iterable[Resource], namespaces: Sequence[str]) -> dict[Ref, Object]:
        return self._select([(resource, namespace) for resource in resources for namespace in namespaces], "")

    def _select(self, places: Sequence[tuple[Resource, str | None]], labels: str) -> dict[Ref, Object]:
        api = self._session.api
        since = self._since
        arrivals = [self._since]

        def select(place: tuple[Resource, str | None]) -> dict[Ref, Object]:
            resource, namespace = place

            def ask() -> tuple[dict[Ref, Object], float]:
                found = api.select(resource, namespace, labels, metadata_only=namespace is None)
                return resource.by_ref(found), time.monotonic()

            try:
                objects, arrived_at = self._session.once((place, labels), ask, since=since)
            except Failure as failure:
                self.failures.append(f"{resource.plural} cannot be listed in {namespace or 'the cluster'}: {failure}")
                return {}
            arrivals.append(arrived_at)
            return objects

        lists = in_parallel(select, places)
        self._since = max(arrivals)
        return {ref: live for found in lists for ref, live in found.items()}


class StageCheck(NamedTuple):
    """Checks whether a stage of a rotation has reached all pods, so that the next stage may start."""

    context: Context
    listing: Listing
    # All that holds the value, such as a CA's bundles and certificates, and the copies of those.
    objects: Mapping[Ref, Object | None]
    rolled: Sequence[Outcome]
    held_back: Sequence[HeldBack]

    def old_pods(self, changed: Collection[Ref], dropped: Sequence[Ref] = ()) -> list[Ref]:
        """Return the running pods that we do not roll, and that are older than the `changed` objects which they read.

        A pod that reads a `dropped` object never gets the new value, whenever it has started.
        """
        workloads = {each.ref for each in self.rolled}

        def is_old(ref: Ref, pod: Object) -> bool:
            inputs = inputs_of(pod, ref.namespace).keys()
            created = times.from_text(pod["metadata"]["creationTimestamp"])
            is_older = any(created <= self.written_at([each]) for each in inputs & changed)
            return bool(inputs & dropped or (is_older and workload_of(pod) not in workloads))

        return sorted(ref for ref, pod in self.running_pods(dropped).items() if is_old(ref, pod))

    def written_at(self, refs: Collection[Ref]) -> datetime:
        """Return when the data of these objects was last written, by the clock that also says when a pod was made."""
        if any(map(self.context.api.is_predicted, refs)):
            return times.now()
        entries = (entry for ref in refs for entry in entries_of(self.objects[ref]) if "f:data" in fields_of(entry))
        return max((times.from_text(entry["time"]) for entry in entries if entry.get("time")), default=times.now())

    def wait_until_rolled(self, timeout: float) -> str | None:
        """Wait until the workloads have rolled. Return what stands in the way, if anything does."""
        if self.held_back:
            return "; ".join(map(str, self.held_back))

        def pods_now() -> dict[Ref, Object]:
            self.listing.look_again()
            return self.running_pods()

        problems = wait_until_rolled(self.context, self.rolled, self.objects, pods_now, timeout)
        self.listing.look_again()
        return "; ".join([*problems, *self.listing.failures]) or None

    def running_pods(self, also_beside: Sequence[Ref] = ()) -> dict[Ref, Object]:
        pods = self.listing.within([POD], sorted({ref.namespace or "" for ref in (*self.objects, *also_beside)}))
        return {ref: pod for ref, pod in pods.items() if _may_have_read_its_files(pod)}


def _may_have_read_its_files(pod: Object) -> bool:
    phase = dig(pod, "status", "phase")
    return bool(phase == "Running" or (phase not in ("Succeeded", "Failed") and dig(pod, "spec", "nodeName")))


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


def fail_drift_if_held_for_a_day(context: Context, subject: object, obstacle: str, reached: datetime | None) -> None:
    if context.is_drift and reached and times.now() - reached > timedelta(days=1):
        context.report.fail(f"the rotation of {subject} has been held for more than a day: {obstacle}")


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


class Pause(NamedTuple):
    """Why a run leaves a rotation at its present stage."""

    next_step: str
    # False if the next run goes on with nobody's help.
    is_held: bool = True


AFTER_ERRORS = Pause("correct the errors, and run again")


class Rotation(ABC, Generic[State]):
    """Takes a CA or a login through the stages of its rotation, as far as this run may go.

    `subject` is what messages call it.
    """

    def __init__(self, context: Context, subject: object) -> None:
        self._context = context
        self._subject = subject
        # None until the state has been read or created.
        self._state: State | None = None

    def run(self) -> None:
        """Converge, and report where the rotation stands, even after a failure."""
        pause: Pause | None = AFTER_ERRORS
        try:
            pause = self._run_stages()
        finally:
            if self._state:
                self._report_progress(self._state, pause)
        report = self._context.report
        if pause and not report.error:
            message = f"the rotation is at the stage {report.values['stage']}"
            report.set_condition("Ready", "Pending", message, status=False)

    def _run_stages(self) -> Pause | None:
        while True:
            state = self._write_stage()
            if self._stage_of(state) is None:
                return None
            if pause := self._why_stage_lasts(state):
                return pause
            self._state = self._advance(state)

    def _report_progress(self, state: State, pause: Pause | None) -> None:
        stage = self._stage_of(state)
        pause = pause if stage else None
        next_step = pause.next_step if pause else None
        self._context.report.values.update(stage=stage, pending=bool(pause), next_step=next_step)
        self._report(state, pause)

    def _hold(self, obstacle: str) -> Pause:
        """Warn that something in the cluster keeps the stage from ending."""
        self._context.report.warn(f"the rotation of {self._subject} is held: {obstacle}")
        return Pause(f"{obstacle}; then run again")

    @abstractmethod
    def _write_stage(self) -> State:
        """Read the state into `_state`, start a rotation if one is due, and write the objects that follow the state."""

    @abstractmethod
    def _stage_of(self, state: State) -> str | None:
        """Return the stage that this item has to see through, or None if there is none."""

    @abstractmethod
    def _why_stage_lasts(self, state: State) -> Pause | None:
        """Roll and await all that uses the value. Return None if the next stage may start."""

    @abstractmethod
    def _advance(self, state: State) -> State:
        """Store the next stage, unless another run has."""

    @abstractmethod
    def _report(self, state: State, pause: Pause | None) -> None:
        """Add the return values that are particular to this kind of rotation."""


class StateStore(ABC, Generic[State]):
    """The Secret with a rotation's state. Each step is a compare-and-swap, so runs at the same time take it once."""

    def __init__(
        self, context: Context, ref: Ref, parse: Callable[[Stored], State], keeper: str, data_keys: Collection[str]
    ) -> None:
        self._context = context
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
            return self._state_in(self._context.api.fresh(self._ref))

    def _step(self, passed: State, step: Callable[[State], State]) -> State:
        """Take a step from the state `passed`, unless another run has left that state already."""
        return self._write(lambda live: step(state) if (state := self._state_in(live)) == passed else state)

    def _write(self, next_state: Callable[[Object | None], State]) -> State:
        state_for = once_for_each_read(next_state)

        def revise(draft: Object, live: Object | None) -> None:
            self._put(state_for(live), draft, live)
            annotate(draft, {KEEPER: self._keeper})

        edit = SecretEdit(self._context, self._ref, self.live, revise, keeper=self._keeper)
        edit.own_keys = self._data_keys
        self.live = run_or_stop(self._context, edit).after
        return self._parse(Stored(self.live))
