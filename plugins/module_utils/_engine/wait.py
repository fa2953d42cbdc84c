"""Waits for objects to be ready or gone. Check mode has written nothing, so it waits for nothing."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from .._client.resources import DAEMON_SET, Object, Ref
from .._client.transport import pauses
from .._failure import Failure
from .cluster import Cluster
from .explain import explain
from .objects import dig
from .read import read_each
from .readiness import why_not_ready
from .report import Outcome

Judge = Callable[[Ref, "Object | None"], "str | None"]


def wait_until_ready(
    cluster: Cluster, outcomes: Iterable[Outcome], timeout: float, label_selector: str = ""
) -> dict[Ref, Object | None]:
    """Return the objects as last seen. What is not ready in time is reported, with the reason."""
    seen = {outcome.ref: outcome.after for outcome in outcomes if not outcome.error}
    if cluster.check_mode:
        return seen
    for ref in _wait(cluster, seen, why_not_ready, timeout, label_selector):
        if ref.resource == DAEMON_SET and not dig(seen[ref], "status", "desiredNumberScheduled"):
            cluster.report.warn(f"{ref} runs nowhere: no node matches it")
    return seen


def wait_until_gone(cluster: Cluster, outcomes: Iterable[Outcome], timeout: float, label_selector: str = "") -> None:
    def why_still_there(_ref: Ref, live: Object | None) -> str | None:
        finalizers = ", ".join(dig(live, "metadata", "finalizers") or ())
        return None if live is None else "it is still there" + (f", held by {finalizers}" if finalizers else "")

    if not cluster.check_mode:
        seen = {outcome.ref: outcome.before for outcome in outcomes if outcome.action in ("deleted", "unchanged")}
        _wait(cluster, seen, why_still_there, timeout, label_selector)


def _wait(
    cluster: Cluster, seen: dict[Ref, Object | None], judge: Judge, timeout: float, label_selector: str
) -> list[Ref]:
    """Keep `seen` up to date until `judge` finds nothing wrong. Return the objects that got there."""
    deadline, backoff = time.monotonic() + timeout, pauses(0.1, 1.5)
    pending, done = list(seen), []
    while True:
        problems = {}
        for ref in pending:
            try:
                if problem := judge(ref, seen[ref]):
                    problems[ref] = problem
                else:
                    done.append(ref)
            except Failure as failure:
                _report(cluster, ref, seen[ref], f"it has failed: {failure}")
        if not problems or time.monotonic() >= deadline:
            break
        time.sleep(next(backoff))
        pending = []
        for ref, live in read_each(cluster.api, problems, label_selector).items():
            if isinstance(live, Failure):
                cluster.report.fail(Outcome(ref, "failed", error=live).message)
            else:
                seen[ref] = live
                pending.append(ref)
    for ref, problem in problems.items():
        _report(cluster, ref, seen[ref], f"gave up after {timeout:g} s: {problem}")
    return done


def _report(cluster: Cluster, ref: Ref, live: Object | None, problem: str) -> None:
    cluster.report.fail("; ".join([f"{ref}: {problem}", *explain(cluster.api, ref, live)]))
