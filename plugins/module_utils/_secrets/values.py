"""The kinds of value in a kept Secret, when one may be replaced, and how it is saved in `NAME-replaced` first."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import count
from typing import Union

from .._input import names, times
from .._input.failure import Failure
from .._input.text import listed, to_base64
from .._objects.marks import GENERATED_AT, MANAGED_BY, MANAGER, REPLACEMENTS, ROTATIONS
from .._objects.resources import SECRET, Object, Ref, secret_data, with_annotations, with_metadata
from .._objects.stored import Stored, json_annotation, with_adopted
from .._write.change import Update, refuse_if_being_deleted
from .._write.context import Context
from .._write.edit import Edit
from .._write.read import read

# A shorter one, such as `postgres`, may be in any text by chance.
SHORTEST_TELLING_VALUE = 16


@dataclass(frozen=True)
class Generated:
    """A write-once value.

    It is made only if there is none, if `rotation` is above the recorded one, or if it is due.
    """

    make: Callable[[], bytes]
    rotation: int = 0
    is_set: Callable[[bytes], bool] = bool
    # The stored value counts as set under `rotation`, whatever number is recorded.
    adopts: bool = False
    # False for a value that follows from the task or from what is stored, and so is worked out for each attempt.
    is_random: bool = True
    # A value that was made before then is due.
    rotate_before: datetime | None = None
    # The key whose value it takes over, and with it the age.
    taken_from: str = ""
    # False where nothing needs the value that we generated once it is replaced, so that it need not be saved.
    saves_old: bool = True
    # If it replaces a lost value: one more than that value's generation, so that copies and backups count it as newer.
    lowest_generation: int = 0


@dataclass(frozen=True)
class Given:
    """A value that each run writes back if it differs: a literal, a copy, a derived value or a certificate.

    It replaces a write-once value only with `overrides` or a higher `rotation`.
    """

    value: bytes = field(repr=False)
    overrides: bool = False
    rotation: int = 0
    # False where someone else's value in its place is no credential, and so need not be saved.
    saves_old: bool = True
    # Whether the present time is recorded as its age, if it differs from the stored value.
    is_new: bool = False
    # Whether it is the stored value in another encoding.
    keeps_age: bool = False


# None removes the key.
Fields = Mapping[str, Union[Generated, Given, None]]


def may_replace(stored: Stored, key: str, wanted: Generated | Given | None) -> bool:
    """Say whether `wanted` may take the place of what is stored, even if that is write-once."""
    if wanted is None:
        return False
    is_unprotected = wanted.overrides if isinstance(wanted, Given) else not _is_set(stored, key, wanted)
    return is_unprotected or is_rotated(stored, key, wanted)


def is_worth_saving(stored: Stored, key: str, wanted: Generated | Given | None) -> bool:
    """Say whether the stored value may be the only copy of a credential that something still needs."""
    if isinstance(wanted, Generated):
        is_there = bool(stored.data[key]) and _is_set(stored, key, wanted)
        return is_there and (wanted.saves_old or not stored.was_generated(key))
    if wanted and not wanted.overrides and stored.was_generated(key):
        return True
    return key in stored.foreign_keys and (wanted is None or wanted.saves_old)


def is_rotated(stored: Stored, key: str, wanted: Generated | Given) -> bool:
    return _is_raised(stored, key, wanted) or _is_due(stored, key, wanted)


def generation_annotations(stored: Stored, fields: Fields) -> dict[str, str]:
    """Return the annotations with each key's highest rotation and its other replacements, if any field has some."""
    raised = {
        key: max(wanted.rotation, stored.rotations.get(key, 0))
        for key, wanted in fields.items()
        if wanted and (isinstance(wanted, Generated) or wanted.rotation)
    }
    replaced = {
        key: stored.replacements.get(key, 0) + 1
        for key, wanted in fields.items()
        if wanted and _is_due(stored, key, wanted) and not _is_raised(stored, key, wanted)
    }
    for key, wanted in fields.items():
        count = wanted.lowest_generation - raised[key] if isinstance(wanted, Generated) else 0
        if count > replaced.get(key, stored.replacements.get(key, 0)):
            replaced[key] = count
    return {
        **({ROTATIONS: json_annotation({**stored.rotations, **raised})} if raised else {}),
        **({REPLACEMENTS: json_annotation({**stored.replacements, **replaced})} if replaced else {}),
    }


