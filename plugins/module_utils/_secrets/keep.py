"""Secrets whose generated values are written once and then kept."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Union

from .._failure import Failure
from .._input import limits, names
from .._input.text import to_base64
from .._objects.metadata import annotations_of, dig, secret_data
from .._objects.resources import SECRET, Object, Ref
from .._objects.stored import ADOPTED, KEEPER, ROTATIONS, Stored, json_annotation
from .._task.context import Task
from .._task.report import Outcome
from .._write.change import run_all, run_or_stop
from .._write.edit import Edit
from .._write.guards import Act, Threat
from .._write.namespace import ensure_namespace
from .._write.read import read
from .replaced import save_replaced


@dataclass(frozen=True)
class Generated:
    """A value that is made only if there is none, or if `rotation` is higher than the one recorded."""

    make: Callable[[], bytes]
    rotation: int = 0
    is_set: Callable[[bytes], bool] = bool
    # The stored value counts as set under `rotation`, whatever number is recorded.
    adopts: bool = False


@dataclass(frozen=True)
class Given:
    """A value that the task supplies. It replaces a generated one only with `overrides` or a higher `rotation`."""

    value: bytes = field(repr=False)
    overrides: bool = False
    rotation: int = 0


# None removes the key.
Fields = Mapping[str, Union[Generated, Given, None]]


@dataclass(frozen=True)
class KeptSecret:
    """A Secret in the task's namespace.

    `fields` may be a function of what is stored. It is called again after each lost race, and may raise Failure.
    `owned` is True to be controlled by the task's owner, False to have no owner, and None to leave that alone.
    `keeper` reserves the Secret for one module, so that no other drops the keys that it has declared.
    """

    name: str
    fields: Fields | Callable[[Stored], Fields]
    type: str = "Opaque"
    immutable: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations_when_generated: Mapping[str, str] = field(default_factory=dict)
    owned: bool | None = None
    may_change_type: bool = False
    keeper: str = ""


@dataclass(frozen=True)
class Kept:
    """A Secret after `keep`. `data` lacks the values that check mode would generate."""

    ref: Ref
    live: Object = field(repr=False)
    data: dict[str, bytes] = field(repr=False)
    generated: frozenset[str]
    rotated: frozenset[str]
    changed: bool


def keep(task: Task, secret: KeptSecret) -> Kept:
    """Converge one Secret, or end the task."""
    ref = SECRET.named(names.NAME.check(secret.name, "the Secret's name"), task.namespace)
    ensure_namespace(task)
    change = _Keep(task, secret, read(task, ref))
    return change.kept(run_or_stop(task, change))


def keep_each(task: Task, secrets: Sequence[tuple[KeptSecret, Object | None]]) -> dict[str, Kept]:
    """Converge Secrets that were just read, going on past errors. Return those that succeeded, by name."""
    ensure_namespace(task)
    changes = [_Keep(task, secret, live) for secret, live in secrets]
    outcomes = run_all(changes)
    task.report.record(outcomes)
    return {each.ref.name: each.kept(outcome) for each, outcome in zip(changes, outcomes) if not outcome.error}


def warn_if_collectable(task: Task, secrets: Iterable[Kept]) -> None:
    owned = [(kept.ref, owners[0]) for kept in secrets if (owners := dig(kept.live, "metadata", "ownerReferences"))]
    if owned:
        (ref, owner), more = owned[0], f" and {len(owned) - 1} more" if len(owned) > 1 else ""
        task.report.warn(
            f"{ref}{more} will be deleted along with {owner['kind']} {owner['name']}; "
            "set delete_with_owner to false to prevent that, or to true to accept it"
        )


def checksum(live: Object, values: Mapping[str, bytes]) -> str | None:
    """Return a hash keyed with the Secret's uid, which no result shows, so a log is no help in guessing a value."""
    uid = dig(live, "metadata", "uid")
    message = json_annotation({key: to_base64(value) for key, value in values.items()})
    return hmac.new(uid.encode(), message.encode(), hashlib.sha256).hexdigest() if uid else None


