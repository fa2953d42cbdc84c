"""The kinds of value that a kept Secret holds, and the rules for when one may be replaced."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Union

from .._input import times
from .._objects.stored import GENERATED_AT, ROTATIONS, Stored, json_annotation


@dataclass(frozen=True)
class Generated:
    """A value that is made only if there is none, or if `rotation` is higher than the one recorded."""

    make: Callable[[], bytes]
    rotation: int = 0
    is_set: Callable[[bytes], bool] = bool
    # The stored value counts as set under `rotation`, whatever number is recorded.
    adopts: bool = False
    # False for a value that follows from the task or from what is stored, and so is worked out for each attempt.
    is_random: bool = True


@dataclass(frozen=True)
class Given:
    """A value that the task supplies. It replaces a generated one only with `overrides` or a higher `rotation`."""

    value: bytes = field(repr=False)
    overrides: bool = False
    rotation: int = 0
    # False where someone else's value in its place is no credential, and so need not be saved.
    saves_old: bool = True


# None removes the key.
Fields = Mapping[str, Union[Generated, Given, None]]


def may_replace(stored: Stored, key: str, wanted: Generated | Given | None) -> bool:
    """Say whether `wanted` may take the place of what is stored, even if that is write-once."""
    if wanted is None:
        return False
    is_unprotected = wanted.overrides if isinstance(wanted, Given) else not _is_set(stored, key, wanted)
    return is_unprotected or _is_rotated(stored, key, wanted)


def is_worth_saving(stored: Stored, key: str, wanted: Generated | Given | None) -> bool:
    """Say whether the stored value may be the only copy of a credential that we did not make."""
    if isinstance(wanted, Generated):
        # That includes one which the task used to supply.
        return bool(stored.data[key]) and _is_set(stored, key, wanted) and not stored.was_generated(key)
    return key in stored.foreign_keys and (wanted is None or wanted.saves_old)


def rotations_annotation(stored: Stored, fields: Fields) -> dict[str, str]:
    """Return the annotation with each key's highest rotation, if any field has one."""
    raised = {
        key: max(wanted.rotation, stored.rotations.get(key, 0))
        for key, wanted in fields.items()
        if wanted and (isinstance(wanted, Generated) or wanted.rotation)
    }
    return {ROTATIONS: json_annotation({**stored.rotations, **raised})} if raised else {}


def generated_at_annotation(stored: Stored, fields: Fields, data: Mapping[str, bytes]) -> dict[str, str]:
    """Return the annotation with the time at which each value was generated, if `data` has a new one."""
    new = [key for key, wanted in fields.items() if isinstance(wanted, Generated) and data[key] != stored.data.get(key)]
    moments = dict.fromkeys(new, times.to_text(times.now()))
    return {GENERATED_AT: json_annotation({**stored.generated_at, **moments})} if moments else {}


def _is_rotated(stored: Stored, key: str, wanted: Generated | Given) -> bool:
    return wanted.rotation > stored.rotations.get(key, 0) and not (isinstance(wanted, Generated) and wanted.adopts)


def _is_set(stored: Stored, key: str, wanted: Generated | Given) -> bool:
    is_set = wanted.is_set if isinstance(wanted, Generated) else bool
    return key in stored.data and is_set(stored.data[key])
