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
    # Why `rotate_before` does not replace it, or has not yet. Empty if the next `site` would.
    why_it_stays: str = ""
    # False where something older than `since` may still be accepted.
    is_age_certain: bool = True
    # Whether it is listed only beside `rotate_before`, since it may be no secret at all.
    is_literal: bool = False
    # Whether its age is of no account, as it is no secret.
    is_ageless: bool = False
    # The same, but only if it holds a value of another Secret that is listed.
    may_follow: bool = False

    def why_older(self, moment: datetime) -> str | None:
        is_older = times.is_before(self.since if self.is_age_certain else None, moment)
        return (self.why_it_stays or "site has yet to rotate it") if is_older and not self.is_ageless else None

    def at_stage(self, stage: str | None) -> Credential:
        """Until a rotation has ended, what it replaces may still be accepted."""
        reason = f"its rotation is at the stage {stage}"
        return self._replace(why_it_stays=reason, is_age_certain=False) if stage else self


def write_once_credentials(
    stored: Stored, why_it_stays: str = "only a higher rotation replaces it"
) -> list[Credential]:
    """Return each value that does not follow the task."""
    return [write_once_credential(stored, key, why_it_stays) for key in stored.data if key not in stored.given_keys]


def supplied_credentials(stored: Stored) -> list[Credential]:
    """Return the key of a TLS Secret, with its certificate's validity."""
    found = supplied_certificate(stored.live)
    if found is None:
        return []
    reason = "you supply it; have it issued again, with a new key"
    return [Credential("tls.key", None, found.start, found.end, is_expiring=found.is_expiring, why_it_stays=reason)]


def write_once_credential(stored: Stored, key: str, why_it_stays: str) -> Credential:
    return Credential(key, stored.rotations.get(key, 0), stored.made_at(key), why_it_stays=why_it_stays)
