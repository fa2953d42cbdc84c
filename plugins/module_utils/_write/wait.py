"""Waits for objects to be ready or gone. Check mode has written nothing, so it waits for nothing."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence

from .._client import shared_memory
from .._client.api import selector
from .._input import pointers, times
from .._input.failure import Failure, about
from .._objects.resources import (
    BUILT_IN,
    CLAIM,
    DAEMON_SET,
    JOB,
    POD,
    SECRET,
    Object,
    Ref,
    Resource,
    age_of,
    annotations_of,
    dig,
)
from .._objects.workloads import is_workload, workload_of
from . import readiness
from .context import Context
from .read import read_afresh
from .readiness import WaitFor, with_explanation
from .report import Outcome

# How long a custom resource's controller gets to write a first status.
_GRACE_SECONDS = 10
_STORAGE_CLASS = BUILT_IN["storage.k8s.io/v1", "StorageClass"]

# The kubelet first reports a pod as not ready when it starts the pod, or a moment later.
_FIRST_REPORT_SECONDS = 2

# Says why an object is not there yet, or returns None if it is. Raises Failure if it never will be.
WhyNotYet = Callable[[Ref, "Object | None"], "str | None"]

IF_ANOTHER_HOST_MAKES_IT = "If another host makes it, see that host's errors, and run again"


class ReadinessCheck:
    """Judges readiness during one wait, where that takes more than the object: `wait_for`, time, or a request."""

    def __init__(self, context: Context, wait_for: Sequence[WaitFor], written: Container[Ref]) -> None:
        self._context = context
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
            last = self._context.api.last_state(ref, metadata["uid"], metadata["resourceVersion"])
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
            self._context.report.warn(f"{ref} has no status, so it counts as ready; wait_for can say what ready means")
        return None

    def _has_status(self, resource: Resource) -> bool:
        """Say whether the kind has a status subresource. Discovery may not know a new kind yet, which then may."""
        discovery = self._context.api.discovery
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
                self._binding_modes[name] = dig(self._context.api.get(_STORAGE_CLASS.named(name)), "volumeBindingMode")
            except Failure as failure:
                self._binding_modes[name] = None
                self._context.report.warn(f"cannot tell whether StorageClass {name} waits for a pod: {failure}")
        return self._binding_modes[name] == "WaitForFirstConsumer"


def _why_not_as_wanted(ref: Ref, live: Object, rules: list[WaitFor]) -> str | None:
    problems = (
        readiness.why_lacks_condition(live, rule.condition) if rule.condition else _why_not_value(ref, live, rule)
        for rule in rules
    )
    problem = readiness.why_not_observed(ref, live) or next(filter(None, problems), None)
    if problem:
        # For its Failure, which ends a wait that cannot succeed.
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


def report_unfinished(context: Context, outcomes: Iterable[Outcome], readiness: ReadinessCheck, timeout: float) -> None:
    """Fail for each unchanged object that a wait would not accept, unless the reason is a temporary one."""
    for each in outcomes:
        ref, live = each.ref, each.after
        if live is None or each.changed:
            continue
        try:
            problem = readiness.why_not_ready(ref, live)
        except Failure as failure:
            context.report.fail(with_explanation(context.api, ref, live, f"it has failed: {failure}"))
            continue
        if problem and not _is_temporary(context, ref, live, timeout):
            verdict = "its rollout has not finished: " if is_workload(ref) else ""
            context.report.fail(with_explanation(context.api, ref, live, f"{verdict}{problem}"))


def _is_temporary(context: Context, ref: Ref, live: Object, timeout: float) -> bool:
    """Say whether the object is not ready only because a pod restarts, or because a Job still has time."""
    if ref.resource == JOB:
        return age_of(live) < timeout
    # One that is ready by the usual rule lacks what `wait_for` asks.
    if not (is_workload(ref) or ref.resource == POD) or not readiness.why_not_ready(ref, live):
        return False
    return not _is_stuck(live, timeout) if ref.resource == POD else _has_rolled_out(context, ref, live, timeout)


def _has_rolled_out(context: Context, ref: Ref, live: Object, timeout: float) -> bool:
    """Judge a workload that is not ready. Only a Deployment records that its rollout has once finished."""
    status = live.get("status") or {}
    if readiness.why_no_pod_exists(ref, live):
        return False
    if ref.resource.kind == "Deployment":
        has_finished = any(each.get("reason") == "NewReplicaSetAvailable" for each in status.get("conditions", ()))
        return has_finished and status.get("replicas") == status.get("updatedReplicas")
    with about(f"{ref}: cannot tell whether its rollout has finished"):
        pods = context.api.select(POD, ref.namespace, selector(dig(live, "spec", "selector", "matchLabels") or {}))
    is_stuck = any(workload_of(pod) == ref and _is_stuck(pod, timeout) for pod in pods)
    return not (is_stuck or readiness.has_pods_to_update(ref, live))


def _is_stuck(pod: Object, timeout: float) -> bool:
    """Say whether the pod keeps crashing, or has not been ready since the first `timeout` seconds after its start."""
    ready = readiness.condition_of(pod, "Ready")
    if ready.get("status") == "True" or age_of(pod) < timeout:
        return False
    containers = dig(pod, "status", "containerStatuses") or ()
    if any(dig(each, "state", "waiting", "reason") == "CrashLoopBackOff" for each in containers):
        return True
    since = ready.get("lastTransitionTime")
    started = dig(pod, "status", "startTime")
    if not (since and started):
        return not since
    return (times.from_text(since) - times.from_text(started)).total_seconds() <= max(timeout, _FIRST_REPORT_SECONDS)


def wait_until_ready(
    context: Context,
    outcomes: Iterable[Outcome],
    timeout: float,
    label_selector: str = "",
    wait_for: Sequence[WaitFor] = (),
) -> dict[Ref, Object | None]:
    """Return the objects as last seen. What is not ready in time is reported, with the reason."""
    present = [outcome for outcome in outcomes if outcome.after]
    seen = {outcome.ref: outcome.after for outcome in present}
    readiness = ReadinessCheck(context, wait_for, written={outcome.ref for outcome in present if outcome.changed})
    if context.is_drift:
        report_unfinished(context, present, readiness, timeout)
    if wait_until(context, seen, readiness.why_not_ready, timeout, label_selector) and not context.check_mode:
        for ref, live in seen.items():
            if ref.resource == DAEMON_SET and not dig(live, "status", "desiredNumberScheduled"):
                context.report.warn(f"{ref} runs nowhere: no node matches it")
    return {**seen, **readiness.jobs}


def wait_until_gone(context: Context, deleted: Mapping[Ref, Object], timeout: float) -> bool:
    def why_still_there(ref: Ref, live: Object | None) -> str | None:
        if dig(live, "metadata", "uid") != deleted[ref]["metadata"]["uid"]:
            return None
        finalizers = ", ".join(dig(live, "metadata", "finalizers") or ())
        return "it is still there" + (f", held by {finalizers}" if finalizers else "")

    seen: dict[Ref, Object | None] = dict(deleted)
    return wait_until(context, seen, why_still_there, timeout)


def wait_until(
    context: Context, seen: dict[Ref, Object | None], why_not_yet: WhyNotYet, timeout: float, label_selector: str = ""
) -> bool:
    """Keep `seen` up to date until `readiness` finds nothing wrong. Report the objects that do not get there."""
    if context.check_mode:
        return True
    problems: dict[Ref, str] = {}
    has_failed = False
    for wait in context.api.progress.polls("waiting", timeout):
        pending = _refresh(context, seen, list(problems), label_selector) if problems else list(seen)
        has_failed |= len(pending) < len(problems)
        problems = {}
        for ref in pending:
            try:
                if problem := why_not_yet(ref, seen[ref]):
                    problems[ref] = problem
            except Failure as failure:
                context.report.fail(with_explanation(context.api, ref, seen[ref], f"it has failed: {failure}"))
                has_failed = True
        if not problems:
            return not has_failed
        first, problem = next(iter(problems.items()))
        wait.description = f"waiting for {len(problems)} of {len(seen)} objects; {first}: {problem}"
    for ref, problem in problems.items():
        context.report.fail(with_explanation(context.api, ref, seen[ref], f"gave up after {timeout:g} s: {problem}"))
    return False


def _refresh(context: Context, seen: dict[Ref, Object | None], refs: list[Ref], label_selector: str) -> list[Ref]:
    """Read `refs` into `seen`. Return those that could be read, and report the others."""
    refreshed = []
    for ref, live in read_afresh(context.api, refs, label_selector).items():
        if isinstance(live, Failure):
            context.report.fail(Outcome(ref, "failed", error=live).message)
        else:
            seen[ref] = live
            refreshed.append(ref)
    return refreshed


def await_secret(context: Context, ref: Ref, keys: Collection[str], timeout: float) -> Object | None:
    """Return the Secret once it has these keys, or as it is when the time is up. Check mode does not wait.

    After one timeout the other hosts stop waiting, so the host that creates the Secret gets a fork.
    """
    no_wait_until = ("no wait until", context.api.url)
    for _ in context.api.progress.polls(f"waiting for {ref} in {context.api.url}", timeout):
        live = context.api.fresh(ref)
        has_keys = set(keys) <= set(dig(live, "data") or ())
        if has_keys or context.check_mode or time.monotonic() < (shared_memory.get(no_wait_until) or 0):
            return live
    shared_memory.put(no_wait_until, time.monotonic() + timeout)
    return live
