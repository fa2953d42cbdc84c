"""CometBFT node keys and their IDs: which one each replica has, and which one a restore puts back."""

from __future__ import annotations

import hashlib
import json
import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from ..._client.view import View
from ..._input import limits, names
from ..._input.failure import Failure, about, note_if_missing
from ..._input.limits import whole_number
from ..._input.text import decode, from_base64, to_base64
from ..._objects.marks import REPLACES
from ..._objects.resources import CONFIG_MAP, SECRET, Object, Ref, annotations_of, dig
from ..._objects.stored import Stored
from ..._write.change import run_or_stop
from ..._write.context import Context, Params
from ..._write.edit import Edit, set_entries
from ..._write.read import read_each
from ..backup_policy import Backup, BackupPolicy, PublicName, Readings, SecretNames, is_forbidden, live_of

note_if_missing("cryptography")

DATA_KEY = "node_key.json"

_TYPE = "tendermint/PrivKeyEd25519"
_HALF = 32


class NodeKey(NamedTuple):
    seed: bytes
    public: bytes

    @property
    def node_id(self) -> str:
        return hashlib.sha256(self.public).hexdigest()[:40]

    def to_json(self) -> bytes:
        document = {"priv_key": {"type": _TYPE, "value": to_base64(self.seed + self.public)}}
        return json.dumps(document, separators=(",", ":")).encode()


def generate() -> NodeKey:
    return _from_seed(secrets.token_bytes(_HALF))


def parse(content: object) -> NodeKey:
    """Read the file's bytes or text, or the mapping in it."""
    try:
        document: Any = json.loads(decode(content)) if isinstance(content, (bytes, str)) else content
        key_type = document["priv_key"]["type"]
        value = document["priv_key"]["value"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise Failure("it is not JSON with priv_key.type and priv_key.value") from None
    if key_type != _TYPE:
        raise Failure(f"its priv_key.type is not {_TYPE}")
    with about("priv_key.value"):
        raw = from_base64(value)
    if len(raw) != 2 * _HALF:
        raise Failure(f"priv_key.value has {len(raw)} bytes, not {2 * _HALF}")
    key = _from_seed(raw[:_HALF])
    if key.public != raw[_HALF:]:
        raise Failure("its public half does not match its private half")
    return key


def _from_seed(seed: bytes) -> NodeKey:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return NodeKey(seed, Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw())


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
    imported: NodeKey | None = field(repr=False)
    may_give_up: bool

    def judge(self, stored: Stored) -> str | None:
        """Return the ID that the replica has or is to get, or None if a key is to be generated."""
        live = stored_id(stored)
        imported = self.imported.node_id if self.imported else None
        if live is None and dig(stored.live, "immutable"):
            raise Failure(f"it is immutable and has no {DATA_KEY}; save what it holds, and delete it")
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
    content = stored.data.get(DATA_KEY)
    with about(f"its {DATA_KEY} is corrupt, and was left as it is"):
        return id_of(content) if content else None


@lru_cache(maxsize=2 * limits.MAX_REPLICAS)
def id_of(content: bytes) -> str:
    return parse(content).node_id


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
    context: Context, ref: Ref, live: Object | None, entries: Mapping[str, str], superseded: Mapping[str, str | None]
) -> None:
    """Add `entries` to the record of IDs. One is replaced only if it still has the value in `superseded`."""

    def revise(draft: Object, record: Object | None) -> None:
        recorded = dig(record, "data") or {}
        for key, value in entries.items():
            if recorded.get(key, value) not in (value, superseded.get(key)):
                raise Failure(f"it records {recorded[key]} for {key}, not {value}; find out which is right")
        set_entries(draft, entries)

    if live or entries:
        run_or_stop(context, Edit(context, ref, live, revise, owned=False))


_NODE_ID = PublicName("node_id", "node ID", stored_id)


class NodeKeyBackupPolicy(BackupPolicy):
    """How backup and restore see node keys. Scaled-down ones count, and the node ID chooses the version."""

    def __init__(self, item: Params) -> None:
        self._item = item
        self._nodes = nodes = NodeSet.of(item)
        (label,) = nodes.shared_labels.items()
        keys = self._keys(nodes.ordinals)
        pinned = self._keys(nodes.pinned)
        super().__init__(
            keys,
            pinned=pinned,
            check=_check,
            public_name=_NODE_ID,
            may_rotate=False,
            records=[nodes.record],
            label=label,
        )

    def in_cluster(self, context: Context, records: Readings, listing: SecretNames, /) -> list[Ref]:
        nodes = self._nodes
        record = records[nodes.record]
        listed = listing(nodes.namespace)
        known = {*nodes.ordinals, *nodes.pinned, *(() if isinstance(record, Failure) else nodes.recorded(record))}
        present = set(self._adjoining(context.api, known) if listed is None else self._ordinals_of(listed))
        if not isinstance(record, Failure):
            advice = "backup saves it all the same, and restore records it again"
            for ref in self._keys(present - known):
                context.report.warn(f"the scaled-down {ref} is not in {nodes.record}; {advice}")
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

    def after_restore(self, context: Context, restored: Mapping[Ref, Object], found: Readings, /) -> None:
        labels = self._item["labels"]
        annotations = self._item["annotations"]
        context = replace(context, labels=names.check_labels(labels), annotations=names.check_annotations(annotations))
        ids = {ref.name: version[_NODE_ID.field] for ref, version in restored.items()}
        extend_record(context, self._nodes.record, live_of(found[self._nodes.record]), ids, {})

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
