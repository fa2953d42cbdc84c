"""The loop behind every write: plan from what was read, write with preconditions, and plan again after a lost race."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import TypeVar

from .._client.errors import Refusal, RequestFailure
from .._client.progress import in_parallel, pauses
from .._input.failure import Failure, as_failure
from .._objects.marks import MANAGER
from .._objects.resources import (
    NAMESPACE,
    SECRET,
    Object,
    Ref,
    content_of,
    dig,
    is_being_deleted,
    merge_patch,
    owns_its_claims,
    server_set_in,
)
from .._objects.stored import Stored, as_written_by_us
from .context import Context
from .guards import Act, PlannedWrite, Remedy, check, check_may_change, first_objection
from .report import Action, Outcome

Answer = TypeVar("Answer")

_MOST_LOST_RACES = 40
# How long a CRD, a role or a service account that was just made may take to come into effect.
_PREREQUISITE_SECONDS = 5
_DELETION_SECONDS = 60


class Change(ABC):
    """Brings one object to its desired state."""

    origin = ""
    # Why it deletes, recreates or runs something, where the object does not show that.
    reason = ""
    declared: Container[str] = ()

    def __init__(self, context: Context, ref: Ref, live: Object | None) -> None:
        self.context = context
        self.api = context.api
        self.ref = ref
        self.before = live
        self.changed = False
        self.is_gone = False
        # Whether these credentials may not try the write, so that check mode has only its own prediction.
        self.is_unvalidated = False
        self._deleted = False
        self._may_have_written = False
        self._sent_data: Mapping[str, str] = {}

    @abstractmethod
    def is_needed(self, live: Object | None) -> bool:
        """Say, without a request, whether `live` falls short. Raise Failure if it must not be touched."""

    @abstractmethod
    def carry_out(self, live: Object | None) -> Object | None:
        """Write, set `changed`, and return the object as it is afterwards."""

    def is_own_work(self, live: Object | None) -> bool:
        """Say whether the desired state, found after a lost reply, can have come from our write."""
        return self._sent_data.items() <= (dig(live, "data") or {}).items()

    def as_stored(self, predicted: Object) -> Object:
        """Return check mode's prediction with what the server would add, as far as later items depend on that."""
        return predicted

    def is_up_to_date(self) -> bool:
        """Say whether the object was right when it was read. An error is left for `run` to report."""
        try:
            return not self.is_needed(self.before)
        except Exception:
            return False

    def unchanged_outcome(self) -> Outcome:
        return self._outcome(self.before)

    def run(self) -> Outcome:
        """Converge the object. Never raises: a failure is an outcome too."""
        try:
            outcome = self._outcome(self._converge())
            self._update_view(outcome)
            return outcome
        except Exception as error:
            self.api.forget([self.ref])
            failure = as_failure(error)
            is_unknown = self._may_have_written or (isinstance(error, RequestFailure) and error.may_have_written)
            return Outcome(self.ref, "failed", changed=self.changed or is_unknown, error=failure, origin=self.origin)

    def write(self, send: Callable[[bool], Object], predict: Callable[[], Object]) -> Object:
        """Call `send(dry_run)`. In check mode, fall back on `predict` where the server cannot try the write."""
        is_predicted = self.api.is_predicted(self.ref)
        if is_predicted and (self.api.is_yet_to_be_made(self.ref) or self.api.get(self.ref) is None):
            return predict()
        try:
            answer = send(self.context.check_mode)
        except Refusal as refusal:
            is_outdated = is_predicted and refusal.code == HTTPStatus.CONFLICT
            if not (self.context.check_mode and (is_outdated or self._is_inconclusive(refusal))):
                raise
            return predict()
        # The server's verdict holds, but its answer lacks what earlier items would have changed.
        return predict() if is_predicted else answer

    def create_or_patch(self, live: Object | None, draft: Object, manager: str = MANAGER) -> Object:
        """Create `draft`, or patch `live` into it, and return the object as it is afterwards."""

        def send(dry_run: bool) -> Object:  # noqa: FBT001
            if live is None:
                return self.api.create(self.ref, draft, manager, dry_run=dry_run)
            return self.api.patch(self.ref, live, merge_patch(content_of(live), draft), manager, dry_run=dry_run)

        def predict() -> Object:
            status = {"status": live["status"]} if live and "status" in live else {}
            metadata = {**server_set_in(live), **draft["metadata"]}
            return as_written_by_us({**draft, **status, "metadata": metadata}, live)

        data = (draft.get("data") or {}) if self.ref.resource == SECRET else {}
        self._sent_data = {key: value for key, value in data.items() if value != dig(live, "data", key)}
        after = self.write(send, predict)
        self.changed |= live is None or self.context.check_mode or content_of(after) != content_of(live)
        return after

    def delete(self, planned: PlannedWrite, *, orphan: bool = False) -> None:
        """Delete the object, unless a guard objects. Nothing else in the collection deletes."""
        check(planned)
        if not self.context.check_mode:
            self.is_gone = self.api.delete(self.ref, planned.live, orphan=orphan)
        self.changed = self._deleted = True

    def delete_for_recreation(self, planned: PlannedWrite, replacement: Object) -> None:
        """Delete the object, but only after the server has accepted everything about `replacement` except its name."""
        check(planned)
        live = planned.live
        try:
            self.api.create(self.ref, content_of(replacement), MANAGER, dry_run=True)
        except Refusal as refusal:
            if refusal.reason != "AlreadyExists" and not (self.context.check_mode and self._is_inconclusive(refusal)):
                raise Failure(f"it stays, because its replacement was refused: {refusal}") from None
        # What a custom resource owns, keys and tokens among it, is meant for its replacement too. So are claims.
        self.delete(planned, orphan=self.ref.resource.is_custom or owns_its_claims(live))
        if not (self.context.check_mode or self.is_gone):
            self._wait_until_gone(live)

    def _wait_until_gone(self, live: Object) -> None:
        for _ in self.api.progress.polls(f"waiting for {self.ref} to go, in order to recreate it", _DELETION_SECONDS):
            if _uid(self.api.fresh(self.ref)) != _uid(live):
                return
        raise Failure("it was deleted in order to be recreated, but a finalizer holds it; run again when it is gone")

    def _converge(self) -> Object | None:
        """Write until the object is right, reading it again after each refusal that a race can explain."""
        live, lost_races, backoff = self.before, 0, pauses(0.01, 0.5)
        patience = time.monotonic() + _PREREQUISITE_SECONDS
        while self.is_needed(live):
            try:
                return self.carry_out(live)
            except Refusal as refusal:
                self._may_have_written |= refusal.may_have_written
                if not _may_pass_on_replanning(refusal):
                    raise
                time.sleep(next(backoff))
                planned_on, live = live, self.api.fresh(self.ref)
                self._note_what_happened(planned_on, live)
                if _is_lost_race(refusal, planned_on, live):
                    lost_races += 1
                elif not (refusal.lacks_prerequisite and time.monotonic() < patience):
                    raise
                if lost_races > _MOST_LOST_RACES:
                    raise Failure("something else keeps changing it; find that writer, or run again") from None
        self.changed |= self._may_have_written and self.is_own_work(live)
        return live

    def _note_what_happened(self, planned_on: Object | None, live: Object | None) -> None:
        if self._may_have_written and planned_on is not None and live is None:
            self.changed = self._deleted = True
        if not (self.changed or self._may_have_written):
            self.before = live

    def _is_inconclusive(self, refusal: Refusal) -> bool:
        """Say whether a refused dry run tells nothing about the real run, and warn if so."""
        if namespace := refusal.missing_namespace:
            if not self.api.is_yet_to_be_made(NAMESPACE.named(namespace)):
                self.context.report.warn(
                    f"the namespace {namespace} does not exist yet; check mode assumes that it will"
                )
        elif refusal.lacks_permission:
            self.is_unvalidated = True
            self.context.report.warn(
                "these credentials cannot write, so the server has not validated the changes shown"
            )
        elif refusal.lacks_prerequisite:
            self.context.report.warn(f"{self.ref} needs something that does not exist yet, and was not validated")
        else:
            return False
        return True

    def _update_view(self, outcome: Outcome) -> None:
        if outcome.changed and self.context.check_mode:
            before = outcome.before if outcome.action == "updated" else None
            self.api.predict(self.ref, outcome.after and self.as_stored(outcome.after), before)
        elif outcome.changed:
            self.api.update_cache(self.ref, outcome.after)

    def _outcome(self, after: Object | None) -> Outcome:
        action = self._action(after)
        outcome = Outcome(self.ref, action, self.before, after, self.changed)
        return replace(outcome, origin=self.origin, declared=self.declared, reason=self.reason)

    def _action(self, after: Object | None) -> Action:
        if not self.changed:
            return "unchanged"
        if after is None:
            return "deleted"
        if self._deleted:
            return "recreated"
        return "updated" if self.before else "created"


