"""Judges readiness through one wait, where that takes more than the object: `wait_for`, time, or another request."""

from __future__ import annotations

import json
import time
from collections.abc import Container, Sequence

from .._failure import Failure, about
from .._input import pointers
from .._objects.metadata import age_of, annotations_of, dig
from .._objects.resources import BUILT_IN, CLAIM, JOB, SECRET, Object, Ref, Resource
from .._objects.rules import WaitFor
from .._task.context import Task
from . import readiness

# How long a custom resource's controller gets to write a first status.
_GRACE_SECONDS = 10
_STORAGE_CLASS = BUILT_IN["storage.k8s.io/v1", "StorageClass"]


class ReadinessJudge:
    def __init__(self, task: Task, wait_for: Sequence[WaitFor], written: Container[Ref]) -> None:
        self._task = task
        self._wait_for = wait_for
        self._written = written
        self._start = time.monotonic()
        self._binding_modes: dict[str, object] = {}
        # Each Job as last seen, which after its TTL is how it ended.
        self.jobs: dict[Ref, Object] = {}

    def why_not_ready(self, ref: Ref, live: Object | None) -> str | None:
        """Return None if the object is ready. Raise Failure if it never will be."""
        if ref.resource == JOB:
            live = self.jobs[ref] = live or self._end_of_job(ref)
        if live is not None and (rules := [rule for rule in self._wait_for if rule.covers(ref)]):
            return _why_not_as_wanted(ref, live, rules)
        if live is not None and ref.resource.is_custom and not live.get("status"):
            return self._why_not_ready_without_status(ref, live)
        problem = readiness.why_not_ready(ref, live)
        return None if problem and ref.resource == CLAIM and self._waits_for_consumer(live) else problem

    def _end_of_job(self, ref: Ref) -> Object:
        """Return the last state of a Job that is gone, as when its TTL has deleted it between two polls."""
        metadata = self.jobs[ref]["metadata"]
        with about("it is gone, and how it ended cannot be found out"):
            last = self._task.api.last_state(ref, metadata["uid"], metadata["resourceVersion"])
            if last is None:
                raise Failure("the API server no longer remembers")
        if readiness.job_result(ref, last) is None:
            raise Failure("it was deleted before it had finished")
        return last

    def _why_not_ready_without_status(self, ref: Ref, live: Object) -> str | None:
        if not self._has_status(ref.resource):
            return None
        age = 0 if ref in self._written else age_of(live)
        if max(age, time.monotonic() - self._start) < _GRACE_SECONDS:
            return "it has no status yet"
        if ref in self._written:
            self._task.report.warn(f"{ref} has no status, so it counts as ready; wait_for can say what ready means")
        return None

    def _has_status(self, resource: Resource) -> bool:
        """Say whether the kind has a status subresource. Discovery may not know a new kind yet, which then may."""
        discovery = self._task.api.discovery
        if not discovery.find(resource.api_version, resource.kind):
            discovery.forget()
            return True
        return discovery.has_status(resource)

    def _waits_for_consumer(self, claim: Object | None) -> bool:
        name = dig(claim, "spec", "storageClassName")
        is_unclaimed = "volume.kubernetes.io/selected-node" not in annotations_of(claim)
        if not (name and is_unclaimed and dig(claim, "status", "phase") == "Pending"):
            return False
        if name not in self._binding_modes:
            try:
                self._binding_modes[name] = dig(self._task.api.get(_STORAGE_CLASS.named(name)), "volumeBindingMode")
            except Failure as failure:
                self._binding_modes[name] = None
                self._task.report.warn(f"cannot tell whether StorageClass {name} waits for a pod: {failure}")
        return self._binding_modes[name] == "WaitForFirstConsumer"


def _why_not_as_wanted(ref: Ref, live: Object, rules: list[WaitFor]) -> str | None:
    problems = (
        readiness.why_lacks_condition(live, rule.condition) if rule.condition else _why_not_value(ref, live, rule)
        for rule in rules
    )
    problem = readiness.why_not_observed(ref, live) or next(filter(None, problems), None)
    if problem:
        # For its Failure, which ends a wait that is in vain.
        readiness.why_not_ready(ref, live)
    return problem


def _why_not_value(ref: Ref, live: Object, rule: WaitFor) -> str | None:
    found = pointers.resolve(live, pointers.parse(rule.path or ""))
    if found is None and _as_text(rule.value) == "0" and not ref.resource.is_custom:
        # Kubernetes leaves out a count that is zero.
        return None
    if found is None or (rule.value is None and found in ("", [], {})):
        return f"it has no {rule.path} yet"
    if rule.value is None or _as_text(found) == _as_text(rule.value):
        return None
    if ref.resource == SECRET:
        return f"its {rule.path} does not have the value in wait_for"
    return f"its {rule.path} is {_as_text(found)[:200]}, which is not the value in wait_for"


def _as_text(value: object) -> str:
    """Return text to compare by. Variables give numbers and booleans as text, and conditions use a capital."""
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return text.lower() if text in ("True", "False") else text
