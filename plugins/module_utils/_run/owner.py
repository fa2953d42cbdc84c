"""Finds a task's owner, and tells it what happened, in Events and in its status."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._client.errors import Refusal
from .._client.progress import in_parallel
from .._input import names, times
from .._input.failure import Failure, about
from .._objects.marks import MANAGER
from .._objects.resources import EVENT, Object, dig
from .._write.change import Change
from .._write.context import Context, Owner
from .._write.read import is_future_input
from .._write.report import Report

_MOST_EVENTS = 25
_LONGEST_EVENT_MESSAGE = 1024
_LONGEST_CONDITION_MESSAGE = 16 * 1024
_GENERATION_KEY = ("group", "resource", "namespace", "name")
_EMPTY_VALUES: Object = {"array": [], "boolean": False, "integer": 0, "number": 0, "object": {}, "string": ""}
_NARROWING = ("enum", "pattern", "minLength", "minItems", "minProperties", "minimum", "x-kubernetes-validations")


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
        present = live.get("status") or {}
        ours = {field: entries for field, entries in new.items() if entries}
        status = _fitted({**present, **ours}, self._schema, "status")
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


def _fitted(value: Any, schema: Object, path: str) -> Any:
    """Return `value` without the fields that the server would prune, and with those that it requires.

    A missing field gets its empty value, as it does when a controller in Go first writes the object.
    """
    if isinstance(value, list):
        return [_fitted(item, schema.get("items", {}), path) for item in value]
    if not isinstance(value, dict) or schema.get("type") != "object":
        return value
    known = schema.get("properties", {})
    keeps_all = schema.get("x-kubernetes-preserve-unknown-fields") or schema.get("additionalProperties")
    kept = {name: item for name, item in value.items() if keeps_all or name in known}
    for name in schema.get("required", ()):
        if name not in kept and "default" not in known.get(name, {}):
            kept[name] = _empty_value(known.get(name, {}), f"{path}.{name}")
    return {name: _fitted(item, known.get(name, {}), f"{path}.{name}") for name, item in kept.items()}


def _empty_value(schema: Object, path: str) -> Any:
    has_text_format = schema.get("type") == "string" and "format" in schema
    if schema.get("type") not in _EMPTY_VALUES or has_text_format or any(schema.get(rule) for rule in _NARROWING):
        raise Failure(f"requires a value for {path}")
    return _EMPTY_VALUES[schema["type"]]
