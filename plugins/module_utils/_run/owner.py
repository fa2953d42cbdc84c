"""Finds the task's owner, and tells it what happened, in Events and in its status."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._client.errors import Refusal
from .._client.parallel import in_parallel
from .._failure import Failure, about
from .._input import names, times
from .._objects.marks import MANAGER
from .._objects.metadata import dig
from .._objects.resources import EVENT, Object
from .._objects.schema import fitted
from .._task.context import Owner, Task
from .._task.report import Report
from .._write.change import Change
from .._write.read import is_future_input

_MOST_EVENTS = 25
_LONGEST_EVENT_MESSAGE = 1024
_LONGEST_CONDITION_MESSAGE = 16 * 1024
_GENERATION_KEY = ("group", "resource", "namespace", "name")


class _Note(NamedTuple):
    """The fields of an Event that say what happened."""

    type: str
    reason: str
    message: str


def find_owner(task: Task, wanted: Mapping[str, str], *, is_required: bool) -> Owner | None:
    """Return the owner. None if it is missing, and either is not required or may exist by the real run."""
    api_version = names.API_VERSION.check(wanted["api_version"], "the owner's api_version")
    kind = names.KIND.check(wanted["kind"], "the owner's kind")
    name = names.ANY_NAME.check(wanted["name"], "the owner's name")
    namespace = wanted.get("namespace") or task.namespace
    with about(f"the owner {kind} {name}"):
        resource = task.api.discovery.find(api_version, kind)
        if resource is None:
            if is_required:
                _report_unserved(task, api_version, kind)
            return None
        ref = resource.named(name, names.NAMESPACE.check(namespace, "its namespace") if resource.namespaced else None)
        live = task.api.get(ref)
        if live is None and is_required and not is_future_input(task, f"the owner {ref}", ref.namespace):
            place = f" in {ref.namespace}" if ref.namespace else ""
            raise Failure(f"it does not exist{place}; create it first")
    return Owner(ref, live) if live else None


def _report_unserved(task: Task, api_version: str, kind: str) -> None:
    if not task.check_mode:
        raise Failure(f"the cluster does not serve this kind in {api_version}; check the spelling, or install its CRD")
    task.report.warn(f"the cluster does not serve {kind} yet; check mode assumes that it will")


def record_events(task: Task, owner: Owner) -> None:
    """Post an Event on the owner for each change, and for a failure. One that is refused is only a warning."""
    in_parallel(lambda note: _post_event(task, owner, note), _notes(task.report))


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


def _post_event(task: Task, owner: Owner, note: _Note) -> None:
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
        task.api.create(ref, event, MANAGER)
    except Failure as failure:
        if not (isinstance(failure, Refusal) and failure.reason == "AlreadyExists"):
            task.report.warn(f"an Event was not recorded on {owner.ref}: {failure}")


def record_status(task: Task, owner: Owner) -> None:
    """Put the task's conditions and generations into the owner's status."""
    if _StatusUpdate(task, owner, schema={}).is_settled():
        return
    with about(f"the status of the owner {owner.ref}"):
        update = _StatusUpdate(task, owner, task.api.discovery.status_schema(owner.ref.resource))
        if obstacle := update.obstacle():
            task.report.warn(f"the owner {owner.ref} {obstacle}, so conditions are only returned")
        elif error := update.run().error:
            raise Failure(error)


class _StatusUpdate(Change):
    """Writes as much of the conditions and generations as the status's `schema` has room for."""

    def __init__(self, task: Task, owner: Owner, schema: Object) -> None:
        super().__init__(task, owner.ref, owner.live)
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
        report = self.task.report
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