class Update(Change):
    """Creates an object, or patches it by compare-and-swap, to what `revise` returns for each read of it.

    `revise` gets None for a missing object, and returns None to leave things as they are. It may raise Failure.
    If it makes requests, give `only_if`, which says without a request whether there may be something to do.
    """

    def __init__(
        self,
        context: Context,
        ref: Ref,
        live: Object | None,
        revise: Callable[[Object | None], Object | None],
        *,
        only_if: Callable[[Object | None], bool] | None = None,
        manager: str = MANAGER,
    ) -> None:
        super().__init__(context, ref, live)
        self._revise = once_for_each_read(revise)
        self._only_if = only_if
        self._manager = manager

    def is_needed(self, live: Object | None) -> bool:
        return self._only_if(live) if self._only_if else self._revise(live) not in (None, live)

    def carry_out(self, live: Object | None) -> Object | None:
        draft = self._revise(live)
        if draft is None or draft == live:
            return live
        if live:
            check_may_change(self.context, self.ref, live)
        return self.create_or_patch(live, content_of(draft), self._manager)


class Removal(Change):
    """Deletes an object if `only_if` holds for it. `own_keys` gives the keys of a Secret that may be lost.

    If a guard objects, it fails. In a teardown the object is reported as kept, and with `is_optional` as unchanged.
    """

    def __init__(
        self,
        context: Context,
        ref: Ref,
        live: Object | None,
        act: Act = Act.DELETE,
        *,
        only_if: Callable[[Object], bool] = bool,
        own_keys: Callable[[Stored], Collection[str]] = lambda _stored: (),
        keeper: str | None = None,
        is_optional: bool = False,
    ) -> None:
        super().__init__(context, ref, live)
        self._act = act
        self._own_keys = own_keys
        self._keeper = keeper
        self._only_if = only_if
        self._is_optional = is_optional
        self._why_kept = ""

    def is_needed(self, live: Object | None) -> bool:
        if live is None or is_being_deleted(live):
            return False
        planned = self._planned(live)
        objection = first_objection(planned) if planned.act is Act.TEAR_DOWN or self._is_optional else None
        is_kept = objection is not None and objection.remedy is Remedy.KEEP and not self._is_optional
        self._why_kept = objection.reason if objection and is_kept else ""
        return not (is_kept or (objection and self._is_optional)) and self._only_if(live)

    def _planned(self, live: Object) -> PlannedWrite:
        return PlannedWrite(
            self._act, self.context, self.ref, live, own_keys=self._own_keys(Stored(live)), keeper=self._keeper
        )

    def _outcome(self, after: Object | None) -> Outcome:
        outcome = super()._outcome(after)
        return replace(outcome, action="kept", why_kept=self._why_kept) if self._why_kept else outcome

    def carry_out(self, live: Object | None) -> Object | None:
        if live is not None:
            self.delete(self._planned(live))
        return None


