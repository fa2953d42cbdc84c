"""An operation, and the context in which it runs: the connection, the report and the common options."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Any, TypeVar, cast

from .._client.connection import CONNECTION_OPTIONS, resolve
from .._client.progress import Progress
from .._client.transport import Transport
from .._client.view import Overlay, View
from .._input.arguments import for_logs, validated
from .._input.failure import Failure, about
from .._objects.resources import NOT_YET_KNOWN, Object, Ref, without_keys
from .other_items import OtherItems
from .report import Report

Answer = TypeVar("Answer")

TIMEOUTS = ("request_timeout", "retry_timeout")
# The variables with which AWX, or a pod, logs in to a task's own cluster.
_AUTH_VARIABLES = ("K8S_AUTH_", "KUBERNETES_SERVICE_")

Params = dict[str, Any]
Options = Mapping[str, Mapping[str, Any]]

CLIENT_OPTIONS: Options = {
    **CONNECTION_OPTIONS,
    "request_timeout": {"type": "float", "default": 30},
    "retry_timeout": {"type": "float", "default": 60},
}
COMMON_OPTIONS: Options = {
    "namespace": {"type": "str", "required": True},
    "create_namespace": {"type": "bool", "default": False},
    "labels": {"type": "dict"},
    "annotations": {"type": "dict"},
    "owner": {
        "type": "dict",
        "options": {
            "api_version": {"type": "str", "required": True},
            "kind": {"type": "str", "required": True},
            "name": {"type": "str", "required": True},
            "namespace": {"type": "str"},
        },
    },
    "take_over": {"type": "bool", "default": False},
}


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

    # Each with the time at which it was asked for.
    _answers: dict[Hashable, tuple[float, Any]] = field(default_factory=dict, repr=False)
    _locks: dict[Hashable, Lock] = field(default_factory=dict, repr=False)

    def lock_for(self, subject: Hashable) -> Lock:
        return self._locks.setdefault(subject, Lock())

    def once(self, question: Hashable, ask: Callable[[], Answer], *, since: float = -math.inf) -> Answer:
        """Return the answer that all entries share. The first to need it asks.

        An answer that was asked for before `since`, a time of the monotonic clock, is asked for again.
        """
        with self.lock_for(question):
            if question not in self._answers or self._answers[question][0] <= since:
                self._answers[question] = time.monotonic(), ask()
            return cast("Answer", self._answers[question][1])

    def to(self, connection: Mapping[str, Any]) -> Session:
        """Return the session with another cluster. A login that has failed is not tried again for each entry."""

        def opened() -> Session | str:
            environ = without_auth_variables(self.environ)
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


def without_auth_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the environment for a connection to another cluster than the task's own."""
    return {name: value for name, value in environ.items() if not name.startswith(_AUTH_VARIABLES)}


@contextmanager
def open_session(
    params: Mapping[str, Any], environ: Mapping[str, str], progress: Progress, overlay: Overlay
) -> Iterator[Session]:
    transport = Transport(resolve(params, environ), params["request_timeout"], params["retry_timeout"], progress)
    with closing(transport), ExitStack() as others:
        yield Session(View(transport, overlay), environ, {name: params[name] for name in TIMEOUTS}, others)


@dataclass(frozen=True)
class Context:
    """One task, or one entry of `each`, at work on its cluster."""

    session: Session
    report: Report
    # Gives what a Secret's checksum covers.
    checksummed_data: Callable[[Object], Mapping[str, bytes]]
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
    # The key of the label that says which project has made an object, if the run has one.
    project_label: str | None = None
    removals: Removals = field(default_factory=Removals)
    other_items: OtherItems = field(default_factory=OtherItems)

    @property
    def api(self) -> View:
        return self.session.api

    @property
    def project_labels(self) -> dict[str, str]:
        return {self.project_label: "true"} if self.project_label else {}

    def mark_as_placeholder(self, value: bytes) -> bytes:
        """Return the value. In check mode it is a placeholder for what the real run makes, so no result shows it."""
        if self.check_mode and value:
            self.api.overlay.placeholders.add(value)
        return value

    def mark_if_from_placeholder(self, value: bytes, inputs: Iterable[bytes]) -> bytes:
        """Return the value, which counts as a placeholder if one of its inputs is."""
        return self.mark_as_placeholder(value) if any(map(self.is_placeholder, inputs)) else value

    def is_placeholder(self, value: bytes) -> bool:
        return self.check_mode and (value in self.api.overlay.placeholders or NOT_YET_KNOWN.encode() in value)


