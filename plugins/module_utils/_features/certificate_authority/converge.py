"""One run of a CA: its Secret, its outputs and all that uses those, and again for each stage that may start."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ..._client.api import selector
from ..._input import pem, times
from ..._input.text import listed
from ..._manifests.trust import (
    WITH_CA_BUNDLE,
    Refill,
    Trust,
    ca_bundle_fill,
    followed_by,
    refill_nodes,
    set_that_declares,
)
from ..._objects.fieldsets import Path, has_values
from ..._objects.marks import CA_FROM, MANAGED_BY_US
from ..._objects.resources import (
    CONFIG_MAP,
    DAEMON_SET,
    NOT_YET_KNOWN,
    SECRET,
    Object,
    Ref,
    annotations_of,
    dig,
    secret_data,
)
from ..._objects.stored import Stored, digests_of
from ..._objects.workloads import checksum_key
from ..._secrets.certificates import CURRENT, NEXT, Slot
from ..._secrets.keep import REMOVE_THE_REFERENCE, warn_if_collectable
from ..._secrets.rollout import HeldBack, read_consumers, report_held_back, roll
from ..._secrets.rotation import (
    WORKLOADS,
    Listing,
    StageCheck,
    Stages,
    fail_drift_if_held_for_a_day,
    report_pending,
    why_followers_hold,
    why_pods_hold,
)
from ..._secrets.versions import STAGES
from ..._write.change import run_all
from ..._write.context import Context
from ..._write.edit import ensure_further_namespaces, ensure_namespace
from ..._write.read import read_each
from ..._write.report import Outcome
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


class Rollout(NamedTuple):
    # The workloads that have to roll for the stage to be over.
    rolled: list[Outcome]
    # What follows the CA and is not ours to update.
    behind: list[Ref]
    held_back: list[HeldBack]


def roll_restarted(context: Context, spec: AuthoritySpec, workloads: Mapping[Ref, Object]) -> None:
    """Roll the workloads in `restart`. Outside a rotation, one that only carries our checksums is left to its set."""
    stored = _stored(context, {ref for refs in spec.restarted.values() for ref in refs})
    report_held_back(
        context,
        roll(context, workloads, stored, spec.restarted, may_adopt=True),
        set(map(checksum_key, spec.outputs)),
    )


def roll_out(
    context: Context,
    spec: AuthoritySpec,
    listing: Listing,
    restarted: Mapping[Ref, Object],
    copies: Mapping[Ref, Object],
) -> Rollout:
    """Update all that follows the CA."""
    behind = _refill_ca_bundles(context, spec.ref, listing)
    nodes = []
    for ref, found in listing.everywhere([DAEMON_SET]).items():
        if followed_by(found, spec.ref) and (live := context.api.get(ref)):
            nodes += refill_nodes(context, ref, live, spec.ref)
    context.report.record(nodes)
    own = {spec.ref, *spec.outputs}
    inputs = {**_stored(context, own), **copies}
    workloads = {**restarted, **listing.within(WORKLOADS, sorted({ref.namespace or "" for ref in (*own, *copies)}))}
    rolled = roll(context, workloads, inputs, spec.restarted)
    held_back = report_held_back(context, rolled, set(map(checksum_key, inputs)))
    return Rollout([*(each for each in nodes if each.ref.resource == DAEMON_SET), *rolled], behind, held_back)


def _stored(context: Context, refs: Collection[Ref]) -> dict[Ref, Object]:
    return {
        each.ref: each.after for each in context.report.outcomes if each.ref in refs and each.after and not each.error
    }


def _refill_ca_bundles(context: Context, authority: Ref, listing: Listing) -> list[Ref]:
    """Return the objects that have the annotation from someone else, and lack the present bundle."""

    def values_for(body: Object) -> Mapping[Path, str]:
        fill = ca_bundle_fill(body)
        return fill(Trust(context)) if fill else {}

    changes, behind = [], []
    for ref, found in listing.everywhere(WITH_CA_BUNDLE).items():
        follows = annotations_of(found).get(CA_FROM, "").strip() == authority.place
        if follows and (live := context.api.get(ref)):
            if manager := set_that_declares(live, CA_FROM):
                changes.append(Refill(context, ref, live, manager, values_for))
            elif not has_values(live, values_for(live)):
                behind.append(ref)
    context.report.record(run_all(changes))
    return behind


class Dependants(NamedTuple):
    # The certificates and bundles of other items that issue from the CA with `external`.
    of_other_items: dict[Ref, Object]
    # The Secrets that `from` has copied from the CA's, from those, or from each other.
    copies: dict[Ref, Object]
    # The certificates and bundles that no item lists any longer.
    dropped: list[Ref]


def find_dependants(context: Context, spec: AuthoritySpec, listing: Listing) -> Dependants:
    def read(refs: Iterable[Ref]) -> dict[Ref, Object]:
        return {ref: live for ref in refs if (live := context.api.fresh(ref))}

    own = {spec.ref, *spec.outputs}
    others = sorted(listing.everywhere([SECRET, CONFIG_MAP], selector(spec.label)).keys() - own)
    of_other_items = read(ref for ref in others if ref in context.other_items.declared)
    secrets = listing.everywhere([SECRET], MANAGED_BY_US)
    copies: dict[Ref, Object] = {}
    sources = {*own, *of_other_items}
    while further := {ref for ref in secrets.keys() - sources if sources.intersection(Stored(secrets[ref]).sources)}:
        sources |= further
        copies.update(read(sorted(further)))
    dropped = [ref for ref in others if ref not in of_other_items and ref not in copies]
    return Dependants(of_other_items, copies, dropped)


def stale_among_other_items(state: State, of_other_items: Mapping[Ref, Object]) -> list[Ref]:
    """Return other items' objects that lack the present bundle, or a certificate of the CA that signs."""

    def has_followed(ref: Ref, live: Object) -> bool:
        if ref.resource == CONFIG_MAP:
            return bool(dig(live, "data", BUNDLE_KEY) == state.bundle)
        data = secret_data(live)
        is_issued = pem.is_from([state.signer.certificate], data.get("tls.crt", b""))
        return is_issued and data.get(BUNDLE_KEY) == state.bundle.encode()

    return [ref for ref, live in of_other_items.items() if not has_followed(ref, live)]


