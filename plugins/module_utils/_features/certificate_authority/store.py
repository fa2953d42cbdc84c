"""Reads and writes the CA's Secret, or with `issuer` reads another item's CA and tells it how far this item has come.

An item with `issuer` registers before the read from which it issues. So the CA is never more than one stage ahead of
it, which is safe.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property

from ..._input import times
from ..._input.failure import Failure, about
from ..._input.text import listed, to_base64
from ..._objects.marks import DECLARED, KEEPER, ROTATIONS
from ..._objects.resources import Object, Ref, annotate, annotations_of, secret_data
from ..._objects.stored import Stored, json_annotation
from ..._secrets.certificates import CURRENT, NEXT, TLS_TYPE, followed_bundle_of
from ..._secrets.followers import Follower, Registration, entries_in, followers_of, read_followers_record
from ..._secrets.rotation import StateStore
from ..._secrets.versions import as_recorded, copies_of
from ..._write.context import Context, other_cluster
from ..._write.read import Reading, is_future_input
from ..._write.wait import IF_ANOTHER_HOST_MAKES_IT, await_secret
from ..backup_policy import live_of
from .issuing import BACKDATING, Pair, check_subject, new_authority
from .spec import MODULE, AuthoritySpec, Issuer, check_bundle_is_free
from .state import DATA_KEYS, State, later_versions, with_another_authority

# Check mode throws its keys away, so it takes the quickest kind.
QUICK_ALGORITHM = "ecdsa-p256"


class AuthorityStore(StateStore[State]):
    """The Secret of a CA that this item keeps, or only reads with `external`."""

    def __init__(self, context: Context, spec: AuthoritySpec) -> None:
        super().__init__(context, spec.ref, State.of, MODULE, DATA_KEYS)
        self._spec = spec
        self._outputs: Mapping[Ref, Reading] = {}

    def load_and_check(self, outputs: Mapping[Ref, Reading]) -> None:
        """Read the Secret, after the bundles and certificates, and raise Failure if the task cannot go on with it."""
        with about(self._ref):
            self.live = self._context.api.fresh(self._ref)
            self._outputs = outputs
            state = self._desired_state(self.live)
        self._check_subjects(state)

    def create_or_start_rotation(self) -> State:
        """Create the CA, or start the rotation that is asked for, and return the state after that."""
        if self._spec.is_external:
            return self._desired_state(self.live)
        return self._write(self._desired_state)

    def advance(self, passed: State) -> State:
        """Take the next step, unless another run has."""
        return self._step(passed, State.advanced)

    def note_reached(self, passed: State) -> None:
        self._step(passed, lambda state: replace(state, reached=times.now()))

    def _state_in(self, live: Object | None) -> State:
        return self._checked(State.of(Stored(live)))

    def _put(self, state: State, draft: Object, live: Object | None) -> None:
        others = {key: value for key, value in secret_data(live).items() if key not in DATA_KEYS or not value}
        rotations = {key: number for key, number in Stored(live).rotations.items() if key in others}
        annotate(draft, {**state.annotations, ROTATIONS: json_annotation({**rotations, **state.rotations})})
        draft["data"] = {key: to_base64(value) for key, value in {**others, **state.data}.items()}
        draft.setdefault("type", TLS_TYPE)

    def _check_subjects(self, state: State) -> None:
        for request in self._spec.certificates:
            with about(request.ref):
                check_subject(request, state.signer)

    def _desired_state(self, live: Object | None) -> State:
        spec, state = self._spec, State.of(Stored(live))
        if spec.is_external:
            if annotations_of(live).get(KEEPER) == MODULE:
                self._check_not_outdated(self._checked(state))
            return self._usable(self._checked(state) if live else self._assumed_external())
        self._check_is_free(live, has_authority=bool(state.data))
        if not state.data:
            if evidence := self._evidence_of_a_ca():
                # Another run may have created the CA and the evidence since `live` was read.
                if (latest := self._context.api.fresh(self._ref)) != live:
                    return self._desired_state(latest)
                raise Failure(f"the CA is lost; run restore. To give it up for a new one, remove {listed(evidence)}")
            return state.with_authority(CURRENT, self._new, spec.rotation)
        self._check_not_outdated(self._checked(state))
        is_due = Stored(live).is_older(state.newest_slot.key, spec.rotate_before)
        if spec.rotation > state.rotation or is_due:
            while state.stage and state.newest.has_expired:
                state = state.advanced()
            state = state if state.stage else state.with_authority(NEXT, self._new, max(spec.rotation, state.rotation))
        # Under an expired CA no connection is left to break, and nothing can be issued.
        return self._usable(state.advanced() if state.stage == "trust" and state.signer.has_expired else state)

    @cached_property
    def _new(self) -> Pair:
        """A new CA, which is made once for all attempts."""
        spec = self._spec
        algorithm = QUICK_ALGORITHM if self._context.check_mode else spec.algorithm
        return Pair(*map(self._context.mark_as_placeholder, new_authority(spec.common_name, spec.days, algorithm)))

    def _assumed_external(self) -> State:
        if not is_future_input(self._context, self._ref, self._ref.namespace):
            raise Failure("it does not exist, and an external CA is only read; create it first")
        return State({}, {}, {}).with_authority(CURRENT, self._new, 0)

    def _check_is_free(self, live: Object | None, *, has_authority: bool) -> None:
        if live and not has_authority and (live["type"] != TLS_TYPE or any(secret_data(live).values())):
            raise Failure("it is there already, and is no CA; give the CA another name")
        annotations = annotations_of(live)
        if DECLARED in annotations and annotations.get(KEEPER) != MODULE and not self._context.take_over:
            raise Failure("another module keeps it; set external: true, or to move it to this one, take_over")

    def _evidence_of_a_ca(self) -> list[str]:
        """Name the pin, bundles, certificates, copies and followers which show that the CA has existed."""
        spec = self._spec
        evidence = ["fingerprint"] if spec.fingerprint else []
        for ref, live in self._outputs.items():
            if isinstance(live, Failure):
                raise Failure(f"it is missing, and {ref} cannot tell whether it is lost: {live}")
            if spec.has_made(live):
                evidence.append(str(ref))
        evidence += map(str, copies_of(self._context, spec.outputs))
        if entries_in(read_followers_record(self._context, self._ref)):
            evidence.append(str(followers_of(self._ref)))
        return evidence

    def _check_not_outdated(self, state: State) -> None:
        if later := later_versions(self._spec, state, self._outputs):
            raise Failure(
                f"it is older than {as_recorded(later)}, so it must come from an old backup; delete it, and restore "
                "a newer one. To go back to it, which breaks connections, remove those objects"
            )

    def _checked(self, state: State) -> State:
        try:
            signers = state.signers.values()
        except Failure as failure:
            advice = "run restore, or use another name" if self._spec.keeps_the_authority else "correct it"
            raise Failure(f"{failure}. It stays as it is; {advice}") from None
        pin = self._spec.fingerprint
        if pin and not any(signer.is_pinned_by(pin) for signer in signers):
            raise Failure(
                f"its fingerprint is {state.signer.fingerprint}, and not the pinned {pin}; nothing was changed"
            )
        return state

    def _usable(self, state: State) -> State:
        signer = state.signer
        if signer.has_expired:
            advice = f"set rotation to {state.rotation + 1}" if self._spec.keeps_the_authority else "renew it"
            raise Failure(f"the CA expired on {signer.not_after:%Y-%m-%d}; {advice}")
        if signer.not_before > times.now() + BACKDATING:
            raise Failure(f"the CA is not valid before {times.to_text(signer.not_before)}; check the clock")
        return state


class IssuerStore(AuthorityStore):
    """Another item's CA. This item takes a step by writing into that CA's record of followers."""

    def __init__(self, context: Context, spec: AuthoritySpec, issuer: Issuer) -> None:
        super().__init__(context, spec)
        self._issuer = issuer
        follower = f"{spec.ref.namespace}.{spec.ref.name}"
        self.registration = Registration(context, issuer.ref, issuer.connection, "issuer", follower)

    def read(self) -> State:
        with self._there() as there, about(self._issuer.ref):
            return self._state_in(there.api.fresh(self._issuer.ref))

    def load_and_check(self, outputs: Mapping[Ref, Reading]) -> None:
        if secret_data(self._context.api.get(self._ref)).get(CURRENT.certificate):
            raise Failure(f"{self._ref} exists, and would be taken for the CA; give this item another name")
        timeout = self._spec.wait_timeout if self._issuer.connection else 0
        self._outputs, ref = outputs, self._issuer.ref
        with self._there() as there, about(ref):
            self.live = await_secret(there, ref, [CURRENT.certificate], timeout) if timeout else there.api.fresh(ref)
            state = self._desired_state(self.live)
        self._check_subjects(state)
        # An item that has to be renamed must not leave an entry under this name.
        for bundle in self._spec.bundles[0], followed_bundle_of(self._ref):
            with about(bundle):
                check_bundle_is_free(self._context, self._spec, live_of(outputs[bundle]), state.bundle)

    def create_or_start_rotation(self) -> State:
        if self.live is None:
            self._context.report.warn(f"{self._spec.authority} does not exist; check mode assumes that it will")
            return self._desired_state(None)
        entry = self.registration.revise(lambda entry: None if entry else Follower(self._context.api.url).encode())
        with self._there() as there, about(self._issuer.ref):
            state = self._desired_state(there.api.fresh(self._issuer.ref))
        return replace(state, reached=entry.reached(state.stage_for_followers))

    def advance(self, passed: State) -> State:
        self._note(passed, is_done=True)
        return passed

    def note_reached(self, passed: State) -> None:
        self._note(passed, is_done=False)

    def _note(self, passed: State, *, is_done: bool) -> None:
        stage = passed.stage_for_followers
        since = times.to_text(passed.reached or times.now())

        def revised(entry: Follower | None) -> bytes | None:
            is_noted = entry and (entry.stage, entry.since, entry.done) == (stage, since, is_done)
            # A slow run must not put an earlier stage in the place of a later one.
            if is_noted or self.read().stage_for_followers != stage:
                return None
            return Follower(self._context.api.url, stage, since, is_done).encode()

        self.registration.revise(revised)

    def _desired_state(self, live: Object | None) -> State:
        if live is None:
            return self._assumed()
        state = self._state_in(live)
        if annotations_of(live).get(KEEPER) == MODULE:
            self._check_not_outdated(state)
        others = with_another_authority(self._spec, state, self._outputs)
        if others and not self._context.take_over:
            raise Failure(
                f"it is not the CA in {listed(others)}; if that one was lost, restore it. To follow this one, "
                "which breaks connections, set take_over for one run"
            )
        return self._usable(state)

    def _assumed(self) -> State:
        has_issued = any(isinstance(live, dict) and self._spec.has_made(live) for live in self._outputs.values())
        if has_issued or not self._context.check_mode:
            advice = f". {IF_ANOTHER_HOST_MAKES_IT}" if self._issuer.connection else ""
            raise Failure(f"it does not exist, so nothing was changed; create or restore it, or correct issuer{advice}")
        return State({}, {}, {}).with_authority(CURRENT, self._new, 0)

    def _there(self) -> AbstractContextManager[Context]:
        return other_cluster(self._context, self._issuer.connection, "issuer")


def store_for(context: Context, spec: AuthoritySpec) -> AuthorityStore:
    return IssuerStore(context, spec, spec.issuer) if spec.issuer else AuthorityStore(context, spec)
