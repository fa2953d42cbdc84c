"""What the rotations that go in stages have in common: their marks, and how pods hold a stage."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta

from .._failure import about
from .._input import times
from .._input.limits import whole_number
from .._input.wording import listed
from .._objects.metadata import DOMAIN, annotations_of
from .._objects.resources import Object, Ref
from .._task.context import Task

STAGE = f"{DOMAIN}/stage"
# When the stage had reached every object, which is when `settle` starts to count.
REACHED = f"{DOMAIN}/stage-reached"
_LONGEST_SETTLING = 365 * 86400


def reached_in(secret: Object | None) -> datetime | None:
    recorded = annotations_of(secret).get(REACHED)
    with about(f"its annotation {REACHED}"):
        return None if recorded is None else times.from_text(recorded)


def check_settle(seconds: object) -> int | None:
    return None if seconds is None else whole_number(seconds, "settle", 0, _LONGEST_SETTLING)


def why_pods_hold(old_pods: Sequence[Ref], reached: datetime | None, settle: int | None) -> str | None:
    """Say that the stage waits until these pods are gone. With `settle`, it waits only for that many seconds."""
    if not old_pods:
        return None
    problem = f"{listed(old_pods)}: not ours to renew, and started with the old value"
    if settle is None:
        return f"{problem}; restart it, or if it reloads its files, set settle"
    settled = (reached or times.now()) + timedelta(seconds=settle)
    return f"{problem}, so the stage lasts until {times.to_text(settled)}" if settled > times.now() else None


def fail_drift_if_held_for_a_day(task: Task, subject: object, obstacle: str, reached: datetime | None) -> None:
    if task.is_drift and reached and times.now() - reached > timedelta(days=1):
        task.report.fail(f"the rotation of {subject} has been held for more than a day: {obstacle}")