def stale_copies(context: Context, state: State, dependants: Dependants) -> list[Ref]:
    """Return the copies that have a certificate of this CA in a value which none of their sources has any longer."""
    stored = {
        **dependants.of_other_items,
        **dependants.copies,
        **{outcome.ref: outcome.after for outcome in context.report.outcomes},
    }
    authorities = [*pem.certificates(state.bundle), *(signer.certificate for signer in state.signers.values())]

    def is_stale(copy: Stored) -> bool:
        sources = {ref: secret_data(stored.get(ref)) for ref in copy.sources}
        digests = digests_of((ref, key, value) for ref, data in sources.items() for key, value in data.items())
        if any(digests.get(place, recorded) != recorded for place, recorded in copy.copied_digests.items()):
            return True
        present = [value for data in sources.values() for key, value in data.items() if value and key.endswith(".crt")]
        return any(
            pem.is_from(authorities, value) and not any(each in value for each in present)
            for value in copy.data.values()
        )

    return [ref for ref, live in dependants.copies.items() if is_stale(Stored(live))]


def report_results(
    context: Context, spec: AuthoritySpec, store: AuthorityStore, state: State, next_step: str | None
) -> None:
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
        stage=state.stage if next_step else None,
        pending=next_step is not None,
        next_step=next_step,
        certificates=[_described(context, spec, each, state, outcomes.get(each.ref)) for each in spec.certificates],
    )
    if next_step and not context.report.error:
        report_pending(context, state.stage)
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
        fingerprint, end = None, times.to_text(end_of(request, state.signer, times.now()))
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


