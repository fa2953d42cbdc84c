"""Moments, as Kubernetes writes them."""

from __future__ import annotations

from datetime import datetime, timezone

from .failure import Failure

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


def past_moment(text: str | None, what: str) -> datetime | None:
    """Parse a time that a user has given. A date means its start, and without a zone it is in UTC."""
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text.strip().upper().replace("Z", "+00:00"))
        moment = moment.replace(tzinfo=moment.tzinfo or timezone.utc, microsecond=0).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        raise Failure(f"{what} must be a date or a time, such as 2025-01-31 or 2025-01-31T12:00:00Z") from None
    if moment > now():
        raise Failure(f"{what} is in the future, so each run would rotate again; it is {to_text(now())} now")
    return moment


def is_before(made: datetime | None, moment: datetime) -> bool:
    """Say whether something was made before `moment`. What has no known age counts as older."""
    return made is None or made < moment


def is_in_last_third(start: datetime, end: datetime) -> bool:
    """Say whether at most a third of the time is left, which is when certificates and tokens are renewed."""
    return end - now() <= (end - start) / 3


def in_words(seconds: float) -> str:
    """Round down, in the largest unit of which there are two."""
    unit, length = next((each for each in _UNITS if seconds >= 2 * each[1]), _UNITS[-1])
    return f"{seconds // length:.0f} {unit}"
