"""What an operation is handed: the API, the report, and the options common to all modules."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeVar, cast

from .._client.connection import resolve
from .._client.progress import Progress
from .._client.transport import Transport
from .._client.view import Overlay, View
from .._failure import Failure
from .._objects.metadata import NOT_YET_KNOWN
from .._objects.resources import Object, Ref
from .neighbours import Neighbours
from .report import Report

Answer = TypeVar("Answer")

TIMEOUTS = ("request_timeout", "retry_timeout")
# The variables with which AWX, or a pod, logs in to a task's own cluster.
_LOGIN_VARIABLES = ("K8S_AUTH_", "KUBERNETES_SERVICE_")


@dataclass(frozen=True)
class Owner:
    """The object on whose behalf a task acts."""

    ref: Ref
    live: Object

    @property
    def uid(self) -> str:
        return str(self.live["metadata"]["uid"])


@dataclass
class Removals:
    """What the next deletion has to wait for. It carries over from stage to stage, and in a teardown between items."""

    terminating: dict[Ref, Object] = field(default_factory=dict)
    # Whether something could not be removed, so that all that comes after it stays.
    is_held: bool = False


@dataclass(frozen=True)
class Session:
    """What the entries of one task share if they have the same connection."""

    api: View
    # The variables and the timeouts that it was opened with.
    environ: Mapping[str, str] = field(repr=False)
    timeouts: Mapping[str, float]
    # Closes the sessions with other clusters along with this one.
    others: ExitStack

    _answers: dict[str, Any] = field(default_factory=dict, repr=False)
    _locks: dict[Hashable, Lock] = field(default_factory=dict, repr=False)

    def lock_for(self, subject: Hashable) -> Lock:
        return self._locks.setdefault(subject, Lock())

    def once(self, question: str, ask: Callable[[], Answer]) -> Answer:
        """Return the answer that all entries share. The first to need it asks."""
        with self.lock_for(question):
            if question not in self._answers:
                self._answers[question] = ask()
            return cast("Answer", self._answers[question])

    def to(self, connection: Mapping[str, Any]) -> Session:
        """Return the session with another cluster. A login that has failed is not tried again for each entry."""

        def opened() -> Session | str:
            environ = without_login_variables(self.environ)
            try:
                return self.others.enter_context(
                    open_session({**self.timeouts, **connection}, environ, self.api.progress, self.api.overlay)
                )
            except Failure as failure:
                return str(failure)

        session = self.once(json.dumps(connection, sort_keys=True, default=str), opened)
        if isinstance(session, str):
            raise Failure(session)
        return session


def without_login_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the environment for a connection to another cluster than the task's own."""
    return {name: value for name, value in environ.items() if not name.startswith(_LOGIN_VARIABLES)}


@contextmanager
def open_session(
    params: Mapping[str, Any], environ: Mapping[str, str], progress: Progress, overlay: Overlay
) -> Iterator[Session]:
    transport = Transport(resolve(params, environ), params["request_timeout"], params["retry_timeout"], progress)
    with closing(transport), ExitStack() as others:
        yield Session(View(transport, overlay), environ, {name: params[name] for name in TIMEOUTS}, others)


@dataclass(frozen=True)
class Task:
    """One task, or one entry of `each`, at work on its cluster."""

    session: Session
    report: Report
    check_mode: bool = False
    namespace: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner: Owner | None = None
    # The kind and name of an owner that the task names only in order to part with it, and that may be gone.
    former_owner: tuple[str, str] | None = None
    take_over: bool = False
    create_namespace: bool = False
    # Whether a removal is the playbook's, which leaves what is not ours, and not one that the user has named.
    is_teardown: bool = False
    # Whether `site` will run it again, after the later roles, if it has a rotation under way.
    gets_another_turn: bool = False
    # Whether it is run by the playbook `drift`, which also fails on work that an earlier run has left unfinished.
    is_drift: bool = False
    removals: Removals = field(default_factory=Removals)
    neighbours: Neighbours = field(default_factory=Neighbours)

    @property
    def api(self) -> View:
        return self.session.api

    def made_up(self, value: bytes) -> bytes:
        """Return the value. In check mode, note that the real run will make another, so that no result shows it."""
        if self.check_mode and value:
            self.api.overlay.made_up.add(value)
        return value

    def derived(self, value: bytes, inputs: Iterable[bytes]) -> bytes:
        """Return the value, which counts as made up if one of its inputs is."""
        return self.made_up(value) if any(map(self.is_made_up, inputs)) else value

    def is_made_up(self, value: bytes) -> bool:
        return self.check_mode and (value in self.api.overlay.made_up or NOT_YET_KNOWN.encode() in value)
