"""Decides which identity each replica has, from its Secret, the record, the pinned IDs and the imported keys."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ..._failure import Failure, about
from ..._input import limits, names
from ..._input.limits import whole_number
from ..._objects.marks import REPLACES
from ..._objects.metadata import annotations_of, dig
from ..._objects.resources import CONFIG_MAP, SECRET, Object, Ref
from ..._objects.stored import Stored
from ..._task.context import Task
from ..._write.change import run_or_stop
from ..._write.edit import Edit, set_entries
from . import node_key


@dataclass(frozen=True)
class NodeSet:
    """The names that belong to one set of replicas."""

    name: str
    namespace: str
    ordinals: range
    pinned: dict[int, str]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> NodeSet:
        replicas = whole_number(options["replicas"], "replicas", 0, limits.MAX_REPLICAS)
        start = whole_number(options["start"], "start", 0, 2**31)
        pinned = {ordinal: _node_id(text, ordinal) for ordinal, text in by_ordinal(options, "node_ids").items()}
        name = names.SHORT_NAME.check(options["name"], "the name")
        return cls(name, options["namespace"], range(start, start + replicas), pinned)

    @property
    def record(self) -> Ref:
        return CONFIG_MAP.named(f"{self.name}-node-ids", self.namespace)

    @property
    def shared_labels(self) -> dict[str, str]:
        return {"app.kubernetes.io/name": self.name}

    def labels(self, ordinal: int) -> dict[str, str]:
        return names.fitting_labels({**self.shared_labels, "app.kubernetes.io/instance": f"{self.name}-{ordinal}"})

    def secret_name(self, ordinal: int) -> str:
        return f"{self.name}-node-key-{ordinal}"

    def secret(self, ordinal: int) -> Ref:
        return SECRET.named(self.secret_name(ordinal), self.namespace)

    def ordinal_of(self, secret_name: str) -> int | None:
        prefix, _, suffix = secret_name.rpartition("-")
        is_ours = prefix == f"{self.name}-node-key" and re.fullmatch(r"0|[1-9][0-9]{0,15}", suffix)
        return int(suffix) if is_ours else None

    def recorded(self, record: Object | None) -> dict[int, str]:
        entries = ((self.ordinal_of(name), node_id) for name, node_id in (dig(record, "data") or {}).items())
        return {ordinal: node_id for ordinal, node_id in entries if ordinal is not None}


@dataclass(frozen=True)
class Replica:
    ordinal: int
    pinned: str | None
    recorded: str | None
    imported: node_key.NodeKey | None = field(repr=False)
    may_give_up: bool

    def judge(self, stored: Stored) -> str | None:
        """Return the ID that the replica has or is to get, or None if a key is to be generated."""
        live = stored_id(stored)
        imported = self.imported.node_id if self.imported else None
        if live is None and dig(stored.live, "immutable"):
            raise Failure(f"it is immutable and has no {node_key.DATA_KEY}; save what it holds, and delete it")
        if live and imported and live != imported:
            raise Failure(f"it holds the key of {live}, not the imported key of {imported}; keys are never replaced")
        if live:
            self._check_expected(live, "it holds", stored)
        elif imported:
            self._check_expected(imported, "import_keys has", stored)
        else:
            self._check_not_lost()
        return live or imported

    def _check_expected(self, actual: str, holder: str, stored: Stored) -> None:
        found = f"{holder} the key of {actual}"
        if self.pinned not in (None, actual):
            raise Failure(f"{found}, but node_ids pins {self.pinned}; find out which is right")
        if self.recorded not in (None, actual, annotations_of(stored.live).get(REPLACES)):
            raise Failure(f"{found}, but the record says {self.recorded}; find out which is right")

    def _check_not_lost(self) -> None:
        advice = "put it back with the restore playbook or import_keys"
        if self.pinned:
            raise Failure(f"the key of the pinned node ID {self.pinned} is lost; {advice}")
        if self.recorded and not self.may_give_up:
            raise Failure(f"the key of node ID {self.recorded} is lost; {advice}, or give it up with on_lost: generate")


def stored_id(stored: Stored) -> str | None:
    content = stored.data.get(node_key.DATA_KEY)
    with about(f"its {node_key.DATA_KEY} is corrupt, and was left as it is"):
        return id_of(content) if content else None


@lru_cache(maxsize=2 * limits.MAX_REPLICAS)
def id_of(content: bytes) -> str:
    return node_key.parse(content).node_id


def shared_identities(ids: Mapping[int, str | None]) -> Iterator[tuple[str, list[int]]]:
    """Return each ID that several replicas have, with their ordinals."""
    holders = defaultdict(list)
    for ordinal, node_id in sorted(ids.items()):
        holders[node_id].append(ordinal)
    return ((node_id, ordinals) for node_id, ordinals in holders.items() if node_id and len(ordinals) > 1)


def by_ordinal(options: Mapping[str, Any], option: str) -> dict[int, Any]:
    given = options.get(option) or {}
    if not isinstance(given, dict):
        raise Failure(f"{option} must be a mapping from ordinals")
    entries = {whole_number(key, f"each key of {option} is an ordinal, and"): value for key, value in given.items()}
    if len(entries) < len(given):
        raise Failure(f"{option} has one ordinal twice; keep one")
    return entries


def _node_id(text: object, ordinal: int) -> str:
    if not (isinstance(text, str) and re.fullmatch(r"[0-9a-fA-F]{40}", text.strip())):
        raise Failure(f"node_ids[{ordinal}] must be text of 40 hexadecimal digits")
    return text.strip().lower()


def extend_record(
    task: Task, ref: Ref, live: Object | None, entries: Mapping[str, str], superseded: Mapping[str, str | None]
) -> None:
    """Add `entries` to the record of IDs. One is replaced only if it still has the value in `superseded`."""

    def revise(draft: Object, record: Object | None) -> None:
        recorded = dig(record, "data") or {}
        for key, value in entries.items():
            if recorded.get(key, value) not in (value, superseded.get(key)):
                raise Failure(f"it records {recorded[key]} for {key}, not {value}; find out which is right")
        set_entries(draft, entries)

    if live or entries:
        run_or_stop(task, Edit(task, ref, live, revise, owned=False))
