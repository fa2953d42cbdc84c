"""What an operation is handed: the API, the report, and the options common to all modules."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeVar, cast

from .._client.api import Api
from .._client.connection import resolve
from .._client.progress import Progress
from .._client.transport import Transport
from .._objects.diff import differing_fields
from .._objects.resources import Object, Ref
from .report import Outcome, Report

# A change as a role's report has it: the name of the `object`, the `action`, and the paths of the `fields`.
Foreseen = Mapping[str, Any]
Answer = TypeVar("Answer")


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
class Seen:
    """A Secret as an entry has read or left it. In check mode, as it would leave it, with made-up `unknown_keys`."""

    data: Mapping[str, bytes] = field(repr=False)
    exists: bool = True
    keeper: str = ""
    unknown_keys: Collection[str] = ()
    # Of its write-once values.
    rotations: Mapping[str, int] = field(default_factory=dict)
    generated_at: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Session:
    """What the entries of one task share if they have the same connection."""

    api: Api
    # The variables that it was opened with.
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Whether each namespace exists, as far as that has been found out.
    namespaces: dict[str, bool] = field(default_factory=dict)
    # The namespaces that `create_namespace` has seen to.
    ensured: set[str] = field(default_factory=set)
    # The names, as in `Namespace shop`, of what check mode has said that it would create.
    planned: set[str] = field(default_factory=set)
    # By the same names, the changes that check mode has predicted for earlier roles and for sets' pod inputs.
    foreseen: dict[str, list[Foreseen]] = field(default_factory=dict)
    # The Secrets that other entries may copy from.
    seen: dict[Ref, Seen] = field(default_factory=dict)

    _answers: dict[str, Any] = field(default_factory=dict, repr=False)
    _asking: Lock = field(default_factory=Lock, repr=False)

    def once(self, question: str, ask: Callable[[], Answer]) -> Answer:
        """Return the answer that all entries share. The first to need it asks."""
        with self._asking:
            if question not in self._answers:
                self._answers[question] = ask()
            return cast("Answer", self._answers[question])

    def foresee(self, changes: Iterable[Foreseen]) -> None:
        for change in changes:
            self.foreseen.setdefault(change["object"], []).append(change)
            if change["action"] == "created":
                self.planned.add(change["object"])


@contextmanager
def open_session(params: Mapping[str, Any], environ: Mapping[str, str], progress: Progress) -> Iterator[Session]:
    context = resolve(params, environ)
    with closing(Transport(context, params["request_timeout"], params["retry_timeout"], progress)) as transport:
        yield Session(Api(transport), environ)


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
    removals: Removals = field(default_factory=Removals)

    @property
    def api(self) -> Api:
        return self.session.api

    def is_planned(self, ref: Ref) -> bool:
        return str(ref) in self.session.planned

    def foreseen(self, ref: Ref) -> list[Foreseen]:
        return self.session.foreseen.get(str(ref), [])

    def foresee(self, outcomes: Iterable[Outcome]) -> None:
        self.session.foresee(
            {
                "object": str(each.ref),
                "action": each.action,
                "fields": differing_fields(each.before, each.after) if each.before and each.after else [],
            }
            for each in outcomes
        )
