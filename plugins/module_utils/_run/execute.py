"""Runs an operation against its cluster. Both ways to run end up in `execute`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from ansible.module_utils.basic import missing_required_lib

from .._client.api import Api
from .._client.connection import resolve
from .._client.transport import Transport
from .._failure import Failure, unexpected
from .._input import names
from .._libraries import MISSING
from .._run.owner import find_owner, record_events, record_status
from .._task.context import Task
from .._task.operation import Operation, Params
from .._task.report import Report


def failed(operation: Operation, message: object) -> dict[str, Any]:
    """Return the result of a task that failed before it reached a cluster."""
    report = Report()
    report.fail(message)
    _conclude(operation, report)
    return {**report.result(with_diff=False), "cluster": None}


def execute(
    operation: Operation,
    params: Params,
    *,
    check_mode: bool = False,
    diff: bool = False,
    no_log: bool = False,
    environ: Mapping[str, str] = os.environ,
) -> dict[str, Any]:
    """Run `operation` with validated `params`. Never raises: a failure is a result too."""
    report, url = Report(), None
    try:
        _check_common(params, no_log=no_log)
        context = resolve(params, environ)
        url = context.cluster["server"]
        with closing(Transport(context, params["request_timeout"], params["retry_timeout"])) as transport:
            _run(operation, params, _new_task(Api(transport), report, params, check_mode=check_mode))
    except Exception as error:
        report.fail(error if isinstance(error, Failure) else unexpected(error))
        _conclude(operation, report)
    return {**report.result(with_diff=diff), "cluster": url}


def _check_common(params: Params, *, no_log: bool) -> None:
    if MISSING:
        raise Failure(missing_required_lib(", ".join(sorted(MISSING))))
    if params.get("reveal") and not no_log:
        raise Failure("reveal returns secrets, so the task must have no_log: true")
    if params["request_timeout"] <= 0 or params["retry_timeout"] < 0:
        raise Failure("request_timeout must be positive, and retry_timeout must not be negative")
    if params.get("namespace") is not None:
        names.NAMESPACE.check(params["namespace"], "the namespace")


def _new_task(api: Api, report: Report, params: Params, *, check_mode: bool) -> Task:
    return Task(
        api,
        report,
        check_mode=check_mode,
        namespace=params.get("namespace") or "",
        labels=names.check_labels(params.get("labels")),
        annotations=names.check_annotations(params.get("annotations")),
        take_over=bool(params.get("take_over")),
        create_namespace=bool(params.get("create_namespace")),
    )


def _run(operation: Operation, params: Params, task: Task) -> None:
    report = task.report
    task.namespace = task.namespace or params.get(operation.namespace_fallback) or ""
    if owner := params.get("owner"):
        task.owner = find_owner(task, owner, is_required=params.get("state", "present") == "present")
        task.former_owner = None if task.owner else (owner["kind"], owner["name"])
    try:
        operation.run(params, task)
    except Exception as error:
        report.fail(error if isinstance(error, Failure) else unexpected(error))
    _conclude(operation, report)
    if task.owner and report.is_managed and not task.check_mode:
        record_events(task, task.owner)
        if operation.degraded_condition:
            record_status(task, task.owner)


def _conclude(operation: Operation, report: Report) -> None:
    reason = "Error" if report.error else "AsExpected"
    if operation.degraded_condition and report.is_managed:
        report.set_condition(operation.degraded_condition, reason, report.error, status=bool(report.error))
    elif not operation.degraded_condition and "Ready" not in report.conditions:
        report.set_condition("Ready", reason, report.error, status=not report.error)
