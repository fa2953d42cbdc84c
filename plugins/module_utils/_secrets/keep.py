"""Keeps a Secret whose generated values are written once, and deletes it when the user says so."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .._input import limits, names
from .._input.failure import Failure
from .._input.text import listed, to_base64
from .._objects.marks import COPIED_DIGESTS, COPIED_FROM, KEEPER
from .._objects.resources import (
    NOT_YET_KNOWN,
    SECRET,
    Object,
    Ref,
    annotate,
    dig,
    joined_places,
    secret_data,
    without_keys,
)
from .._objects.stored import Stored, json_annotation
from .._write.change import Removal, once_for_each_read, run_all, run_or_stop
from .._write.context import Context
from .._write.edit import ensure_namespace
from .._write.guards import Act
from .._write.read import read
from .._write.report import Outcome
from .values import (
    Fields,
    Generated,
    Given,
    SecretEdit,
    generated_at_annotation,
    generation_annotations,
    is_worth_saving,
    may_replace,
)
from .versions import Logins, mark_logins

OwnKeys = Callable[[Stored], Collection[str]]
SET_DELETE_WITH_OWNER = "set delete_with_owner to false to prevent that, or to true to accept it"
REMOVE_THE_REFERENCE = "to prevent that, stop its controller and remove its ownerReferences"


@dataclass(frozen=True)
class KeptSecret:
    """A Secret to keep, by default in the task's namespace.

    `fields` may be a function of what is stored. It is called once for each read of the Secret, and may raise Failure.
    `owned` is True to be controlled by the task's owner, False to have no owner, and None to leave that alone.
    `keeper` reserves the Secret for one module, so that no other drops the keys that it has declared.
    `annotations_when_data_changes` are written along with a change of the data. An empty one is removed.
    `copied_from` has the Secrets that it follows, so that the event source can watch them.
    """

    name: str
    fields: Fields | Callable[[Stored], Fields]
    type: str = "Opaque"
    immutable: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations_when_data_changes: Callable[[], Mapping[str, str]] = dict
    owned: bool | None = None
    may_change_type: bool = False
    keeper: str = ""
    copied_from: Sequence[Ref] = ()
    namespace: str = ""
    # The logins that the `fields` were last worked out from, and for a login's own Secrets its state.
    login_marks: Callable[[], tuple[Logins, str]] = lambda: ({}, "")
    copied_digests: Callable[[], Mapping[str, str]] = dict


@dataclass(frozen=True)
class Kept:
    """A Secret after `keep`. `data` lacks the placeholders of check mode."""

    ref: Ref
    live: Object = field(repr=False)
    data: dict[str, bytes] = field(repr=False)
    generated: frozenset[str]
    rotated: frozenset[str]
    changed: bool


def keep(context: Context, secret: KeptSecret) -> Kept:
    """Converge one Secret, or end the task."""
    ref = SECRET.named(names.NAME.check(secret.name, "the Secret's name"), secret.namespace or context.namespace)
    ensure_namespace(context)
    change = _Keep(context, secret, read(context, ref))
    return change.kept(run_or_stop(context, change))


def keep_each(context: Context, secrets: Sequence[tuple[KeptSecret, Object | None]]) -> dict[str, Kept]:
    """Converge Secrets that were just read, going on past errors. Return those that succeeded, by name."""
    ensure_namespace(context)
    changes = [_Keep(context, secret, live) for secret, live in secrets]
    outcomes = run_all(changes)
    context.report.record(outcomes)
    return {each.ref.name: each.kept(outcome) for each, outcome in zip(changes, outcomes) if not outcome.error}


class _Keep(SecretEdit):
    """Gives one Secret the values of its fields."""

    def __init__(self, context: Context, secret: KeptSecret, live: Object | None) -> None:
        ref = SECRET.named(secret.name, secret.namespace or context.namespace)
        super().__init__(context, ref, live, self.revise, secret.labels, owned=secret.owned, keeper=secret.keeper)
        self._secret = secret
        # What each random `Generated.make` has given. All attempts use it, so that a lost reply is recognised.
        self._made: dict[str, bytes] = {}
        fields = secret.fields
        self._fields = once_for_each_read(lambda found: fields(Stored(found)) if callable(fields) else fields)
        self._has_unknown_value = False

    def revise(self, draft: Object, live: Object | None) -> list[str]:
        stored = Stored(live)
        fields = self._fields(stored.live)
        data = self._data(stored, fields)
        _check_storable(data, stored)
        self._has_unknown_value = self.context.check_mode and NOT_YET_KNOWN.encode() in data.values()
        annotate(draft, self._annotations(stored, fields, data))
        mark_logins(draft, *self._secret.login_marks())
        draft.update(type=self._secret.type, data={key: to_base64(value) for key, value in data.items()})
        if self._secret.immutable:
            draft["immutable"] = True
        return [key for key, wanted in fields.items() if isinstance(wanted, Given)]

    def write(self, send: Callable[[bool], Object], predict: Callable[[], Object]) -> Object:
        """Write, or only predict where the Secret's type asks for JSON and so would refuse check mode's placeholder."""
        return predict() if self._has_unknown_value and self._secret.type != "Opaque" else super().write(send, predict)

    def replaced_keys(self, live: Object, draft: Object) -> tuple[Collection[str], Collection[str]]:
        stored = Stored(live)
        replaced, _ = super().replaced_keys(live, draft)
        allowed = {key for key, wanted in self._fields(stored.live).items() if may_replace(stored, key, wanted)}
        # A new type means a new Secret, which only the keys that the task supplies can be trusted to reach.
        if live["type"] != draft["type"]:
            allowed |= (set(replaced) - stored.write_once_keys) | set(Stored(draft).given_keys)
        return replaced, allowed

    def keys_to_save(self, stored: Stored) -> Collection[str]:
        return [key for key in stored.data if is_worth_saving(stored, key, self._fields(stored.live).get(key))]

    def must_recreate(self, live: Object, draft: Object) -> bool:
        if live["type"] == draft["type"]:
            return False
        if not self._secret.may_change_type:
            advice = "use another name, or save what it holds and delete it"
            raise Failure(f"its type is {live['type']}, and a Secret's type cannot change; {advice}")
        return True

    def is_own_work(self, live: Object | None) -> bool:
        data = secret_data(live)
        return not self._made or any(data.get(key) == value for key, value in self._made.items())

    def kept(self, outcome: Outcome) -> Kept:
        """Return what came of the change, without the placeholders of check mode."""
        live = outcome.after or {}
        data = secret_data(live)
        generated = frozenset(key for key, value in self._made.items() if data.get(key) == value)
        rotated = _rotated_keys(generated, Stored(outcome.before), Stored(live))
        if self.context.check_mode:
            data = {key: value for key, value in data.items() if not self.context.is_placeholder(value)}
        return Kept(self.ref, live, data, generated, rotated, outcome.changed)

    def _data(self, stored: Stored, fields: Fields) -> dict[str, bytes]:
        """Return the fields' values, and what else is stored, except the keys that the task no longer gives."""
        values = {key: self._value(stored, key, wanted) for key, wanted in fields.items()}
        others = without_keys(stored.data, stored.given_keys)
        return {key: value for key, value in {**others, **values}.items() if value is not None}

    def _value(self, stored: Stored, key: str, wanted: Generated | Given | None) -> bytes | None:
        names.DATA_KEY.check(key, "the data key")
        if not isinstance(wanted, Generated):
            return wanted.value if wanted else None
        if not may_replace(stored, key, wanted):
            return stored.data[key]
        if not wanted.is_random:
            return wanted.make()
        self._made[key] = self._made.get(key) or self.context.mark_as_placeholder(wanted.make())
        return self._made[key]

    def _annotations(self, stored: Stored, fields: Fields, data: Mapping[str, bytes]) -> dict[str, str | None]:
        """Return the annotations that say how each value came about. None removes one."""
        digests = self._secret.copied_digests()
        annotations = {**generation_annotations(stored, fields), KEEPER: self._secret.keeper}
        annotations[COPIED_FROM] = joined_places(self._secret.copied_from)
        annotations[COPIED_DIGESTS] = json_annotation(digests) if digests else ""
        if data != stored.data:
            annotations.update(generated_at_annotation(stored, fields, data))
            annotations.update(self._secret.annotations_when_data_changes())
        return {key: value or None for key, value in annotations.items()}


