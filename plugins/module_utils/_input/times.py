"""Moments, as Kubernetes writes them."""

from __future__ import annotations

from datetime import datetime, timezone

from .._failure import Failure

_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def now() -> datetime:
    return datetime.now(timezone.utc).replace(microsecond=0)


def to_text(moment: datetime) -> str:
    return moment.strftime(_FORMAT)


def from_text(text: str) -> datetime:
    try:
        return datetime.strptime(text, _FORMAT).replace(tzinfo=timezone.utc)
    except ValueError:
        raise Failure(f"{text[:40]!r} is not a time such as 2030-01-31T12:00:00Z") from None
