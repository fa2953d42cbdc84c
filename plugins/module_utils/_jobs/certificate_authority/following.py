"""`issuer`: reads another item's CA, and takes a step by saying in its record that this item is ready for the next.

It registers before the read from which it issues. So the CA is never more than one stage ahead of it, which is safe.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

from ..._failure import Failure, about
from ..._input import times
from ..._input.wording import listed
from ..._objects.marks import KEEPER
from ..._objects.metadata import annotations_of, secret_data
from ..._objects.resources import Object, Ref
from ..._rollout.followers import Entry, Registration
from ..._secrets.authority import CURRENT, followed_bundle_of
from ..._task.context import Task
from ..._task.other_cluster import other_cluster
from ..._wait.awaiting import IF_ANOTHER_HOST_MAKES_IT, await_secret
from ..._write.read import Reading
from ..backup_policy import live_of
from .outputs import check_bundle_is_free
from .settings import MODULE, Issuer, Settings
from .state import State
from .store import Store
from .traces import with_another_authority


class Following(Store):
    def __init__(self, task: Task, settings: Settings, issuer: Issuer) -> None:
        super().__init__(task, settings)
        self._issuer = issuer
        follower = f"{settings.ref.namespace}.{settings.ref.name}"
        self.registration = Registration(task, issuer.ref, issuer.connection, "issuer", follower)

    def read(self) -> State:
        with self._there() as there, about(self._issuer.ref):
            return self._state_in(there.api.fresh(self._issuer.ref))

    def check(self, outputs: Mapping[Ref, Reading]) -> None:
        if secret_data(self._task.api.get(self._ref)).get(CURRENT.certificate):
            raise Failure(f"{self._ref} exists, and would be taken for the CA; give this item another name")
        timeout = self._settings.wait_timeout if self._issuer.connection else 0
        self._outputs, ref = outputs, self._issuer.ref
        with self._there() as there, about(ref):
            self.live = await_secret(there, ref, [CURRENT.certificate], timeout) if timeout else there.api.fresh(ref)
            state = self._begun(self.live)
        self._check_subjects(state)
        # An item that has to be renamed must not leave an entry under this name.
        for home in self._settings.bundles[0], followed_bundle_of(self._ref):
            with about(home):
                check_bundle_is_free(self._task, self._settings, live_of(outputs[home]), state.bundle)

    def begin(self) -> State:
        if self.live is None:
            self._task.report.warn(f"{self._settings.authority} does not exist; check mode assumes that it will")
            return self._begun(None)
        entry = self.registration.revise(lambda entry: None if entry else Entry(self._task.api.url).encode())
        with self._there() as there, about(self._issuer.ref):
            state = self._begun(there.api.fresh(self._issuer.ref))
        return replace(state, reached=entry.reached(state.stage_for_followers))

    def advance(self, passed: State) -> State:
        self._note(passed, is_done=True)
        return passed

    def note_reached(self, passed: State) -> None:
        self._note(passed, is_done=False)

    def _note(self, passed: State, *, is_done: bool) -> None:
        stage, since = passed.stage_for_followers, times.to_text(passed.reached or times.now())

        def revised(entry: Entry | None) -> bytes | None:
            is_noted = entry and (entry.stage, entry.since, entry.done) == (stage, since, is_done)
            # A slow run must not put an earlier stage in the place of a later one.
            if is_noted or self.read().stage_for_followers != stage:
                return None
            return Entry(self._task.api.url, stage, since, is_done).encode()

        self.registration.revise(revised)

    def _begun(self, live: Object | None) -> State:
        if live is None:
            return self._assumed()
        state = self._state_in(live)
        if annotations_of(live).get(KEEPER) == MODULE:
            self._check_not_outdated(state)
        others = with_another_authority(self._settings, state, self._outputs)
        if others and not self._task.take_over:
            raise Failure(
                f"it is not the CA in {listed(others)}; if that one was lost, restore it. To follow this one, "
                "which breaks connections, set take_over for one run"
            )
        return self._usable(state)

    def _assumed(self) -> State:
        has_issued = any(isinstance(live, dict) and self._settings.has_made(live) for live in self._outputs.values())
        if has_issued or not self._task.check_mode:
            advice = f". {IF_ANOTHER_HOST_MAKES_IT}" if self._issuer.connection else ""
            raise Failure(f"it does not exist, so nothing was changed; create or restore it, or correct issuer{advice}")
        return State({}, {}, {}).with_authority(CURRENT, self._new, 0)

    def _there(self) -> AbstractContextManager[Task]:
        return other_cluster(self._task, self._issuer.connection, "issuer")


def store_for(task: Task, settings: Settings) -> Store:
    return Following(task, settings, settings.issuer) if settings.issuer else Store(task, settings)
