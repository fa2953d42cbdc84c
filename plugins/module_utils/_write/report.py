"""Collects what a task did, so that its result is truthful however the task ends."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from .._client.errors import Unavailable
from .._input.failure import Failure
from .._input.text import shortened
from .._objects.mask import Mask, credentials_in, differing_fields, render
from .._objects.resources import SECRET, Object, Ref

Action = Literal["created", "updated", "recreated", "deleted", "unchanged", "kept", "failed"]
# The return value in which an operation hands secrets to its action plugin. No task's result has it.
SECRETS = "_secrets"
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
    # The address of its cluster, if that is not the task's.
    cluster: str = ""

    @property
    def message(self) -> str:
        if isinstance(self.error, Unavailable):
            return str(self.error)
        return ": ".join(str(part) for part in (self.origin, self.ref, self.error) if part)

    def followed_by(self, later: Outcome) -> Outcome:
        """Return what two writes to one object come to."""
        if not self.changed:
            return later
        if later.action == "unchanged":
            return self
        is_decided_by_first = later.action == "updated" and not self.error
        return replace(self if is_decided_by_first else later, before=self.before, after=later.after, changed=True)


class AlreadyReported(Failure):
    """Ends a task whose errors are in the report."""


class Report:
    """What a task has done, with its errors, warnings and return values."""

    def __init__(self) -> None:
        self._outcomes: dict[tuple[str, Ref], Outcome] = {}
        self.values: dict[str, Any] = {}
        self.conditions: dict[str, dict[str, str]] = {}
        self.generations: list[dict[str, Any]] = []
        self.is_managed = True
        # It gets the credentials of each Secret that has an outcome, except under these keys.
        self.mask = Mask()
        self.unmasked_keys: set[tuple[Ref, str]] = set()
        # Dictionaries, to drop repeats and keep the order.
        self._errors: dict[str, None] = {}
        self._warnings: dict[str, None] = {}

    @property
    def outcomes(self) -> list[Outcome]:
        """The outcomes, one for each object, however often it was written."""
        return list(self._outcomes.values())

    @property
    def error(self) -> str:
        return self.mask.text("\n".join(shortened(list(self._errors), _MOST_ERROR_LINES)))

    def record(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            self._add(outcome)
            if outcome.error:
                self.fail(outcome.message)

    def record_or_stop(self, outcomes: Iterable[Outcome]) -> None:
        self.record(outcomes)
        self.stop_if_failed()

    def absorb(self, other: Report, cluster: str) -> None:
        """Take in what a part of the task has done, perhaps on another cluster."""
        place = f"in the cluster {cluster}: " if cluster else ""
        for outcome in other.outcomes:
            self._add(replace(outcome, cluster=cluster))
        self._errors.update(dict.fromkeys(place + error for error in other._errors))
        self._warnings.update(dict.fromkeys(place + warning for warning in other._warnings))

    def _add(self, outcome: Outcome) -> None:
        for secret in (outcome.before, outcome.after) if outcome.ref.resource == SECRET else ():
            values = credentials_in(secret).items()
            self.mask.add(value for key, value in values if (outcome.ref, key) not in self.unmasked_keys)
        earlier = self._outcomes.get((outcome.cluster, outcome.ref))
        self._outcomes[outcome.cluster, outcome.ref] = earlier.followed_by(outcome) if earlier else outcome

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
        """Return the task's result. Its diff hides a Secret's own data, and is left for the caller to mask."""
        resources = [_entry(outcome, self.mask) for outcome in self.outcomes]
        changes = {
            name: outcome
            for name, outcome in zip(object_names(resources), self.outcomes)
            if outcome.changed and not outcome.error
        }
        result = {
            "changed": any(outcome.changed for outcome in self.outcomes),
            "resources": resources,
            "differences": {
                name: differing_fields(change.before, change.after)
                for name, change in changes.items()
                if change.before and change.after
            },
            "conditions": list(self.conditions.values()),
            **self.values,
        }
        if with_diff and changes:
            result["diff"] = [_diff_of(name, each) for name, each in changes.items()]
        if self._warnings:
            result["warnings"] = sorted(map(self.mask.text, self._warnings))
        if self._errors:
            result.update(failed=True, msg=self.error)
        return result


def _diff_of(name: str, change: Outcome) -> dict[str, str]:
    before, after = render(change.ref, change.before, change.after, change.declared)
    return {"before_header": name, "after_header": name, "before": before, "after": after}


def object_names(resources: Sequence[Mapping[str, Any]]) -> list[str]:
    """Name a result's `resources` as its `differences` do: with the API group only where two would be alike."""

    def name(entry: Mapping[str, Any], api_group: str = "") -> str:
        kind = ".".join(filter(None, (entry["kind"], api_group)))
        place = f" in {entry['cluster']}" if entry.get("cluster") else ""
        return f"{kind} {'/'.join(filter(None, (entry['namespace'], entry['name'])))}{place}"

    counts = Counter(map(name, resources))
    return [name(each, each["api_version"].rpartition("/")[0] if counts[name(each)] > 1 else "") for each in resources]


def _entry(outcome: Outcome, mask: Mask) -> dict[str, Any]:
    resource, namespace, name = outcome.ref
    entry = {"api_version": resource.api_version, "kind": resource.kind, "namespace": namespace, "name": name}
    optional = {"error": outcome.error and mask.text(str(outcome.error)), "cluster": outcome.cluster}
    return {**entry, "action": outcome.action, **{key: value for key, value in optional.items() if value}}
