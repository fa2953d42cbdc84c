"""Waits for objects to be ready or gone. Check mode has written nothing, so it waits for nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from .._failure import Failure
from .._objects.metadata import dig
from .._objects.resources import DAEMON_SET, Object, Ref
from .._objects.rules import WaitFor
from .._task.context import Task
from .._task.report import Outcome
from .._write.read import read_afresh
from .explain import with_explanation
from .judge import ReadinessJudge
from .unfinished import report_unfinished

# Says why an object is not there yet, or returns None if it is. Raises Failure if it never will be.
Judge = Callable[[Ref, "Object | None"], "str | None"]


def wait_until_ready(
    task: Task,
    outcomes: Iterable[Outcome],
    timeout: float,
    label_selector: str = "",
    wait_for: Sequence[WaitFor] = (),
) -> dict[Ref, Object | None]:
    """Return the objects as last seen. What is not ready in time is reported, with the reason."""
    present = [outcome for outcome in outcomes if outcome.after]
    seen = {outcome.ref: outcome.after for outcome in present}
    judge = ReadinessJudge(task, wait_for, written={outcome.ref for outcome in present if outcome.changed})
    if task.is_drift:
        report_unfinished(task, present, judge, timeout)
    if wait_until(task, seen, judge.why_not_ready, timeout, label_selector) and not task.check_mode:
        for ref, live in seen.items():
            if ref.resource == DAEMON_SET and not dig(live, "status", "desiredNumberScheduled"):
                task.report.warn(f"{ref} runs nowhere: no node matches it")
    return {**seen, **judge.jobs}


def wait_until_gone(task: Task, deleted: Mapping[Ref, Object], timeout: float) -> bool:
    def why_still_there(ref: Ref, live: Object | None) -> str | None:
        if dig(live, "metadata", "uid") != deleted[ref]["metadata"]["uid"]:
            return None
        finalizers = ", ".join(dig(live, "metadata", "finalizers") or ())
        return "it is still there" + (f", held by {finalizers}" if finalizers else "")

    seen: dict[Ref, Object | None] = dict(deleted)
    return wait_until(task, seen, why_still_there, timeout)


def wait_until(
    task: Task, seen: dict[Ref, Object | None], judge: Judge, timeout: float, label_selector: str = ""
) -> bool:
    """Keep `seen` up to date until `judge` finds nothing wrong. Report the objects that do not get there."""
    if task.check_mode:
        return True
    problems: dict[Ref, str] = {}
    has_failed = False
    for wait in task.api.progress.polls("waiting", timeout):
        pending = _refresh(task, seen, list(problems), label_selector) if problems else list(seen)
        has_failed |= len(pending) < len(problems)
        problems = {}
        for ref in pending:
            try:
                if problem := judge(ref, seen[ref]):
                    problems[ref] = problem
            except Failure as failure:
                task.report.fail(with_explanation(task.api, ref, seen[ref], f"it has failed: {failure}"))
                has_failed = True
        if not problems:
            return not has_failed
        first, problem = next(iter(problems.items()))
        wait.description = f"waiting for {len(problems)} of {len(seen)} objects; {first}: {problem}"
    for ref, problem in problems.items():
        task.report.fail(with_explanation(task.api, ref, seen[ref], f"gave up after {timeout:g} s: {problem}"))
    return False


def _refresh(task: Task, seen: dict[Ref, Object | None], refs: list[Ref], label_selector: str) -> list[Ref]:
    """Read `refs` into `seen`. Return those that could be read, and report the others."""
    refreshed = []
    for ref, live in read_afresh(task.api, refs, label_selector).items():
        if isinstance(live, Failure):
            task.report.fail(Outcome(ref, "failed", error=live).message)
        else:
            seen[ref] = live
            refreshed.append(ref)
    return refreshed
