"""One run of a CA: its Secret, its outputs and all that uses those, and again for each stage that may start."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._input import pem, times
from ..._input.text import listed
from ..._objects.marks import MANAGED_BY_US
from ..._objects.resources import NOT_YET_KNOWN, Object, Ref, dig, secret_data
from ..._objects.stored import Stored
from ..._secrets.certificates import CURRENT, NEXT, Slot
from ..._secrets.followers import why_followers_hold
from ..._secrets.keep import REMOVE_THE_REFERENCE, warn_if_collectable
from ..._secrets.rollout import read_consumers
from ..._secrets.rotation import (
    AFTER_ERRORS,
    Listing,
    Pause,
    Rotation,
    StageCheck,
    Stages,
    fail_drift_if_held_for_a_day,
    why_pods_hold,
)
from ..._secrets.versions import STAGES
from ..._write.context import Context
from ..._write.edit import ensure_further_namespaces, ensure_namespace
from ..._write.read import Reading, read_each
from ..._write.report import Outcome
from .dependants import find_dependants, roll_out, roll_restarted, why_not_reached
from .issuing import end_of, fingerprint_of
from .outputs import converge_outputs
from .renewal import reason_to_issue
from .spec import BUNDLE_KEY, AuthoritySpec, CertificateRequest
from .state import State
from .store import AuthorityStore, store_for

_STAGES = Stages(
    STAGES,
    {
        "trust": "when every client outside the cluster trusts the new bundle, set rotate_until: sign",
        "sign": "when nothing outside the cluster uses a certificate of the old CA, set rotate_until: retire",
    },
)


def _report_results(context: Context, spec: AuthoritySpec, store: AuthorityStore, state: State) -> None:
    def is_placeholder(slot: Slot) -> bool:
        return context.is_placeholder(state.data.get(slot.certificate, b""))

    def fingerprint(slot: Slot) -> str | None:
        return state.signers[slot].fingerprint if state.has(slot) and not is_placeholder(slot) else None

    outcomes = {outcome.ref: outcome for outcome in context.report.outcomes}
    is_expiring = times.is_in_last_third(state.signer.not_before, state.signer.not_after)
    context.report.values.update(
        fingerprint=fingerprint(CURRENT),
        next_fingerprint=fingerprint(NEXT),
        not_after=times.to_text(state.signer.not_after),
        expiring=is_expiring,
        bundle=NOT_YET_KNOWN if is_placeholder(CURRENT) or is_placeholder(NEXT) else state.bundle,
        rotation=state.rotation,
        certificates=[_described(context, spec, each, state, outcomes.get(each.ref)) for each in spec.certificates],
    )
    if is_expiring:
        context.report.warn(
            f"the CA in {spec.authority} expires on {state.signer.not_after:%Y-%m-%d}; {_advice(spec, state)}"
        )
    if spec.keeps_the_authority:
        warn_if_collectable(context, {spec.ref: store.live}, REMOVE_THE_REFERENCE)
    if state.signer.lacks_key_usage:
        context.report.warn(
            f"the CA in {spec.authority}, or one above it, has no keyUsage, so strict clients such as Python 3.13 "
            f"reject its certificates; {'rotate it' if spec.keeps_the_authority else 'have it issued again'}"
        )
    if not state.signer.has_root:
        context.report.warn(
            f"{spec.authority} has no root, and some clients trust no intermediate; add the root as ca.crt"
        )


def _advice(spec: AuthoritySpec, state: State) -> str:
    if not spec.keeps_the_authority:
        return "have it renewed"
    if state.stage == "trust":
        return "its certificates end with it until the rotation has reached the stage sign"
    return f"rotate it, with rotation: {state.rotation + 1}"


def _described(
    context: Context, spec: AuthoritySpec, request: CertificateRequest, state: State, outcome: Outcome | None
) -> dict[str, Any]:
    before, after = (outcome.before, outcome.after) if outcome else (None, None)
    has_written = bool(outcome and outcome.changed and after)
    is_issued = has_written and dig(before, "data", "tls.crt") != dig(after, "data", "tls.crt")
    fingerprint, end = _fingerprint_and_end(after)
    if is_issued and context.check_mode:
        fingerprint = None
        end = times.to_text(end_of(request, state.signer, times.now()))
    return {
        "name": request.ref.name,
        "namespace": request.ref.namespace,
        "issued": is_issued,
        "reason": reason_to_issue(Stored(before), request, state.signer, spec.rotate_before) if is_issued else None,
        "fingerprint": fingerprint,
        "not_after": end,
        "replaced_not_after": _fingerprint_and_end(before)[1] if is_issued else None,
    }


def _fingerprint_and_end(secret: Object | None) -> tuple[str | None, str | None]:
    chain = pem.certificates_if_any(secret_data(secret).get("tls.crt", b""))
    return (fingerprint_of(chain[0]), times.to_text(chain[0].not_valid_after_utc)) if chain else (None, None)


class AuthorityRotation(Rotation[State]):
    """Brings a CA's outputs and their users to its present stage, and goes on to each next stage that may start."""

    def __init__(self, context: Context, spec: AuthoritySpec) -> None:
        super().__init__(context, spec.authority)
        self._spec = spec
        self._store = store_for(context, spec)
        # The workloads in `restart`, and the bundles and certificates, as they were before the stage was written.
        self._restarted: Mapping[Ref, Object] = {}
        self._outputs: Mapping[Ref, Reading] = {}

    def _write_stage(self) -> State:
        context, spec = self._context, self._spec
        self._restarted = read_consumers(context, list(spec.restarted))
        self._outputs = read_each(context.api, spec.outputs, MANAGED_BY_US)
        self._store.load_and_check(self._outputs)
        ensure_namespace(context)
        ensure_further_namespaces(context, spec.namespaces)
        self._state = state = self._store.create_or_start_rotation()
        converge_outputs(replace(context, create_namespace=False), spec, self._store, state, self._outputs)
        if self._stage_of(state) is None:
            roll_restarted(context, spec, self._restarted)
        return state

    def _stage_of(self, state: State) -> str | None:
        return None if self._spec.is_external else state.stage

    def _why_stage_lasts(self, state: State) -> Pause | None:
        context, spec = self._context, self._spec
        is_new = self._has_written_outputs() or state.reached is None
        listing = Listing(context)
        dependants = find_dependants(context, spec, listing)
        elsewhere = {**dependants.of_other_items, **dependants.copies}
        rolled, behind, held_back = roll_out(context, spec, listing, self._restarted, elsewhere)
        listing.look_again()
        objects = {**{each.ref: each.after for each in context.report.outcomes if not each.cluster}, **elsewhere}
        objects = {ref: objects.get(ref) for ref in (spec.ref, *spec.outputs, *elsewhere)}
        stage_check = StageCheck(context, listing, objects, rolled, held_back)
        # The bundles stay as they are when the new CA starts to sign.
        changed = [ref for ref in objects if state.stage != "sign" or not _is_only_a_bundle(objects[ref])]
        old_pods = stage_check.old_pods(changed, dependants.dropped)
        followers = why_followers_hold(context, listing, objects, state.stage_for_followers)
        if dependants.dropped:
            context.report.warn(
                f"{listed(dependants.dropped)}: no longer listed, so left on the old CA of {spec.authority}"
            )
        if context.report.error:
            return AFTER_ERRORS
        if obstacle := why_not_reached(context, state, listing, dependants, behind) or followers:
            return self._hold(obstacle)

        state = replace(state, reached=times.now()) if is_new else state
        pause = self._wait_for_pods(state, stage_check, old_pods)
        if pause and is_new:
            self._store.note_reached(state)
        if not pause and spec.issuer:
            self._store.advance(state)
            return Pause("this item has followed it, and the CA's own item takes the next step")
        return pause

    def _wait_for_pods(self, state: State, stage_check: StageCheck, old_pods: list[Ref]) -> Pause | None:
        """Wait until the pods have the stage, unless the user has asked to stop here or a pod is not ours to roll."""
        spec = self._spec
        obstacle = why_pods_hold(old_pods, state.reached, spec.settle)
        if request := self._why_asked_to_stop(state):
            if obstacle:
                self._hold(obstacle)
            return Pause(request)
        if obstacle := obstacle or stage_check.wait_until_rolled(spec.wait_timeout):
            fail_drift_if_held_for_a_day(self._context, spec.authority, obstacle, state.reached)
            return self._hold(obstacle)
        return None

    def _advance(self, state: State) -> State:
        return self._store.advance(state)

    def _report(self, state: State, _pause: Pause | None) -> None:
        _report_results(self._context, self._spec, self._store, state)

    def _has_written_outputs(self) -> bool:
        written = {each.ref: each.after for each in self._context.report.outcomes}
        return any(dig(before, "data") != dig(written.get(ref), "data") for ref, before in self._outputs.items())

    def _why_asked_to_stop(self, state: State) -> str | None:
        spec = self._spec
        stage = state.stage or ""
        pin = self._spec.fingerprint
        stop_reason = _STAGES.next_step_for_user(stage, state.rotation, spec.rotation, spec.rotate_until)
        if stop_reason and not spec.issuer:
            return stop_reason
        if stage == "sign" and pin and not state.signer.is_pinned_by(pin):
            return "to retire the old CA, first set fingerprint to the new one's"
        return None


def _is_only_a_bundle(live: Object | None) -> bool:
    return bool(live and (live.get("data") or {}).keys() <= {BUNDLE_KEY})
