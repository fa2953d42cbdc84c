"""One run: the CA, then its bundles and certificates, and again for each stage of a rotation that may start."""

from __future__ import annotations

from dataclasses import replace

from ..._input import times
from ..._input.wording import listed
from ..._objects.marks import MANAGED_BY_US
from ..._objects.resources import Object, Ref
from ..._rollout.followers import why_followers_hold
from ..._rollout.gate import Gate
from ..._rollout.listing import Listing
from ..._rollout.restart import read_consumers
from ..._rollout.stages import Stages, fail_drift_if_held_for_a_day, why_pods_hold
from ..._secrets.latest import STAGES
from ..._task.context import Task
from ..._write.namespace import ensure_further_namespaces, ensure_namespace
from ..._write.read import read_each
from .consumers import roll_restarted, spread
from .dependants import Dependants, find_dependants, stale_borrowers, stale_copies
from .following import store_for
from .outputs import converge_outputs
from .results import report_results
from .settings import BUNDLE_KEY, Settings
from .state import State

_STAGES = Stages(
    STAGES,
    {
        "trust": "when every client outside the cluster trusts the new bundle, set rotate_until: sign",
        "sign": "when nothing outside the cluster uses a certificate of the old CA, set rotate_until: retire",
    },
)


class Convergence:
    def __init__(self, task: Task, settings: Settings) -> None:
        self._task = task
        self._settings = settings
        self._store = store_for(task, settings)
        self._state: State | None = None
        self._next_step: str | None = None

    def run(self) -> None:
        try:
            while self._pass():
                pass
        finally:
            if self._state:
                report_results(self._task, self._settings, self._store, self._state, self._next_step)

    def _pass(self) -> bool:
        """Bring everything to the CA's present stage. Return whether it has gone on to another."""
        task, settings = self._task, self._settings
        restarted = read_consumers(task, list(settings.restarted))
        found = read_each(task.api, settings.outputs, MANAGED_BY_US)
        self._store.check(found)
        ensure_namespace(task)
        ensure_further_namespaces(task, settings.namespaces)
        self._state = state = self._store.begin()
        converge_outputs(replace(task, create_namespace=False), settings, self._store, state, found)
        if state.stage is None or settings.is_external:
            self._next_step = None
            roll_restarted(task, settings, restarted)
            return False

        self._next_step = "correct the errors, and run again"
        stored = {each.ref: each.after for each in task.report.outcomes}
        has_written = any(_data(found[ref]) != _data(stored.get(ref)) for ref in found)
        return self._finish_stage(state, restarted, is_new=has_written or state.reached is None)

    def _finish_stage(self, state: State, restarted: dict[Ref, Object], *, is_new: bool) -> bool:
        """Bring the stage to all that uses the CA. Return whether the next one has started."""
        task, settings, listing = self._task, self._settings, Listing(self._task)
        dependants = find_dependants(task, settings, listing)
        elsewhere = {**dependants.borrowers, **dependants.copies}
        rolled, behind, held_back = spread(task, settings, listing, restarted, elsewhere)
        objects = {**{each.ref: each.after for each in task.report.outcomes if not each.cluster}, **elsewhere}
        objects = {ref: objects.get(ref) for ref in (settings.ref, *settings.outputs, *elsewhere)}
        gate = Gate(task, listing, objects, rolled, held_back)
        # The bundles stay as they are when the new CA starts to sign.
        changed = [ref for ref in objects if state.stage != "sign" or not _is_only_a_bundle(objects[ref])]
        old_pods = gate.old_pods(changed, dependants.dropped)
        followers = why_followers_hold(task, listing, objects, state.stage_for_followers)
        if dependants.dropped:
            task.report.warn(
                f"{listed(dependants.dropped)}: no longer listed, so left on the old CA of {settings.authority}"
            )
        if task.report.error:
            return False
        if reason := _why_not_reached(task, state, listing, dependants, behind) or followers:
            self._hold(reason)
            return False

        state = replace(state, reached=times.now()) if is_new else state
        request = self._why_asked_to_stop(state)
        obstacle = why_pods_hold(old_pods, state.reached, settings.settle)
        if not (request or obstacle):
            obstacle = gate.wait_until_rolled(settings.wait_timeout)
        if not (request or obstacle):
            self._state = self._store.advance(state)
            if settings.issuer:
                self._next_step = "this item has followed it, and the CA's own item takes the next step"
            return not settings.issuer
        if obstacle:
            self._hold(obstacle)
        if obstacle and not request:
            fail_drift_if_held_for_a_day(task, settings.authority, obstacle, state.reached)
        self._next_step = request or self._next_step
        if is_new:
            self._store.note_reached(state)
        return False

    def _why_asked_to_stop(self, state: State) -> str | None:
        settings, stage, pin = self._settings, state.stage or "", self._settings.fingerprint
        request = _STAGES.next_step_for_user(stage, state.rotation, settings.rotation, settings.rotate_until)
        if request and not settings.issuer:
            return request
        if stage == "sign" and pin and not state.signer.is_pinned_by(pin):
            return "to retire the old CA, first set fingerprint to the new one's"
        return None

    def _hold(self, reason: str) -> None:
        self._next_step = f"{reason}; then run again"
        self._task.report.warn(f"the rotation of {self._settings.authority} is held: {reason}")


def _why_not_reached(
    task: Task, state: State, listing: Listing, dependants: Dependants, behind: list[Ref]
) -> str | None:
    if listing.failures:
        return f"what uses the CA is unknown, because {'; '.join(sorted(listing.failures))}"
    if borrowers := stale_borrowers(state, dependants.borrowers):
        return f"{listed(borrowers)}: another item issues from this CA, and has yet to follow"
    if copies := stale_copies(task, state, dependants):
        return f"{listed(copies)}: a copy, which the role generated_secrets has yet to renew"
    if behind:
        return f"{listed(behind)}: its ca-from is from no set of ours; give it the bundle, or remove that annotation"
    return None


def _is_only_a_bundle(live: Object | None) -> bool:
    return bool(live and (live.get("data") or {}).keys() <= {BUNDLE_KEY})


def _data(reading: object) -> object:
    return reading.get("data") if isinstance(reading, dict) else None
