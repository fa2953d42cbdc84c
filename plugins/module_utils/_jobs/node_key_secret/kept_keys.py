"""How backup, restore and teardown treat node keys: scaled-down ones count, and the node ID chooses the version."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count

from ..._client.view import View
from ..._failure import Failure
from ..._input import names
from ..._objects.resources import Object, Ref
from ..._objects.stored import Stored
from ..._task.context import Task
from ..._task.operation import Params
from ..._write.read import read_each
from ..backup_policy import Backup, BackupPolicy, Identity, Listing, Readings, is_forbidden, live_of
from .identities import NodeSet, extend_record, stored_id

_NODE_ID = Identity("node_id", "node ID", stored_id)


class KeptKeys(BackupPolicy):
    def __init__(self, item: Params) -> None:
        self._item = item
        self._nodes = nodes = NodeSet.of(item)
        (label,) = nodes.shared_labels.items()
        keys, pinned = self._keys(nodes.ordinals), self._keys(nodes.pinned)
        super().__init__(
            keys, pinned=pinned, check=_check, identity=_NODE_ID, may_rotate=False, records=[nodes.record], label=label
        )

    def in_cluster(self, task: Task, records: Readings, listing: Listing, /) -> list[Ref]:
        nodes = self._nodes
        record, listed = records[nodes.record], listing(nodes.namespace)
        known = {*nodes.ordinals, *nodes.pinned, *(() if isinstance(record, Failure) else nodes.recorded(record))}
        present = set(self._adjoining(task.api, known) if listed is None else self._ordinals_of(listed))
        if not isinstance(record, Failure):
            advice = "backup saves it all the same, and restore records it again"
            for ref in self._keys(present - known):
                task.report.warn(f"the scaled-down {ref} is not in {nodes.record}; {advice}")
        return self._keys(known | present)

    def in_backup(self, saved: Collection[Ref], /) -> list[Ref]:
        here = (ref.name for ref in saved if ref.namespace == self._nodes.namespace)
        return self._keys({*self._nodes.ordinals, *self._ordinals_of(here)})

    def versions_to_restore(self, backup: Backup, ref: Ref, found: Readings, /) -> list[Object]:
        """Return the key of the pinned ID, else for a lost key that of the recorded one, else the newest."""
        (ordinal,) = self._ordinals_of([ref.name])
        live = live_of(found[ref])
        live_id = stored_id(Stored(live))
        recorded = None if live_id else self._nodes.recorded(live_of(found[self._nodes.record])).get(ordinal)
        version = version_with_id(backup, ref.place, self._nodes.pinned.get(ordinal) or recorded)
        if not (version and live and live_id):
            return [version] if version else []
        if live_id != version[_NODE_ID.field]:
            raise Failure(
                f"it holds the key of {live_id} and the backup that of {version[_NODE_ID.field]}; both stay as they are"
            )
        # One key can be spelt in several ways, and that is no conflict.
        return [{**version, "data": live["data"]}]

    def after_restore(self, task: Task, restored: Mapping[Ref, Object], found: Readings, /) -> None:
        labels, annotations = self._item["labels"], self._item["annotations"]
        task = replace(task, labels=names.check_labels(labels), annotations=names.check_annotations(annotations))
        ids = {ref.name: version[_NODE_ID.field] for ref, version in restored.items()}
        extend_record(task, self._nodes.record, live_of(found[self._nodes.record]), ids, {})

    def _keys(self, ordinals: Iterable[int]) -> list[Ref]:
        return [self._nodes.secret(ordinal) for ordinal in sorted(ordinals)]

    def _ordinals_of(self, secret_names: Iterable[str]) -> Iterator[int]:
        return (ordinal for ordinal in map(self._nodes.ordinal_of, secret_names) if ordinal is not None)

    def _adjoining(self, api: View, known: Collection[int]) -> Iterator[int]:
        """Yield the ordinals above and below the replicas that have a key, each way as far as the first gap."""
        replicas = self._nodes.ordinals
        for ordinals in count(replicas.stop), range(replicas.start - 1, -1, -1):
            for ordinal in (each for each in ordinals if each not in known):
                (live,) = read_each(api, self._keys([ordinal])).values()
                if live is None or is_forbidden(live):
                    break
                yield ordinal
                if isinstance(live, Failure):
                    break


def _check(stored: Stored) -> None:
    if not stored_id(stored):
        raise Failure("it holds no node key")


def version_with_id(backup: Backup, name: str, node_id: str | None) -> Object | None:
    """Return the key of `node_id`, which is the same key whoever saved it, or without one the newest."""
    if not node_id:
        return next((each for each in reversed(backup.versions(name)) if _NODE_ID.field in each), None)
    for version in reversed(backup.versions_of_any_cluster(name)):
        if version.get(_NODE_ID.field) == node_id:
            return version
    raise Failure(f"its node ID is {node_id}, and the backup has no key for that")
