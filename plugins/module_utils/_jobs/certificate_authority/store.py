"""Reads and writes the CA's Secret."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from ..._failure import Failure, about
from ..._input import times
from ..._input.text import to_base64
from ..._input.wording import listed
from ..._objects.marks import DECLARED, KEEPER, ROTATIONS
from ..._objects.metadata import annotate, annotations_of, secret_data
from ..._objects.resources import Object, Ref
from ..._objects.stored import Stored, json_annotation
from ..._rollout.followers import entries_in, followers_of, read_record
from ..._rollout.stages import StateStore
from ..._secrets.authority import CURRENT, NEXT
from ..._secrets.latest import copies_of, what_they_show
from ..._secrets.supplied_tls import TLS_TYPE
from ..._task.context import Task
from ..._write.read import Reading, is_future_input
from .issuing import BACKDATING, Pair, check_subject, new_authority
from .settings import MODULE, Settings
from .state import DATA_KEYS, State
from .traces import later_traces

# Check mode throws its keys away, so it takes the quickest kind.
QUICK_ALGORITHM = "ecdsa-p256"


class Store(StateStore[State]):
    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings.ref, State.of, MODULE, DATA_KEYS)
        self._settings = settings
        self._outputs: Mapping[Ref, Reading] = {}

    def check(self, outputs: Mapping[Ref, Reading]) -> None:
        """Read the Secret, after the bundles and certificates, and raise Failure if the task cannot go on with it."""
        with about(self._ref):
            self.live, self._outputs = self._task.api.fresh(self._ref), outputs
            state = self._begun(self.live)
        self._check_subjects(state)

    def begin(self) -> State:
        """Create the CA, or start the rotation that is asked for, and return the state after that."""
        if self._settings.is_external:
            return self._begun(self.live)
        return self._write(self._begun)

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
        for request in self._settings.certificates:
            with about(request.ref):
                check_subject(request, state.signer)

    def _begun(self, live: Object | None) -> State:
        settings, state = self._settings, State.of(Stored(live))
        if settings.is_external:
            if annotations_of(live).get(KEEPER) == MODULE:
                self._check_not_outdated(self._checked(state))
            return self._usable(self._checked(state) if live else self._assumed_external())
        self._check_is_free(live, has_authority=bool(state.data))
        if not state.data:
            self._check_not_lost()
            return state.with_authority(CURRENT, self._new, settings.rotation)
        self._check_not_outdated(self._checked(state))
        is_due = Stored(live).is_older(state.newest_slot.key, settings.rotate_before)
        if settings.rotation > state.rotation or is_due:
            while state.stage and state.newest.has_expired:
                state = state.advanced()
            state = (
                state if state.stage else state.with_authority(NEXT, self._new, max(settings.rotation, state.rotation))
            )
        # Under an expired CA no connection is left to break, and nothing can be issued.
        return self._usable(state.advanced() if state.stage == "trust" and state.signer.has_expired else state)

    @cached_property
    def _new(self) -> Pair:
        """A new CA, which is made once for all attempts."""
        settings = self._settings
        algorithm = QUICK_ALGORITHM if self._task.check_mode else settings.algorithm
        return Pair(*map(self._task.made_up, new_authority(settings.common_name, settings.days, algorithm)))

    def _assumed_external(self) -> State:
        if not is_future_input(self._task, self._ref, self._ref.namespace):
            raise Failure("it does not exist, and an external CA is only read; create it first")
        return State({}, {}, {}).with_authority(CURRENT, self._new, 0)

    def _check_is_free(self, live: Object | None, *, has_authority: bool) -> None:
        if live and not has_authority and (live["type"] != TLS_TYPE or any(secret_data(live).values())):
            raise Failure("it is there already, and is no CA; give the CA another name")
        annotations = annotations_of(live)
        if DECLARED in annotations and annotations.get(KEEPER) != MODULE and not self._task.take_over:
            raise Failure("another module keeps it; set external: true, or to move it to this one, take_over")

    def _check_not_lost(self) -> None:
        """Raise Failure if the pin, a bundle, a certificate, a copy or a follower shows that the CA is lost."""
        settings = self._settings
        signs = ["fingerprint"] if settings.fingerprint else []
        for ref, live in self._outputs.items():
            if isinstance(live, Failure):
                raise Failure(f"it is missing, and {ref} cannot tell whether it is lost: {live}")
            signs += [str(ref)] if settings.has_made(live) else []
        signs += map(str, copies_of(self._task, settings.outputs))
        signs += [str(followers_of(self._ref))] if entries_in(read_record(self._task, self._ref)) else []
        if signs:
            raise Failure(f"the CA is lost; run restore. To give it up for a new one, remove {listed(signs)}")

    def _check_not_outdated(self, state: State) -> None:
        if later := later_traces(self._settings, state, self._outputs):
            raise Failure(
                f"it is older than {what_they_show(later)}, so it must come from an old backup; delete it, and restore "
                "a newer one. To go back to it, which breaks connections, remove those objects"
            )

    def _checked(self, state: State) -> State:
        try:
            signers = state.signers.values()
        except Failure as failure:
            advice = "run restore, or use another name" if self._settings.keeps_the_authority else "correct it"
            raise Failure(f"{failure}. It stays as it is; {advice}") from None
        pin = self._settings.fingerprint
        if pin and not any(signer.is_pinned_by(pin) for signer in signers):
            raise Failure(
                f"its fingerprint is {state.signer.fingerprint}, and not the pinned {pin}; nothing was changed"
            )
        return state

    def _usable(self, state: State) -> State:
        signer = state.signer
        if signer.has_expired:
            advice = f"set rotation to {state.rotation + 1}" if self._settings.keeps_the_authority else "renew it"
            raise Failure(f"the CA expired on {signer.not_after:%Y-%m-%d}; {advice}")
        if signer.not_before > times.now() + BACKDATING:
            raise Failure(f"the CA is not valid before {times.to_text(signer.not_before)}; check the clock")
        return state
