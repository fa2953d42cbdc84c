"""How backup and restore see a record of followers: who they are, and not how far each has come."""

from __future__ import annotations

from collections.abc import Collection

from .._input.text import to_base64
from .._objects.metadata import dig
from .._objects.resources import Object, Ref
from .._rollout.followers import Entry, entries_in, followers_of, is_record
from .._task.context import Task
from .._write.read import read_each
from .backup_policy import Backup, BackupPolicy, Identity, Listing, Readings, is_forbidden, live_of


class KeptFollowers(BackupPolicy):
    def __init__(self, secret: Ref) -> None:
        # Entries change with no rotation, and a backup would warn of that if the record had no identity.
        identity = Identity("follows", "Secret", lambda _stored: secret.name)
        record = [followers_of(secret)]
        super().__init__(record, generated_keys=(), pinned=record, identity=identity, may_rotate=False)

    def in_cluster(self, task: Task, _records: Readings, listing: Listing, /) -> list[Ref]:
        (ref,) = self.secrets
        names = listing(ref.namespace or "")
        # Rights that name each Secret may leave this one out.
        reading = read_each(task.api, [ref])[ref] if names is None or ref.name in names else None
        return [ref] if not is_forbidden(reading) and is_record(live_of(reading)) else []

    def to_save(self, live: Object, /) -> Object:
        entries = {key: to_base64(Entry(each.cluster).encode()) for key, each in entries_in(live).items()}
        return {**live, "data": {**live["data"], **entries}}

    def in_backup(self, saved: Collection[Ref], /) -> list[Ref]:
        return [ref for ref in self.secrets if ref in saved]

    def versions_to_restore(self, backup: Backup, ref: Ref, found: Readings, /) -> list[Object]:
        """An entry that the cluster has is newer, and no conflict."""
        present = dig(live_of(found[ref]), "data") or {}
        return [{**each, "data": {**each["data"], **present}} for each in backup.versions(ref.place)[-1:]]