def once_for_each_read(work_out: Callable[[Object | None], Answer]) -> Callable[[Object | None], Answer]:
    """Return `work_out` with its last answer kept, since a change asks several times about each read of its object."""
    last: list[tuple[Object | None, Answer]] = []

    def answer(live: Object | None) -> Answer:
        if not last or last[0][0] is not live:
            last[:] = [(live, work_out(live))]
        return last[0][1]

    return answer


def run_all(changes: Sequence[Change]) -> list[Outcome]:
    """Run independent changes, using threads only for those that need requests."""
    pending = [change for change in changes if not change.is_up_to_date()]
    outcomes = dict(zip(pending, in_parallel(lambda change: change.run(), pending)))
    return [outcomes.get(change) or change.unchanged_outcome() for change in changes]


def run_or_stop(context: Context, change: Change) -> Outcome:
    """Run one change and record it. End the task if it fails."""
    outcome = change.run()
    context.report.record([outcome])
    if outcome.error:
        context.report.stop_if_failed()
        raise outcome.error
    return outcome


def refuse_if_being_deleted(live: Object | None) -> None:
    if is_being_deleted(live):
        raise Failure("it is being deleted; run again when it is gone")


def _may_pass_on_replanning(refusal: Refusal) -> bool:
    return refusal.code in (403, 404, 409, 422) and not (refusal.missing_namespace or refusal.lacks_permission)


def _is_lost_race(refusal: Refusal, planned_on: Object | None, live: Object | None) -> bool:
    # Not only a 409: a full quota answers 403 to the loser of a race to create.
    return refusal.code == HTTPStatus.CONFLICT or _uid(live) != _uid(planned_on)


def _uid(obj: Object | None) -> object:
    return dig(obj, "metadata", "uid")