@dataclass(frozen=True)
class Operation:
    """A module's options, and the function that runs it.

    `run` converges the cluster and puts return values in `context.report.values`. It raises Failure to stop.

    `withheld` names the options that may hold secrets, which are left out of logs and of `invocation`.
    `degraded_condition` is the condition type that says, on the owner, whether the task failed.
    `namespace_fallback` names the option that stands in for `namespace` when that is not given.
    """

    run: Callable[[Params, Context], None]
    options: Options
    withheld: tuple[str, ...] = ()
    degraded_condition: str | None = None
    namespace_fallback: str = ""
    common_options: Options | None = None
    # For each setting that users may take for an option, where it belongs.
    option_parents: Mapping[str, str] | None = None

    @cached_property
    def argument_spec(self) -> dict[str, dict[str, Any]]:
        """The public options. Those that begin with an underscore pass from an action plugin to its module."""
        return {name: dict(spec) for name, spec in self._all_options.items() if not name.startswith("_")}

    def namespace_of(self, params: Params) -> str:
        return params.get("namespace") or params.get(self.namespace_fallback) or ""

    def invocation(self, arguments: Params) -> dict[str, Any]:
        """Return what Ansible may log of the arguments."""
        given = {name: value for name, value in arguments.items() if value is not None and not name.startswith("_")}
        return {"module_args": for_logs(self.argument_spec, given, self.withheld)}

    def validate(self, arguments: Params, *, is_partial: bool = False) -> Params:
        """Return the options with their defaults. A null, as a bare `restart:` is, means the default."""
        spec = none_required(self._all_options) if is_partial else self._all_options
        given = {name: value for name, value in arguments.items() if value is not None}
        return validated(spec, given, self.option_parents, self._defaults)

    @cached_property
    def _defaults(self) -> Params:
        return validated(none_required(self._all_options), {})

    @cached_property
    def _all_options(self) -> Options:
        common = COMMON_OPTIONS if self.common_options is None else self.common_options
        return {**CLIENT_OPTIONS, **common, **self.options}


def is_removal(params: Params) -> bool:
    return params.get("state") in ("absent", "withdrawn")


def check_timeouts(params: Params) -> None:
    if params["request_timeout"] <= 0 or params["retry_timeout"] < 0:
        raise Failure("request_timeout must be positive, and retry_timeout must not be negative")


def none_required(options: Options) -> dict[str, dict[str, Any]]:
    return {name: without_keys(spec, ["required"]) for name, spec in options.items()}


def connection_in(given: object) -> Params | None:
    """Return the options, without the timeouts that are left to the task's. None stands for the task's own cluster."""
    if given is None or given == {}:
        return None
    with about("connection"):
        if not isinstance(given, dict):
            raise Failure("it must be a mapping of connection options, such as kubeconfig")
        connection = validated(CLIENT_OPTIONS, {name: value for name, value in given.items() if value is not None})
        if not any(connection[name] for name in ("kubeconfig", "context", "host")):
            raise Failure("it names no cluster; give kubeconfig, context or host, or {} for the task's own")
        check_timeouts(connection)
    return {name: value for name, value in connection.items() if name not in TIMEOUTS or given.get(name) is not None}


@contextmanager
def other_cluster(context: Context, connection: Params | None, option: str) -> Iterator[Context]:
    """Yield a context for the other cluster, with no owner.

    Its report then goes into the task's, under that address.
    """
    with about(f"{option}.connection"):
        session = context.session.to(connection) if connection else context.session
    report = Report(is_for_plan=context.report.is_for_plan)
    there = replace(context, session=session, report=report, owner=None, former_owner=None, project_label=None)
    address = session.api.url if connection else ""
    try:
        with about(f"in the cluster {address}") if connection else nullcontext():
            yield replace(there, is_teardown=False, removals=Removals(), other_items=OtherItems())
    finally:
        if connection:
            for warning in session.api.warnings.copy():
                there.report.warn(warning)
        context.report.absorb(there.report, address)