class _Keep(Edit):
    def __init__(self, task: Task, secret: KeptSecret, live: Object | None) -> None:
        super().__init__(task, SECRET.named(secret.name, task.namespace), live, secret.labels, owned=secret.owned)
        self._secret = secret
        # Made once for all attempts, so that a write whose reply was lost can be recognised.
        self._made: dict[str, bytes] = {}

    def revise(self, draft: Object, live: Object | None) -> list[str]:
        stored, secret = Stored(live), self._secret
        fields = self._fields(stored)
        values = {key: self._value(stored, key, wanted) for key, wanted in fields.items()}
        others = {key: value for key, value in stored.data.items() if key not in stored.given_keys}
        data = {key: value for key, value in {**others, **values}.items() if value is not None}
        self._check_storable(data, stored)

        annotations = {key: value for key, value in annotations_of(draft).items() if key not in (KEEPER, ADOPTED)}
        annotations.update(_rotations(stored, fields), **_adopted(stored, fields, data))
        if secret.keeper:
            annotations[KEEPER] = secret.keeper
        if data != stored.data:
            annotations.update(secret.annotations_when_generated)
        draft["metadata"]["annotations"] = annotations
        draft.update(type=secret.type, data={key: to_base64(value) for key, value in data.items()})
        if secret.immutable:
            draft["immutable"] = True
        return [key for key, wanted in fields.items() if isinstance(wanted, Given)]

    def threat(self, live: Object, draft: Object) -> Threat:
        stored, data = Stored(live), secret_data(draft)
        replaced = {key for key, value in stored.data.items() if data.get(key) != value}
        allowed = {key for key, wanted in self._fields(stored).items() if _may_replace(stored, key, wanted)}
        # A new type means a new Secret, which only the keys that the task supplies can be trusted to reach.
        if live["type"] != draft["type"]:
            allowed |= (replaced - stored.write_once_keys) | set(Stored(draft).given_keys)
        return Threat(
            Act.OVERWRITE,
            self.task,
            self.ref,
            live,
            replaced_keys=replaced,
            own_keys=allowed,
            keeper=self._secret.keeper,
        )

    def prepare(self, live: Object, draft: Object) -> None:
        """Save the values that a rotation is about to replace, unless they are ours to throw away."""
        stored, data = Stored(live), secret_data(draft)
        foreign = {
            key: stored.data[key]
            for key, wanted in self._fields(stored).items()
            if _loses_foreign_value(stored, key, wanted) and data.get(key) != stored.data[key]
        }
        if foreign:
            save_replaced(self.task, self.ref, foreign)

    def _fields(self, stored: Stored) -> Fields:
        return self._secret.fields(stored) if callable(self._secret.fields) else self._secret.fields

    def _value(self, stored: Stored, key: str, wanted: Generated | Given | None) -> bytes | None:
        names.DATA_KEY.check(key, "the data key")
        if not isinstance(wanted, Generated):
            return wanted.value if wanted else None
        if not _may_replace(stored, key, wanted):
            return stored.data[key]
        self._made[key] = self._made.get(key) or wanted.make()
        return self._made[key]

    def must_recreate(self, live: Object, draft: Object) -> bool:
        if live["type"] == draft["type"]:
            return False
        if not self._secret.may_change_type:
            raise Failure(f"its type is {live['type']}, and a Secret's type cannot change")
        return True

    def is_own_work(self, live: Object | None) -> bool:
        data = secret_data(live)
        return not self._made or any(data.get(key) == value for key, value in self._made.items())

    def kept(self, outcome: Outcome) -> Kept:
        live = outcome.after or {}
        data = secret_data(live)
        generated = frozenset(key for key, value in self._made.items() if data.get(key) == value)
        before, after = Stored(outcome.before), Stored(live)
        rotated = frozenset(
            key for key in generated if before.data.get(key) and after.rotations[key] > before.rotations.get(key, 0)
        )
        if self.task.check_mode:
            data = {key: value for key, value in data.items() if key not in generated}
            live = live if outcome.action in ("updated", "unchanged") else {}
        return Kept(self.ref, live, data, generated, rotated, outcome.changed)

    @staticmethod
    def _check_storable(data: dict[str, bytes], stored: Stored) -> None:
        if dig(stored.live, "immutable") and data != stored.data:
            keys = sorted(key for key in {**data, **stored.data} if data.get(key) != stored.data.get(key))
            raise Failure(f"it is immutable, so {', '.join(keys)} cannot be set; save what it holds, and delete it")
        if sum(map(len, data.values())) > limits.MAX_SECRET_BYTES:
            raise Failure("its data would pass the API server's limit of 1 MiB")


def _is_rotated(stored: Stored, key: str, wanted: Generated | Given) -> bool:
    return wanted.rotation > stored.rotations.get(key, 0) and not (isinstance(wanted, Generated) and wanted.adopts)


def _is_set(stored: Stored, key: str, wanted: Generated | Given) -> bool:
    is_set = wanted.is_set if isinstance(wanted, Generated) else bool
    return key in stored.data and is_set(stored.data[key])


def _may_replace(stored: Stored, key: str, wanted: Generated | Given | None) -> bool:
    if wanted is None:
        return False
    is_unprotected = wanted.overrides if isinstance(wanted, Given) else not _is_set(stored, key, wanted)
    return is_unprotected or _is_rotated(stored, key, wanted)


def _loses_foreign_value(stored: Stored, key: str, wanted: Generated | Given | None) -> bool:
    if wanted is None or not (_is_set(stored, key, wanted) and _is_rotated(stored, key, wanted)):
        return False
    follows_the_task = isinstance(wanted, Given) and key in stored.given_keys
    return not (follows_the_task or stored.was_generated(key))


def _rotations(stored: Stored, fields: Fields) -> dict[str, str]:
    raised = {
        key: max(wanted.rotation, stored.rotations.get(key, 0))
        for key, wanted in fields.items()
        if wanted and (isinstance(wanted, Generated) or wanted.rotation)
    }
    return {ROTATIONS: json_annotation({**stored.rotations, **raised})} if raised else {}


def _adopted(stored: Stored, fields: Fields, data: Mapping[str, bytes]) -> dict[str, str]:
    """Mark the values that become write-once without our having generated them, until they are replaced."""
    newly = {key for key, wanted in fields.items() if isinstance(wanted, Generated)} - stored.write_once_keys
    keys = sorted(key for key in newly | stored.adopted_keys if key in data and data[key] == stored.data.get(key))
    return {ADOPTED: json_annotation({"data": keys})} if keys else {}