def generated_at_annotation(stored: Stored, fields: Fields, data: Mapping[str, bytes]) -> dict[str, str]:
    """Return the annotation with the time at which each value came about, if `data` changes that."""
    moments, now = dict(stored.generated_at), times.now()
    for key, wanted in fields.items():
        if wanted is None or data[key] == stored.data.get(key):
            continue
        source = wanted.taken_from if isinstance(wanted, Generated) else ""
        if source and data[key] == stored.data.get(source):
            moment = stored.made_at(source)
        elif isinstance(wanted, Given) and wanted.keeps_age:
            moment = stored.made_at(key)
        else:
            moment = now if isinstance(wanted, Generated) or wanted.is_new else None
        moments[key] = times.to_text(moment) if moment else ""
    known = {key: moment for key, moment in moments.items() if moment}
    return {GENERATED_AT: json_annotation(known)} if known != stored.generated_at else {}


def _is_raised(stored: Stored, key: str, wanted: Generated | Given) -> bool:
    return wanted.rotation > stored.rotations.get(key, 0) and not (isinstance(wanted, Generated) and wanted.adopts)


def _is_due(stored: Stored, key: str, wanted: Generated | Given) -> bool:
    return isinstance(wanted, Generated) and stored.is_older(key, wanted.rotate_before) and _is_set(stored, key, wanted)


def _is_set(stored: Stored, key: str, wanted: Generated | Given) -> bool:
    is_set = wanted.is_set if isinstance(wanted, Generated) else bool
    return key in stored.data and is_set(stored.data[key])


def replaced_name(name: str) -> str:
    return f"{names.shorten(name, 244)}-replaced"


def save_replaced(context: Context, source: Ref, stored: Stored, keys: Collection[str]) -> None:
    """Save these values of the Secret `source`, or raise Failure. Warn of those that we did not generate."""
    if not keys:
        return
    ref = SECRET.named(replaced_name(source.name), source.namespace)
    outcome = Update(
        context, ref, read(context, ref), partial(_with_saved, ref, {key: stored.data[key] for key in keys})
    ).run()
    context.report.record([outcome])
    if outcome.error:
        advice = "correct that Secret's error, and run again"
        raise Failure(
            f"it was left as it is, because its present {listed(sorted(keys))} could not be saved in {ref.name}; "
            + advice
        )
    if theirs := sorted(key for key in keys if not stored.was_generated(key)):
        context.report.warn(f"{source}: this collection did not make its old {listed(theirs)}, so {ref} keeps a copy")


def _with_saved(ref: Ref, values: Mapping[str, bytes], live: Object | None) -> Object | None:
    """Return the Secret with each value that it lacks: under its key, or if that is taken KEY.2, KEY.3 and so on."""
    refuse_if_being_deleted(live)
    saved, added = secret_data(live), dict[str, str]()
    for key, value in values.items():
        if value not in saved.values():
            places = (key if number == 1 else f"{key}.{number}" for number in count(1))
            added[next(each for each in places if each not in saved and each not in added)] = to_base64(value)
    if not added:
        return None
    secret = live or with_metadata({**ref.blank(), "type": "Opaque"}, {MANAGED_BY: MANAGER}, {})
    # This makes them write-once for every module.
    rotations = json_annotation({**Stored(live).rotations, **dict.fromkeys(added, 0)})
    return {**with_annotations(secret, {ROTATIONS: rotations}), "data": {**(secret.get("data") or {}), **added}}


class SecretEdit(Edit):
    """Writes a kept Secret. A value that we did not make is saved if it is replaced, and marked if it stays."""

    # The keys whose values it may replace, even if they are write-once.
    own_keys: Collection[str] = ()

    def replaced_keys(self, live: Object, draft: Object) -> tuple[Collection[str], Collection[str]]:
        data = secret_data(draft)
        return [key for key, value in secret_data(live).items() if data.get(key) != value], self.own_keys

    def keys_to_save(self, stored: Stored) -> Collection[str]:
        """Return the keys whose values are saved if they are replaced."""
        return stored.foreign_keys

    def with_marks(self, draft: Object, live: Object | None) -> Object:
        stored, written = Stored(live), Stored(draft)
        # Nor did we make a value that the task used to supply, and that now counts as generated.
        theirs = stored.foreign_keys | written.write_once_keys.intersection(stored.given_keys)
        staying = {key for key in theirs if written.data.get(key) == stored.data[key]}
        return with_adopted(draft, staying & written.marked_keys)

    def before_write(self, live: Object, draft: Object) -> None:
        stored, data = Stored(live), secret_data(draft)
        keys = [key for key in self.keys_to_save(stored) if data.get(key) != stored.data[key]]
        save_replaced(self.context, self.ref, stored, keys)
