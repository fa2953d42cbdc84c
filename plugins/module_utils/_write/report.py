"""Collects what a task did, so that its result is truthful however the task ends."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from .._client.errors import Unavailable, why_unknown
from .._input.failure import Failure
from .._input.text import shortened
from .._objects.marks import HOOK
from .._objects.mask import Mask, credentials_in, differing_fields, render
from .._objects.resources import JOB, POD, SECRET, Object, Ref, annotations_of
from .effects import Effect, effect_of_update, is_minor, is_record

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
    # Why it was deleted, recreated or run, where the object does not show that.
    reason: str = ""
    # In a teardown, why it is kept, such as the objection of a guard.
    why_kept: str = ""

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

    def __init__(self, *, is_for_plan: bool = False) -> None:
        self.is_for_plan = is_for_plan
        # Whether the item is being removed, which is then the reason for its deletions.
        self.is_removal = False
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
        # The reason for each effect on an object: of those that no outcome shows, and of those that may or may not be.
        self._effects: dict[tuple[Effect, str], str] = {}
        self._unknown: dict[tuple[Effect, str | None], str] = {}

    @property
    def outcomes(self) -> list[Outcome]:
        """The outcomes, one for each object, however often it was written."""
        return list(self._outcomes.values())

    @property
    def error(self) -> str:
        return self.mask.text("\n".join(shortened(list(self._errors), _MOST_ERROR_LINES)))

    @property
    def has_unknowns(self) -> bool:
        return bool(self._unknown)

    def record(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            if reason := self.why_unknown(outcome.error):
                self.note_unknown("change", outcome.ref, reason)
                continue
            self._add(outcome)
            if outcome.error:
                self.fail(outcome.message)

    def record_or_stop(self, outcomes: Iterable[Outcome]) -> None:
        listed_outcomes = list(outcomes)
        self.record(listed_outcomes)
        self.stop_if_failed()
        for unknown in filter(None, (each.error for each in listed_outcomes)):
            raise unknown

    def why_unknown(self, error: object) -> str | None:
        """Return the reason, if this is a plan and the error only says that it cannot judge something."""
        return why_unknown(error) if self.is_for_plan else None

    def note_unknown(self, effect: Effect, subject: object, reason: str) -> None:
        """Say in a plan what may happen to an object. A `subject` of None stands for all of the item."""
        self._unknown.setdefault((effect, None if subject is None else str(subject)), reason)

    def note_effect(self, effect: Effect, subject: object, reason: str) -> None:
        """Report an effect that no outcome shows, such as one that a plan foresees."""
        self._effects[effect, str(subject)] = reason

    def absorb(self, other: Report, cluster: str) -> None:
        """Take in what a part of the task has done, perhaps on another cluster."""
        place = f"in the cluster {cluster}: " if cluster else ""
        for outcome in other.outcomes:
            self._add(replace(outcome, cluster=cluster))
        self._errors.update(dict.fromkeys(place + error for error in other._errors))
        self._warnings.update(dict.fromkeys(place + warning for warning in other._warnings))
        self._unknown.update(other._unknown)

    def _add(self, outcome: Outcome) -> None:
        if outcome.ref.resource == SECRET:
            for secret in (outcome.before, outcome.after):
                values = credentials_in(secret).items()
                self.mask.add(value for key, value in values if (outcome.ref, key) not in self.unmasked_keys)
        earlier = self._outcomes.get((outcome.cluster, outcome.ref))
        self._outcomes[outcome.cluster, outcome.ref] = earlier.followed_by(outcome) if earlier else outcome

    def fail(self, message: object) -> None:
        """Make the task fail when it ends."""
        if reason := self.why_unknown(message):
            self.note_unknown("delete" if self.is_removal else "change", None, reason)
        elif not isinstance(message, AlreadyReported):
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
        differences = {
            name: differing_fields(each.before, each.after)
            for name, each in changes.items()
            if each.before and each.after
        }
        minor = {
            name: None
            for name, each in changes.items()
            if each.action == "updated" and (is_record(each.ref, each.after) or all(map(is_minor, differences[name])))
        }
        # A plan only names new and deleted objects.
        shown = [name for name in differences if name not in minor] if self.is_for_plan else list(changes)
        optional = {
            "effects": _described({**self._effects_of(changes, differences), **self._effects}),
            "minor_changes": list(minor),
            "unknown": _described(self._unknown),
            "diff": [_diff_of(name, changes[name]) for name in shown] if with_diff else None,
            "warnings": sorted(map(self.mask.text, self._warnings)),
        }
        return {
            "changed": bool(self._effects) or any(outcome.changed for outcome in self.outcomes),
            "resources": resources,
            "differences": differences,
            "conditions": list(self.conditions.values()),
            **self.values,
            **{key: value for key, value in optional.items() if value},
            **({"failed": True, "msg": self.error} if self._errors else {}),
        }

    def _effects_of(
        self, changes: Mapping[str, Outcome], differences: Mapping[str, Sequence[str]]
    ) -> dict[tuple[Effect, str], str]:
        effects: dict[tuple[Effect, str], str] = {}
        for name, each in changes.items():
            if each.action == "deleted":
                why = "its item is being removed" if self.is_removal else "its item no longer needs it"
                effects["delete", name] = each.reason or why
            elif each.action == "created" and each.ref.resource in (JOB, POD):
                effects["run", name] = each.reason or "it is new"
            elif each.action == "recreated":
                is_hook = each.ref.resource in (JOB, POD) and HOOK in annotations_of(each.after)
                effects["run" if is_hook else "recreate", name] = each.reason or "it cannot be changed in place"
            elif (
                each.before
                and each.after
                and (found := effect_of_update(each.ref, each.before, each.after, differences[name]))
            ):
                effects[found[0], name] = found[1]
        return effects


def _described(reasons: Mapping[tuple[Effect, Any], str]) -> list[dict[str, Any]]:
    return [{"effect": effect, "object": name, "reason": why} for (effect, name), why in reasons.items()]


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
    optional = {
        "error": outcome.error and mask.text(str(outcome.error)),
        "reason": outcome.why_kept,
        "cluster": outcome.cluster,
    }
    return {**entry, "action": outcome.action, **{key: value for key, value in optional.items() if value}}
