"""Runs an operation against its cluster. Both ways to run end up here."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ansible.module_utils.basic import missing_required_lib

from .._client.progress import Progress
from .._client.view import Overlay
from .._failure import Failure, as_failure
from .._input import names
from .._libraries import MISSING
from .._objects.mask import Mask
from .._task.context import Removals, Session, Task, open_session
from .._task.neighbours import Neighbours
from .._task.operation import Operation, Params, check_timeouts
from .._task.report import Report
from .owner import find_owner, record_events, record_status

Result = dict[str, Any]


@dataclass(frozen=True)
class Mode:
    """How Ansible runs the task."""

    check_mode: bool = False
    diff: bool = False
    no_log: bool = False
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ)
    progress: Progress = field(default_factory=Progress)
    is_teardown: bool = False
    gets_another_turn: bool = False
    is_drift: bool = False
    # What check mode has predicted before the task. The task adds its own predictions.
    overlay: Overlay = field(default_factory=Overlay)
    # The values to keep out of the result. The task adds the credentials that it comes across.
    mask: Mask = field(default_factory=Mask)
    # Whether the controller masks the result, which also knows the values of Vault and of the earlier tasks.
    is_masked_later: bool = False


def execute(operation: Operation, params: Params, mode: Mode) -> Result:
    """Run `operation` with validated `params`. Never raises: a failure is a result too."""
    try:
        check_common(operation, params, no_log=mode.no_log)
        if params.get("after"):
            raise Failure("after names earlier entries of each, so it belongs in one of those")
        with connected(params, mode) as session:
            return concluded(execute_in(session, operation, params, mode, Removals(), Neighbours()), [session], mode)
    except Exception as error:
        return failed(operation, as_failure(error))


def concluded(result: Result, sessions: Iterable[Session], mode: Mode) -> Result:
    """Mask the result, and add the warnings about the connections, which belong to no one entry of `each`."""
    warnings = {*result.get("warnings", ()), *(warning for each in sessions for warning in each.api.warnings)}
    result = {**result, "warnings": sorted(warnings)} if warnings else result
    return result if mode.is_masked_later else mode.mask.with_masked_diffs(mode.mask.result(result))


def failed(operation: Operation, message: object) -> Result:
    """Return the result of a task that failed before it reached a cluster."""
    report = Report()
    report.fail(message)
    _conclude(operation, report)
    return {**report.result(with_diff=False), "cluster": None}


def not_reached(reason: str, cluster: str) -> Result:
    """Return the result of an item that was not run, because an earlier one did not succeed."""
    report = Report()
    report.set_condition("Ready", "NotReached", reason, status=False)
    return {**report.result(with_diff=False), "cluster": cluster, "not_reached": reason}


def check_common(operation: Operation, params: Params, *, no_log: bool) -> None:
    """Check the options that all modules have."""
    if params.get("reveal") and not no_log:
        raise Failure("reveal returns secrets, so the task must have no_log: true")
    check_timeouts(params)
    if params.get("namespace") is not None:
        names.NAMESPACE.check(params["namespace"], "the namespace")
    elif operation.namespace_fallback:
        names.NAMESPACE.check(operation.namespace_of(params), "the namespace, which defaults to the name,")
    names.check_labels(params.get("labels"))
    names.check_annotations(params.get("annotations"))


@contextmanager
def connected(params: Params, mode: Mode) -> Iterator[Session]:
    if MISSING:
        raise Failure(missing_required_lib(", ".join(sorted(MISSING))))
    with open_session(params, mode.environ, mode.progress, mode.overlay) as session:
        yield session


def execute_in(
    session: Session, operation: Operation, params: Params, mode: Mode, removals: Removals, neighbours: Neighbours
) -> Result:
    """Run `operation` over a connection that is open. Never raises."""
    task = Task(
        session,
        Report(),
        check_mode=mode.check_mode,
        namespace=operation.namespace_of(params),
        labels=params.get("labels") or {},
        annotations=params.get("annotations") or {},
        take_over=bool(params.get("take_over")),
        create_namespace=bool(params.get("create_namespace")),
        is_teardown=mode.is_teardown,
        gets_another_turn=mode.gets_another_turn,
        is_drift=mode.is_drift,
        removals=removals,
        neighbours=neighbours,
    )
    with _concluding(operation, task.report):
        task = _with_owner(task, params)
        operation.run(params, task)
    if task.owner and task.report.is_managed and not task.check_mode:
        with _concluding(operation, task.report):
            record_events(task, task.owner)
            if operation.degraded_condition:
                record_status(task, task.owner)
    mode.mask.add(task.report.mask.values)
    return {**task.report.result(with_diff=mode.diff), "cluster": session.api.url}


def _with_owner(task: Task, params: Params) -> Task:
    wanted = params.get("owner")
    if not wanted:
        return task
    owner = find_owner(task, wanted, is_required=params.get("state") not in ("absent", "withdrawn"))
    return replace(task, owner=owner, former_owner=None if owner else (wanted["kind"], wanted["name"]))


@contextmanager
def _concluding(operation: Operation, report: Report) -> Iterator[None]:
    """Put any error into the report, and then the condition that follows."""
    try:
        yield
    except Exception as error:
        report.fail(as_failure(error))
    _conclude(operation, report)


def _conclude(operation: Operation, report: Report) -> None:
    reason = "Error" if report.error else "AsExpected"
    if operation.degraded_condition and report.is_managed:
        report.set_condition(operation.degraded_condition, reason, report.error, status=bool(report.error))
    elif not operation.degraded_condition and "Ready" not in report.conditions:
        report.set_condition("Ready", reason, report.error, status=not report.error)