def _rotated_keys(generated: Iterable[str], before: Stored, after: Stored) -> frozenset[str]:
    return frozenset(
        key for key in generated if before.data.get(key) and after.generations[key] > before.generations.get(key, 0)
    )


def _check_storable(data: dict[str, bytes], stored: Stored) -> None:
    if dig(stored.live, "immutable") and data != stored.data:
        keys = sorted(key for key in {**data, **stored.data} if data.get(key) != stored.data.get(key))
        raise Failure(f"it is immutable, so {', '.join(keys)} cannot be set; save what it holds, and delete it")
    limits.check_secret_size(sum(map(len, data.values())))


def discard(context: Context, name: str, keeper: str, own_keys: OwnKeys) -> Outcome:
    """Delete a Secret that holds nothing but `own_keys`, or end the task."""
    ref = SECRET.named(names.NAME.check(name, "the Secret's name"), context.namespace)
    return run_or_stop(context, secret_removal(context, ref, read(context, ref), keeper, own_keys))


def discarding(context: Context) -> Act:
    return Act.TEAR_DOWN if context.is_teardown else Act.DISCARD


def secret_removal(context: Context, ref: Ref, live: Object | None, keeper: str, own_keys: OwnKeys) -> Removal:
    """Return the change that deletes a Secret of the module `keeper`, if it holds nothing but `own_keys`."""
    return Removal(context, ref, live, discarding(context), own_keys=own_keys, keeper=keeper)


def warn_if_collectable(context: Context, secrets: Mapping[Ref, Object | None], advice: str) -> None:
    """Warn, once for all, of the Secrets that Kubernetes would delete along with their owner."""
    owners = {ref: found[0] for ref, live in secrets.items() if (found := dig(live, "metadata", "ownerReferences"))}
    if owners:
        owner = next(iter(owners.values()))
        context.report.warn(f"{listed(owners, 1)} will be deleted along with {owner['kind']} {owner['name']}; {advice}")
