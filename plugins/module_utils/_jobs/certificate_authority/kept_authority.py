"""How backup, restore and `credentials` see a CA. Its Secret is one value, whatever its stage."""

from __future__ import annotations

from datetime import datetime

from ..._failure import Failure
from ..._input import pem, times
from ..._objects.marks import MANAGED_BY_US
from ..._objects.resources import Object, Ref
from ..._objects.stored import Stored
from ..._secrets.authority import CURRENT, SLOTS
from ..._secrets.latest import Trace, copies_of
from ..._task.context import Task
from ..._task.operation import Params
from ..._write.read import read_each
from ..backup_policy import Backup, BackupPolicy, Readings, is_forbidden, live_of
from ..credential import Credential
from .issuing import BACKDATING
from .settings import fingerprint_in, secret_of, settings_of
from .signer import fingerprint_of
from .state import DATA_KEYS, State
from .traces import later_traces


class KeptAuthority(BackupPolicy):
    def __init__(self, item: Params) -> None:
        ref, self._item, self._pin = secret_of(item), item, fingerprint_in(item)
        pair = (CURRENT.certificate, CURRENT.key)
        super().__init__(
            [ref],
            [DATA_KEYS],
            generated_keys=pair,
            declared_keys=pair,
            check=lambda stored: State.of(stored).signers,
            is_due=self._is_due,
            pinned=[ref] if self._pin else (),
            moving_keys=[slot.key for slot in SLOTS],
        )

    def later_than(self, task: Task, _ref: Ref, saved: Stored, _found: Readings, /) -> list[Trace]:
        """Return the traces of a later CA. What cannot be read is left to `site`, which compares again before use."""
        if not self.is_whole(saved):
            return []
        try:
            settings = settings_of(self._item)
        except Failure:
            # A mistake in a certificate must not hold up a restore.
            settings = settings_of({**self._item, "certificates": []})
        outputs = read_each(task.api, [*settings.outputs, *copies_of(task, settings.outputs)], MANAGED_BY_US)
        readable = {ref: live_of(reading) for ref, reading in outputs.items() if not is_forbidden(reading)}
        return later_traces(settings, State.of(saved), readable)

    def _is_due(self, stored: Stored, rotate_before: datetime | None) -> bool:
        state = State.of(stored)
        return self._item["rotation"] > state.rotation or stored.is_older(state.newest_slot.key, rotate_before)

    def _has_pin(self, stored: Stored, pin: str) -> bool:
        return self.is_whole(stored) and any(signer.is_pinned_by(pin) for signer in State.of(stored).signers.values())

    def versions_in(self, backup: Backup, ref: Ref, /) -> list[Object]:
        name = ref.place
        if self._pin is None:
            return backup.versions(name)
        saved = backup.versions_of_any_cluster(name)
        pinned = [version for version in saved if self._has_pin(Stored({"data": version["data"]}), self._pin)]
        if saved and not pinned:
            raise Failure(f"its fingerprint is pinned as {self._pin}, and the backup has no such CA")
        return pinned


def credentials(stored: Stored) -> list[Credential]:
    """Describe the keys of a CA's Secret, or that of a certificate's."""
    stage, found = State.of(stored).stage, []
    for slot in (slot for slot in SLOTS if stored.data.get(slot.certificate)):
        certificate = pem.certificates(stored.data[slot.certificate])[0]
        note = fingerprint_of(certificate) + (f", stage {stage}" if stage else "")
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        rotation, made, is_expiring = (
            stored.rotations.get(slot.key),
            stored.made_at(slot.key),
            times.is_in_last_third(start, end),
        )
        credential = Credential(
            slot.key, rotation, made or start + BACKDATING, end, note, is_expiring, is_age_certain=bool(made)
        )
        found.append(credential.at_stage(stage))
    return found
