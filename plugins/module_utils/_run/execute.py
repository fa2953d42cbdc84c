"""Runs an operation against its cluster, and tells its owner what happened. Both ways to run end up here."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from ansible.module_utils.basic import missing_required_lib

from .._client.errors import Refusal
from .._client.progress import Progress, in_parallel
from .._client.view import Overlay
from .._features.token_file import data_with_bare_token
from .._input import names, times
from .._input.failure import MISSING, Failure, about, as_failure
from .._objects.marks import MANAGER
from .._objects.mask import Mask
from .._objects.resources import EVENT, Object, dig
from .._objects.schema import fitted
from .._write.change import Change
from .._write.context import Context, Operation, Owner, Params, Session, check_timeouts, open_session
from .._write.read import is_future_input
from .._write.report import Report

_MOST_EVENTS = 25
_LONGEST_EVENT_MESSAGE = 1024
_LONGEST_CONDITION_MESSAGE = 16 * 1024
_GENERATION_KEY = ("group", "resource", "namespace", "name")

Result = dict[str, Any]


class _Note(NamedTuple):
    """The fields of an Event that say what happened."""

    type: str
    reason: str
    message: str


def find_owner(context: Context, wanted: Mapping[str, str], *, is_required: bool) -> Owner | None:
    """Return the owner. None if it is missing, and either is not required or may exist by the real run."""
    api_version = names.API_VERSION.check(wanted["api_version"], "the owner's api_version")
    kind = names.KIND.check(wanted["kind"], "the owner's kind")
    name = names.ANY_NAME.check(wanted["name"], "the owner's name")
    namespace = wanted.get("namespace") or context.namespace
    with about(f"the owner {kind} {name}"):
        resource = context.api.discovery.find(api_version, kind)
        if resource is None:
            if is_required:
                _report_unserved(context, api_version, kind)
            return None
        ref = resource.named(name, names.NAMESPACE.check(namespace, "its namespace") if resource.namespaced else None)
        live = context.api.get(ref)
        if live is None and is_required and not is_future_input(context, f"the owner {ref}", ref.namespace):
            place = f" in {ref.namespace}" if ref.namespace else ""
            raise Failure(f"it does not exist{place}; create it first")
    return Owner(ref, live) if live else None


def _report_unserved(context: Context, api_version: str, kind: str) -> None:
    if not context.check_mode:
        raise Failure(f"the cluster does not serve this kind in {api_version}; check the spelling, or install its CRD")
    context.report.warn(f"the cluster does not serve {kind} yet; check mode assumes that it will")


def record_events(context: Context, owner: Owner) -> None:
    """Post an Event on the owner for each change, and for a failure. One that is refused is only a warning."""
    in_parallel(lambda note: _post_event(context, owner, note), _notes(context.report))


def _notes(report: Report) -> list[_Note]:
    changes = [outcome for outcome in report.outcomes if outcome.changed and not outcome.error]
    notes = [
        _Note("Normal", f"{each.ref.resource.kind}{each.action.title()}", f"{each.action.title()} {each.ref}")
        for each in changes[:_MOST_EVENTS]
    ]
    if len(changes) > _MOST_EVENTS:
        notes.append(_Note("Normal", "ObjectsChanged", f"Changed {len(changes) - _MOST_EVENTS} more objects"))
    if report.error:
        notes.append(_Note("Warning", "ReconcileFailed", report.error[:_LONGEST_EVENT_MESSAGE]))
    return notes


def _post_event(context: Context, owner: Owner, note: _Note) -> None:
    prefix = owner.ref.name[:200].rstrip(".-") if names.NAME.accepts(owner.ref.name) else MANAGER
    ref = EVENT.named(f"{prefix}.{secrets.token_hex(8)}", owner.ref.namespace or "default")
    subject = owner.ref.blank()
    involved = {**subject.pop("metadata"), **subject, "uid": owner.uid}
    event = {**ref.blank(), **note._asdict(), "involvedObject": involved}
    event.update(
        source={"component": MANAGER},
        count=1,
        firstTimestamp=times.to_text(times.now()),
        lastTimestamp=times.to_text(times.now()),
    )
    try:
        context.api.create(ref, event, MANAGER)
    except Failure as failure:
        if not (isinstance(failure, Refusal) and failure.reason == "AlreadyExists"):
            context.report.warn(f"an Event was not recorded on {owner.ref}: {failure}")


def record_status(context: Context, owner: Owner) -> None:
    """Put the task's conditions and generations into the owner's status."""
    if _StatusUpdate(context, owner, schema={}).is_up_to_date():
        return
    with about(f"the status of the owner {owner.ref}"):
        update = _StatusUpdate(context, owner, context.api.discovery.status_schema(owner.ref.resource))
        if obstacle := update.obstacle():
            context.report.warn(f"the owner {owner.ref} {obstacle}, so conditions are only returned")
        elif error := update.run().error:
            raise Failure(error)


class _StatusUpdate(Change):
    """Writes as much of the conditions and generations as the status's `schema` has room for."""

    def __init__(self, context: Context, owner: Owner, schema: Object) -> None:
        super().__init__(context, owner.ref, owner.live)
        self._owner = owner
        self._schema = schema

    def obstacle(self) -> str | None:
        if not self.api.discovery.has_status(self.ref.resource):
            return "has no status subresource"
        try:
            return None if "conditions" in self._status(self._owner.live) else "has no conditions in its status"
        except Failure as failure:
            return str(failure)

    def is_needed(self, live: Object | None) -> bool:
        return live is not None and bool(self._patch(live))

    def carry_out(self, live: Object | None) -> Object | None:
        return live and self.api.patch_status(self.ref, live, self._patch(live), MANAGER)

    def _patch(self, live: Object) -> Object:
        return {field: value for field, value in self._status(live).items() if value != dig(live, "status", field)}

    def _status(self, live: Object) -> Object:
        """Return our fields of the status, and the required ones that nobody has set yet."""
        report = self.context.report
        old = {field: dig(live, "status", field) or [] for field in ("conditions", "generations")}
        conditions = [self._stamped(each, old["conditions"]) for each in report.conditions.values()]
        new = {
            "conditions": _upsert(old["conditions"], conditions, ("type",)),
            "generations": _upsert(old["generations"], report.generations, _GENERATION_KEY),
        }
        present, ours = live.get("status") or {}, {field: entries for field, entries in new.items() if entries}
        status = fitted({**present, **ours}, self._schema, "status")
        return {field: value for field, value in status.items() if field in ours or field not in present}

    def _stamped(self, condition: dict[str, str], present: list[Object]) -> Object:
        """Return `condition` with its time and generation, or the present entry if that says the same."""
        old = next((each for each in present if each.get("type") == condition["type"]), {})
        stamped: Object = {**condition, "message": condition["message"][:_LONGEST_CONDITION_MESSAGE]}
        # The generation that this run acted on. Some schemas drop it, so its absence is no reason to write.
        generation = dig(self._owner.live, "metadata", "generation")
        is_same = all(old.get(key, "") == value for key, value in stamped.items())
        if is_same and old.get("observedGeneration", generation) == generation:
            return old
        since = old.get("lastTransitionTime") if old.get("status") == condition["status"] else None
        return {
            **stamped,
            "lastTransitionTime": since or times.to_text(times.now()),
            **({"observedGeneration": generation} if generation else {}),
        }


def _upsert(entries: list[Object], updates: list[Object], key_fields: tuple[str, ...]) -> list[Object]:
    def key(entry: Object) -> tuple[Any, ...]:
        return tuple(entry.get(field) for field in key_fields)

    merged = {key(entry): entry for entry in entries}
    for update in updates:
        merged[key(update)] = {**merged.get(key(update), {}), **update}
    return list(merged.values())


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
    context.report.is_removal = context.is_teardown or params.get("state") in ("absent", "withdrawn")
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
    owner = find_owner(context, wanted, is_required=params.get("state") not in ("absent", "withdrawn"))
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
