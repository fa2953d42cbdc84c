"""What the rotations that go in stages have in common: their marks, and how long a stage lasts for others' pods."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta

from .._failure import about
from .._input import times
from .._input.limits import whole_number
from .._input.wording import listed
from .._objects.metadata import DOMAIN, annotations_of
from .._objects.resources import Object, Ref

STAGE = f"{DOMAIN}/stage"
# When the stage had reached every object, which is when `settle` starts to count.
REACHED = f"{DOMAIN}/stage-reached"
_LONGEST_SETTLING = 365 * 86400


def reached_in(secret: Object | None) -> datetime | None:
    recorded = annotations_of(secret).get(REACHED)
    with about(f"its annotation {REACHED}"):
        return None if recorded is None else times.from_text(recorded)


def check_settle(seconds: object) -> int:
    return whole_number(seconds, "settle", 0, _LONGEST_SETTLING)


def why_settling(others: Sequence[Ref], reached: datetime | None, seconds: int) -> str | None:
    settled = (reached or times.now()) + timedelta(seconds=seconds)
    if others and settled > times.now():
        return f"{listed(others)}: not ours to renew, so the stage lasts until {times.to_text(settled)}"
    return None
