"""Collects what a task did, so that its result is truthful however the task ends."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from .._client.errors import Unavailable
from .._client.resources import Object, Ref
from .._failure import Failure
from . import diff

Action = Literal["created", "updated", "recreated", "deleted", "unchanged", "kept", "failed"]
_MOST_ERROR_LINES = 100


@dataclass
class Outcome:
    """What became of one object. In check mode, `after` is a prediction."""

    ref: Ref
    action: Action
    before: Object | None = None
    after: Object | None = None
    changed: bool = False
    error: Failure | None = None
    origin: str = ""
    declared: Container[str] = ()

    @property
    def message(self) -> str:
        if isinstance(self.error, Unavailable):
            return str(self.error)
        return ": ".join(str(part) for part in (self.origin, self.ref, self.error) if part)


class AlreadyReported(Failure):
    """Ends a task whose errors are in the report."""


class Report:
    def __init__(self) -> None:
        self.outcomes: list[Outcome] = []
        self.values: dict[str, Any] = {}
        self.conditions: dict[str, dict[str, str]] = {}
        self.generations: list[dict[str, Any]] = []
        self.is_managed = True
        # Dictionaries, to drop repeats and keep the order.
        self._errors: dict[str, None] = {}
        self._warnings: dict[str, None] = {}

    @property
    def error(self) -> str:
        lines = list(self._errors)
        more = [f"... and {len(lines) - _MOST_ERROR_LINES} more"] if len(lines) > _MOST_ERROR_LINES else []
        return "\n".join(lines[:_MOST_ERROR_LINES] + more)

    def record(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            self.outcomes.append(outcome)
            if outcome.error:
                self.fail(outcome.message)

    def fail(self, message: object) -> None:
        """Make the task fail when it ends."""
        if not isinstance(message, AlreadyReported):
            self._errors[str(message)] = None

    def fail_object(self, ref: Ref, cause: object, origin: str = "") -> None:
        error = cause if isinstance(cause, Failure) else Failure(cause)
        self.record([Outcome(ref, "failed", error=error, origin=origin)])

    def stop_if_failed(self) -> None:
        if self._errors:
            raise AlreadyReported

    def warn(self, message: str) -> None:
        self._warnings[message] = None

    def set_condition(self, kind: str, reason: str, message: str = "", *, status: bool) -> None:
        self.conditions[kind] = {"type": kind, "status": str(status), "reason": reason, "message": message}

    def result(self, *, with_diff: bool) -> dict[str, Any]:
        # An object that was written twice is listed once, with what became of it last.
        final = {outcome.ref: outcome for outcome in self.outcomes}.values()
        changes = [outcome for outcome in final if outcome.changed and not outcome.error]
        result = {
            "changed": any(outcome.changed for outcome in self.outcomes),
            "resources": [_entry(outcome) for outcome in final],
            "differences": {
                str(change.ref): diff.differing_fields(change.before, change.after)
                for change in changes
                if change.before and change.after
            },
            "conditions": list(self.conditions.values()),
            **self.values,
        }
        if with_diff and changes:
            result["diff"] = [diff.render(each.ref, each.before, each.after, each.declared) for each in changes]
        if self._warnings:
            result["warnings"] = sorted(self._warnings)
        if self._errors:
            result.update(failed=True, msg=self.error)
        return result


def _entry(outcome: Outcome) -> dict[str, Any]:
    resource, namespace, name = outcome.ref
    entry = {"api_version": resource.api_version, "kind": resource.kind, "namespace": namespace, "name": name}
    return {**entry, "action": outcome.action, **({"error": str(outcome.error)} if outcome.error else {})}
