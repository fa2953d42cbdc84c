"""What a feature tells backup, restore and teardown about the Secrets of one item."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Optional, Protocol

from .._client.errors import Refusal
from .._input.failure import Failure
from .._input.text import to_base64
from .._objects.marks import MANAGED_BY, MANAGER
from .._objects.resources import Object, Ref, dig
from .._objects.stored import Stored
from .._secrets.followers import Follower, entries_in, followers_of, is_followers_record
from .._secrets.versions import SeenVersion, generations_of, later_than, versions_in_copies, versions_in_own_marks
from .._write.context import Context
from .._write.read import Reading, read_each

Readings = Mapping[Ref, Reading]
# Gives the names of a namespace's Secrets, or None if they cannot be listed.
SecretNames = Callable[[str], Optional[Collection[str]]]


class PublicName(NamedTuple):
    """A public name for a Secret's value, which each of its versions in a backup has under `field`."""

    field: str
    noun: str
    of: Callable[[Stored], str | None]


class Backup(Protocol):
    def versions(self, name: str) -> list[Object]:
        """Return this cluster's or its predecessors' versions of NAMESPACE/NAME, oldest first, or raise Failure."""

    def versions_of_any_cluster(self, name: str) -> list[Object]:
        """Return all versions of NAMESPACE/NAME, the likeliest last."""


@dataclass(frozen=True)
class BackupPolicy:
    """The Secrets whose values cannot be made again. Most features give `secrets`, perhaps `together`, and no more.

    A feature overrides the methods if its options do not name all its Secrets, or if it chooses a version itself.
    """

    secrets: Sequence[Ref]
    # Groups of data keys that are one value, and so are never taken from different versions.
    # tls.crt with tls.key is a group in any Secret.
    together: Sequence[Collection[str]] = ()
    # The keys whose absence draws a warning. None leaves that to the Secret's annotations.
    generated_keys: Collection[str] | None = None
    # The keys that the item names. Auto backup leaves a Secret that has them all alone. None stands for any key.
    declared_keys: Collection[str] | None = None
    # Raises Failure if the value is corrupt, so that it does not supersede a good one in the backup.
    check: Callable[[Stored], object] = lambda _stored: None
    # Says whether the item would start a rotation of the Secret, given the moment of `rotate_before`.
    is_due: Callable[[Stored, datetime | None], bool] = lambda _stored, _before: False
    public_name: PublicName | None = None
    # Whether a rotation may have left a Secret NAME-replaced beside each.
    may_rotate: bool = True
    # Objects that say what the Secrets should hold. They are read for the methods below, and outlast a teardown.
    records: Sequence[Ref] = ()
    # A label that most of the Secrets have, which only saves requests.
    label: tuple[str, str] = (MANAGED_BY, MANAGER)
    # Those whose version the item names, so that the user needs no warning of other versions.
    pinned: Collection[Ref] = ()
    # For a Secret that rotates in stages: the keys whose values move from one key to another. Only its newest version
    # counts, and a Secret that shares one of these values with that version is at another stage of the same rotation.
    moving_keys: Collection[str] = ()

    def in_cluster(self, _context: Context, _records: Readings, _listing: SecretNames, /) -> Sequence[Ref]:
        """Return the Secrets to save or release."""
        return self.secrets

    def to_save(self, live: Object, /) -> Object:
        """Return the Secret without what can be made again."""
        return live

    def with_backup(self, _history: Mapping[str, Sequence[Object]], /) -> BackupPolicy:
        """Return the policy with the `secrets` that only the backup's annotations name."""
        return self

    def in_backup(self, _saved: Collection[Ref], /) -> Sequence[Ref]:
        """Return the Secrets to restore, given all that the backup has."""
        return self.secrets

    def versions_to_restore(self, backup: Backup, ref: Ref, found: Readings, /) -> Sequence[Object]:
        """Return the versions to merge, oldest first, given the Secret and the records as the cluster has them."""
        versions = self.versions_in(backup, ref)
        live = live_of(found[ref]) if self.moving_keys else None
        if versions and live and self.is_whole(Stored(live)):
            values = {dig(live, "data", key) for key in self.moving_keys}
            if values.intersection(versions[-1]["data"].values()):
                return [{**versions[-1], "data": live["data"]}]
        return versions[-1:] if self.moving_keys else versions

    def versions_in(self, backup: Backup, ref: Ref, /) -> list[Object]:
        return backup.versions(ref.place)

    def is_whole(self, stored: Stored) -> bool:
        with suppress(Failure):
            self.check(stored)
            return True
        return False

    def later_than(self, context: Context, ref: Ref, saved: Stored, found: Readings, /) -> list[SeenVersion]:
        """Return what the cluster shows of later values than this version has."""
        return later_than(
            generations_of(saved),
            [*versions_in_own_marks(ref, Stored(live_of(found[ref]))), *versions_in_copies(context, ref)],
        )

    def after_restore(self, _context: Context, _restored: Mapping[Ref, Object], _found: Readings, /) -> None:
        """Bring the records up to date with the versions that the cluster now has."""


def live_of(reading: Reading) -> Object | None:
    """Return the object, or raise the reason why it could not be read."""
    if isinstance(reading, Failure):
        raise reading
    return reading


def is_forbidden(reading: Reading) -> bool:
    return isinstance(reading, Refusal) and reading.lacks_permission


class FollowersBackupPolicy(BackupPolicy):
    """How backup and restore see a record of followers: who they are, and not how far each has come."""

    def __init__(self, secret: Ref) -> None:
        # Entries change with no rotation, and a backup would warn of that if the record had no identity.
        public_name = PublicName("follows", "Secret", lambda _stored: secret.name)
        record = [followers_of(secret)]
        super().__init__(record, generated_keys=(), pinned=record, public_name=public_name, may_rotate=False)

    def in_cluster(self, context: Context, _records: Readings, listing: SecretNames, /) -> list[Ref]:
        (ref,) = self.secrets
        names = listing(ref.namespace or "")
        # Rights that name each Secret may leave this one out.
        reading = read_each(context.api, [ref])[ref] if names is None or ref.name in names else None
        return [ref] if not is_forbidden(reading) and is_followers_record(live_of(reading)) else []

    def to_save(self, live: Object, /) -> Object:
        entries = {key: to_base64(Follower(each.cluster).encode()) for key, each in entries_in(live).items()}
        return {**live, "data": {**live["data"], **entries}}

    def in_backup(self, saved: Collection[Ref], /) -> list[Ref]:
        return [ref for ref in self.secrets if ref in saved]

    def versions_to_restore(self, backup: Backup, ref: Ref, found: Readings, /) -> list[Object]:
        """Return the newest version, with each entry that the cluster has.

        An entry that the cluster has is newer, and no conflict.
        """
        present = dig(live_of(found[ref]), "data") or {}
        return [{**each, "data": {**each["data"], **present}} for each in backup.versions(ref.place)[-1:]]
