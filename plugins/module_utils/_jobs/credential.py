"""What a job tells the playbook `credentials` about one Secret."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from .._input import times
from .._objects.stored import Stored
from .._secrets.supplied_tls import supplied_certificate


class Credential(NamedTuple):
    """One value of a Secret. Nothing here is secret."""

    key: str
    rotation: int | None = None
    # When it was made, if that is known.
    since: datetime | None = None
    expires: datetime | None = None
    note: str = ""
    is_expiring: bool = False


def write_once_credentials(stored: Stored) -> list[Credential]:
    """Return each value that does not follow the task."""
    return [write_once_credential(stored, key) for key in stored.data if key not in stored.given_keys]


def supplied_credentials(stored: Stored) -> list[Credential]:
    """Return the key of a TLS Secret, with its certificate's validity."""
    found = supplied_certificate(stored.live)
    return [Credential("tls.key", since=found.start, expires=found.end, is_expiring=found.is_expiring)] if found else []


def write_once_credential(stored: Stored, key: str) -> Credential:
    recorded = stored.generated_at.get(key) if stored.was_generated(key) else None
    return Credential(key, stored.rotations.get(key, 0), times.from_text(recorded) if recorded else None)
