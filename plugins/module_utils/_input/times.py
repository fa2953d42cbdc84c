"""Moments, as Kubernetes writes them."""

from __future__ import annotations

from datetime import datetime, timezone

from .._failure import Failure

_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))


def now() -> datetime:
    return datetime.now(timezone.utc).replace(microsecond=0)


def to_text(moment: datetime) -> str:
    return moment.strftime(_FORMAT)


def from_text(text: str) -> datetime:
    try:
        return datetime.strptime(text, _FORMAT).replace(tzinfo=timezone.utc)
    except ValueError:
        raise Failure(f"{text[:40]!r} is not a time such as 2030-01-31T12:00:00Z") from None


def is_in_last_third(start: datetime, end: datetime) -> bool:
    """Say whether at most a third of the time is left, which is when certificates and tokens are renewed."""
    return end - now() <= (end - start) / 3


def in_words(seconds: float) -> str:
    """Round down, in the largest unit of which there are two."""
    unit, length = next((each for each in _UNITS if seconds >= 2 * each[1]), _UNITS[-1])
    return f"{seconds // length:.0f} {unit}"