class AuthorityRun:
    """Brings a CA's outputs and their users to its present stage, and goes on to each next stage that may start."""

    def __init__(self, context: Context, spec: AuthoritySpec) -> None:
        self._context = context
        self._spec = spec
        self._store = store_for(context, spec)
        self._state: State | None = None
        self._next_step: str | None = None

    def run(self) -> None:
        try:
            while self._run_stage():
                pass
        finally:
            if self._state:
                report_results(self._context, self._spec, self._store, self._state, self._next_step)

    def _run_stage(self) -> bool:
        """Bring everything to the CA's present stage. Return whether it has gone on to another."""
        context, spec = self._context, self._spec
        restarted = read_consumers(context, list(spec.restarted))
        found = read_each(context.api, spec.outputs, MANAGED_BY_US)
        self._store.load_and_check(found)
        ensure_namespace(context)
        ensure_further_namespaces(context, spec.namespaces)
        self._state = state = self._store.create_or_start_rotation()
        converge_outputs(replace(context, create_namespace=False), spec, self._store, state, found)
        if state.stage is None or spec.is_external:
            self._next_step = None
            roll_restarted(context, spec, restarted)
            return False

        self._next_step = "correct the errors, and run again"
        stored = {each.ref: each.after for each in context.report.outcomes}
        has_written = any(_data(found[ref]) != _data(stored.get(ref)) for ref in found)
        return self._finish_stage(state, restarted, is_new=has_written or state.reached is None)

    def _finish_stage(self, state: State, restarted: dict[Ref, Object], *, is_new: bool) -> bool:
        """Bring the stage to all that uses the CA. Return whether the next one has started."""
        context, spec, listing = self._context, self._spec, Listing(self._context)
        dependants = find_dependants(context, spec, listing)
        elsewhere = {**dependants.of_other_items, **dependants.copies}
        rolled, behind, held_back = roll_out(context, spec, listing, restarted, elsewhere)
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
            return False
        if reason := _why_not_reached(context, state, listing, dependants, behind) or followers:
            self._hold(reason)
            return False

        state = replace(state, reached=times.now()) if is_new else state
        stop_reason = self._why_asked_to_stop(state)
        obstacle = why_pods_hold(old_pods, state.reached, spec.settle)
        if not (stop_reason or obstacle):
            obstacle = stage_check.wait_until_rolled(spec.wait_timeout)
        if not (stop_reason or obstacle):
            self._state = self._store.advance(state)
            if spec.issuer:
                self._next_step = "this item has followed it, and the CA's own item takes the next step"
            return not spec.issuer
        if obstacle:
            self._hold(obstacle)
        if obstacle and not stop_reason:
            fail_drift_if_held_for_a_day(context, spec.authority, obstacle, state.reached)
        self._next_step = stop_reason or self._next_step
        if is_new:
            self._store.note_reached(state)
        return False

    def _why_asked_to_stop(self, state: State) -> str | None:
        spec, stage, pin = self._spec, state.stage or "", self._spec.fingerprint
        stop_reason = _STAGES.next_step_for_user(stage, state.rotation, spec.rotation, spec.rotate_until)
        if stop_reason and not spec.issuer:
            return stop_reason
        if stage == "sign" and pin and not state.signer.is_pinned_by(pin):
            return "to retire the old CA, first set fingerprint to the new one's"
        return None

    def _hold(self, reason: str) -> None:
        self._next_step = f"{reason}; then run again"
        self._context.report.warn(f"the rotation of {self._spec.authority} is held: {reason}")


def _why_not_reached(
    context: Context, state: State, listing: Listing, dependants: Dependants, behind: list[Ref]
) -> str | None:
    if listing.failures:
        return f"what uses the CA is unknown, because {'; '.join(sorted(listing.failures))}"
    if of_other_items := stale_among_other_items(state, dependants.of_other_items):
        return f"{listed(of_other_items)}: another item issues from this CA, and has yet to follow"
    if copies := stale_copies(context, state, dependants):
        return f"{listed(copies)}: a copy, which the role generated_secrets has yet to renew"
    if behind:
        return f"{listed(behind)}: its ca-from is from no set of ours; give it the bundle, or remove that annotation"
    return None


def _is_only_a_bundle(live: Object | None) -> bool:
    return bool(live and (live.get("data") or {}).keys() <= {BUNDLE_KEY})


def _data(reading: object) -> object:
    return reading.get("data") if isinstance(reading, dict) else None
