"""What a CA's Secret holds, and the steps of a rotation as changes to that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from ..._input import pem, times
from ..._objects.marks import GENERATED_AT, REPLACEMENTS, STAGE, STAGE_REACHED
from ..._objects.metadata import annotations_of
from ..._objects.stored import Stored, json_annotation
from ..._rollout.stages import reached_in
from ..._secrets.authority import CURRENT, NEXT, PREVIOUS, SLOTS, Slot, trust_bundle
from .issuing import Pair
from .signer import Signer

if TYPE_CHECKING:
    from cryptography import x509

DATA_KEYS = tuple(key for slot in SLOTS for key in slot)

Value = TypeVar("Value")


@dataclass(frozen=True)
class State:
    data: Mapping[str, bytes] = field(repr=False)
    rotations: Mapping[str, int]
    generated_at: Mapping[str, str]
    replacements: Mapping[str, int] = field(default_factory=dict)
    # The last stage has taken the old CA out of the data, so only an annotation can say that it is under way.
    is_unfinished: bool = False
    reached: datetime | None = field(default=None, compare=False)

    @classmethod
    def of(cls, stored: Stored) -> State:
        data = {key: value for key, value in stored.data.items() if value and key in DATA_KEYS}
        rotations = {key: stored.rotations.get(key, 0) for key in data}
        is_unfinished = STAGE in annotations_of(stored.live)
        return cls(data, rotations, stored.generated_at, stored.replacements, is_unfinished, reached_in(stored.live))

    @property
    def annotations(self) -> dict[str, str | None]:
        return {
            STAGE: self.stage,
            STAGE_REACHED: times.to_text(self.reached) if self.reached else None,
            REPLACEMENTS: json_annotation(self.replacements) if self.replacements else None,
            GENERATED_AT: json_annotation(self.generated_at) if self.generated_at else None,
        }

    @property
    def stage(self) -> str | None:
        if self.has(NEXT):
            return "trust"
        if self.has(PREVIOUS):
            return "sign"
        return "retire" if self.is_unfinished else None

    @property
    def stage_for_followers(self) -> str:
        """Tells this stage from every other, in any rotation."""
        return f"{self.stage} {self.newest.fingerprint}"

    @property
    def rotation(self) -> int:
        """The number of the rotation that is under way, or else of the last."""
        return max(self.rotations.values(), default=0)

    @property
    def generation(self) -> int:
        return max(map(self._generation_of, self.rotations), default=0)

    @cached_property
    def signers(self) -> dict[Slot, Signer]:
        """The CA in each slot that has one. Raises Failure if one of them is damaged."""
        return {slot: Signer(self.data, slot) for slot in SLOTS if slot is CURRENT or self.has(slot)}

    @property
    def signer(self) -> Signer:
        return self.signers[CURRENT]

    @property
    def newest_slot(self) -> Slot:
        return NEXT if self.has(NEXT) else CURRENT

    @property
    def newest(self) -> Signer:
        return self.signers[self.newest_slot]

    @cached_property
    def bundle(self) -> str:
        return trust_bundle(self.data)

    @property
    def signing_generation(self) -> int:
        return self._generation_of(CURRENT.key)

    def trusts(self, authority: x509.Certificate) -> bool:
        return pem.as_pem([authority]) in self.bundle

    def has(self, slot: Slot) -> bool:
        return slot.certificate in self.data or slot.key in self.data

    def with_authority(self, slot: Slot, pair: Pair, rotation: int) -> State:
        count = self.generation - self.rotation + (slot is NEXT and rotation == self.rotation)
        return State(
            {**self.data, slot.certificate: pair.certificate, slot.key: pair.key},
            {**self.rotations, slot.certificate: rotation, slot.key: rotation},
            {**self.generated_at, slot.key: times.to_text(times.now())},
            {**self.replacements, **dict.fromkeys((slot.certificate, slot.key) if count else (), count)},
            is_unfinished=slot is NEXT,
        )

    def advanced(self) -> State:
        """Return the state at the start of the next stage, or at the end of the rotation."""
        if self.stage == "trust":
            return self._moved(CURRENT, PREVIOUS)._moved(NEXT, CURRENT)
        return self._moved(PREVIOUS, None) if self.stage == "sign" else replace(self, is_unfinished=False, reached=None)

    def _moved(self, source: Slot, target: Slot | None) -> State:
        def moved(mapping: Mapping[str, Value]) -> dict[str, Value]:
            arriving = {new: mapping[old] for old, new in zip(source, target or ()) if old in mapping}
            return {**{key: value for key, value in mapping.items() if key not in source}, **arriving}

        marks = moved(self.rotations), moved(self.generated_at), moved(self.replacements)
        return State(moved(self.data), *marks, is_unfinished=True)

    def _generation_of(self, key: str) -> int:
        return self.rotations.get(key, 0) + self.replacements.get(key, 0)
