"""Runs an operation against its cluster, and builds its result. Both ways to run end up here."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ansible.module_utils.basic import missing_required_lib

from .._client.progress import Progress
from .._client.view import Overlay
from .._features.token_file import data_with_bare_token
from .._input import names
from .._input.failure import MISSING, Failure, as_failure
from .._objects.mask import Mask
from .._write.context import Context, Operation, Params, Session, check_timeouts, is_removal, open_session
from .._write.report import Report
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
            raise Failure("after names other entries of each, so it belongs in one of those")
        with connected(params, mode) as session:
            context = context_for(session, operation, params, mode)
            return concluded(
                execute_in(context, operation, params, mode, partial(operation.run, params)), [session], mode
            )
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


def not_reached(reason: str, cluster: str | None) -> Result:
    """Return the result of an item that was not run, because an earlier one did not succeed."""
    report = Report()
    report.set_condition("Ready", "NotReached", reason, status=False)
    return {**report.result(with_diff=False), "cluster": cluster, "not_reached": reason}


def unknown(reason: str, *, is_removal: bool) -> Result:
    """Return the result of an item that a plan cannot even try."""
    report = Report()
    report.note_unknown("delete" if is_removal else "change", None, reason)
    return {**report.result(with_diff=False), "cluster": None}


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


def context_for(session: Session, operation: Operation, params: Params, mode: Mode) -> Context:
    """Return a context with the common options and an empty report."""
    return Context(
        session,
        Report(is_for_plan=mode.overlay.is_for_plan),
        data_with_bare_token,
        check_mode=mode.check_mode,
        namespace=operation.namespace_of(params),
        labels=params.get("labels") or {},
        annotations=params.get("annotations") or {},
        take_over=bool(params.get("take_over")),
        create_namespace=bool(params.get("create_namespace")),
    )


def execute_in(
    context: Context, operation: Operation, params: Params, mode: Mode, run: Callable[[Context], None]
) -> Result:
    """Find the owner, call `run`, tell the owner what happened, and return the result. Never raises."""
    context.report.is_removal = context.is_teardown or is_removal(params)
    with _concluding(operation, context.report):
        context = _with_owner(context, params)
        run(context)
    if context.owner and context.report.is_managed and not context.check_mode:
        with _concluding(operation, context.report):
            record_events(context, context.owner)
            if operation.degraded_condition:
                record_status(context, context.owner)
    mode.mask.add(context.report.mask.values)
    with_diff = _may_show_values(context) if context.report.is_for_plan else mode.diff
    return {**context.report.result(with_diff=with_diff), "cluster": context.api.url}


def _may_show_values(context: Context) -> bool:
    """Say whether a plan may have diffs. Without the Secrets, it cannot tell which live values are passwords."""
    api, report = context.api, context.report
    updated = [each.ref for each in report.outcomes if each.changed and each.before and each.after]
    if updated or report.has_unknowns:
        namespaces = {*(ref.namespace for ref in updated if ref.namespace), context.namespace or "default"}
        may_read = False
        with suppress(Failure):
            may_read = all(map(api.may_read_secrets, namespaces))
        api.overlay.lacks_passwords |= not may_read
    if updated and api.overlay.lacks_passwords:
        report.warn("this plan does not know every password, so it names the fields that change and not their values")
    return not api.overlay.lacks_passwords


def _with_owner(context: Context, params: Params) -> Context:
    wanted = params.get("owner")
    if not wanted:
        return context
    owner = find_owner(context, wanted, is_required=not is_removal(params))
    return replace(context, owner=owner, former_owner=None if owner else (wanted["kind"], wanted["name"]))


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
