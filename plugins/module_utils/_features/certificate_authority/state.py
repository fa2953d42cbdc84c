"""What a CA's Secret holds at each stage of a rotation, and whether that is the latest, in the cluster or a backup."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from ..._input import pem, times
from ..._input.failure import Failure
from ..._objects.fieldsets import entries_of
from ..._objects.marks import (
    GENERATED_AT,
    MANAGED_BY_US,
    MANAGER,
    REPLACEMENTS,
    SIGNING_GENERATION,
    STAGE,
    STAGE_REACHED,
)
from ..._objects.resources import SECRET, Object, Ref, annotations_of, dig, secret_data, without_keys
from ..._objects.stored import Stored, json_annotation, keys_written_by_us
from ..._secrets.certificates import CURRENT, NEXT, PREVIOUS, SLOTS, Slot, trust_bundle
from ..._secrets.rotation import reached_in
from ..._secrets.versions import Generation, SeenVersion, copies_of, later_than
from ..._write.context import Context, Params
from ..._write.read import Reading, read_each
from ..backup_policy import Backup, BackupPolicy, Readings, is_forbidden, live_of
from ..feature import Credential
from .issuing import BACKDATING, Pair, Signer, fingerprint_of, made_at, seems_generated
from .spec import BUNDLE_KEY, AuthoritySpec, fingerprint_in, secret_of

if TYPE_CHECKING:
    from cryptography import x509

DATA_KEYS = tuple(key for slot in SLOTS for key in slot)

Value = TypeVar("Value")


@dataclass(frozen=True)
class State:
    """The CAs in a Secret, with their rotations. There are two CAs during the stages `trust` and `sign`."""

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
        """A name for this stage that no other has, in any rotation."""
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
            return {**without_keys(mapping, source), **arriving}

        marks = moved(self.rotations), moved(self.generated_at), moved(self.replacements)
        return State(moved(self.data), *marks, is_unfinished=True)

    def _generation_of(self, key: str) -> int:
        return self.rotations.get(key, 0) + self.replacements.get(key, 0)


def later_versions(spec: AuthoritySpec, state: State, outputs: Mapping[Ref, Reading]) -> list[SeenVersion]:
    """Return each later CA, or later stage, than `state` has, as the outputs and their copies record it."""
    made = {ref: live for ref, live in outputs.items() if isinstance(live, dict) and _belongs_to(spec, live)}
    seen_versions = (
        # The outputs record no `rotation`. It equals the generation, unless a CA was replaced by its age.
        SeenVersion(ref, CURRENT.key, each, each.number if each.number == spec.rotation else None)
        for ref, live in made.items()
        for each in _shown_by(ref, live, state)
    )
    return later_than({CURRENT.key: Generation.at(state.generation, state.stage)}, seen_versions)


def with_another_authority(spec: AuthoritySpec, state: State, outputs: Mapping[Ref, Reading]) -> list[Ref]:
    """Return the outputs that we gave a bundle which has none of the CAs of `state`."""
    made = {ref: live for ref, live in outputs.items() if isinstance(live, dict) and spec.has_made(live)}
    bundles = {ref: _written_by_us(ref, live).get(BUNDLE_KEY, b"") for ref, live in made.items()}
    trusted = {ref: pem.certificates_if_any(each) for ref, each in bundles.items() if each != state.bundle.encode()}
    return [ref for ref, authorities in trusted.items() if authorities and not any(map(state.trusts, authorities))]


def _belongs_to(spec: AuthoritySpec, live: Object) -> bool:
    return spec.has_made(live) or any(source in spec.outputs for source in Stored(live).sources)


def _shown_by(ref: Ref, live: Object, state: State) -> Iterator[Generation]:
    """Yield the generations that its mark and its content show. The mark says little, and 1.1.0 marked only bundles."""
    written = _written_by_us(ref, live)
    newest = state.newest.certificate
    bundle = written.get(BUNDLE_KEY, b"")
    # A bundle has the oldest CA first.
    trusted = [] if bundle == state.bundle.encode() else pem.certificates_if_any(bundle)
    is_related = not trusted or any(map(state.trusts, trusted))
    if not is_related and made_at(trusted[-1]) < made_at(newest):
        # It is from a CA that was given up, whatever its number.
        return
    if (signing := annotations_of(live).get(SIGNING_GENERATION, "")).isdecimal():
        yield Generation.at(int(signing), "sign")
    if state.has(NEXT) and pem.is_from([newest], written.get("tls.crt", b"")):
        yield Generation.at(state.generation, "sign")
    if state.stage and trusted == [newest]:
        yield Generation.at(state.generation, "retire")
    has_unknown_ca = trusted and not state.trusts(trusted[-1]) and seems_generated(trusted[-1])
    if has_unknown_ca and (is_related or made_at(trusted[-1]) > made_at(newest)):
        yield Generation.at(state.generation + 1, "trust")


def _written_by_us(ref: Ref, live: Object) -> dict[str, bytes]:
    """Return the data without what anyone has edited. Of what a restore tool has made again, that cannot be told."""
    texts = dig(live, "data") or {}
    data = secret_data(live) if ref.resource == SECRET else {key: text.encode() for key, text in texts.items()}
    is_remade = all(entry["manager"] != MANAGER for entry in entries_of(live))
    return data if is_remade else {key: data[key] for key in keys_written_by_us(live) & data.keys()}


class AuthorityBackupPolicy(BackupPolicy):
    """How backup and restore see a CA's Secret. It is one value, whatever its stage."""

    def __init__(self, item: Params) -> None:
        ref = secret_of(item)
        self._item = item
        self._pin = fingerprint_in(item)
        pair = (CURRENT.certificate, CURRENT.key)
        super().__init__(
            [ref],
            [DATA_KEYS],
            generated_keys=pair,
            declared_keys=pair,
            check=lambda stored: State.of(stored).signers,
            is_due=self._is_due,
            pinned=[ref] if self._pin else (),
            moving_keys=[slot.key for slot in SLOTS],
        )

    def later_than(self, context: Context, _ref: Ref, saved: Stored, _found: Readings, /) -> list[SeenVersion]:
        """Return the later CAs that the outputs record. What cannot be read is left to `site`, which compares again."""
        if not self.is_whole(saved):
            return []
        try:
            spec = AuthoritySpec(self._item)
        except Failure:
            # A mistake in a certificate must not hold up a restore.
            spec = AuthoritySpec({**self._item, "certificates": []})
        outputs = read_each(context.api, [*spec.outputs, *copies_of(context, spec.outputs)], MANAGED_BY_US)
        readable = {ref: live_of(reading) for ref, reading in outputs.items() if not is_forbidden(reading)}
        return later_versions(spec, State.of(saved), readable)

    def _is_due(self, stored: Stored, rotate_before: datetime | None) -> bool:
        state = State.of(stored)
        return self._item["rotation"] > state.rotation or stored.is_older(state.newest_slot.key, rotate_before)

    def _has_pin(self, stored: Stored, pin: str) -> bool:
        return self.is_whole(stored) and any(signer.is_pinned_by(pin) for signer in State.of(stored).signers.values())

    def versions_in(self, backup: Backup, ref: Ref, /) -> list[Object]:
        name = ref.place
        if self._pin is None:
            return backup.versions(name)
        saved = backup.versions_of_any_cluster(name)
        pinned = [version for version in saved if self._has_pin(Stored({"data": version["data"]}), self._pin)]
        if saved and not pinned:
            raise Failure(f"its fingerprint is pinned as {self._pin}, and the backup has no such CA")
        return pinned


def credentials(stored: Stored) -> list[Credential]:
    """Describe the keys of a CA's Secret, or that of a certificate's."""
    stage, found = State.of(stored).stage, []
    for slot in (slot for slot in SLOTS if stored.data.get(slot.certificate)):
        certificate = pem.certificates(stored.data[slot.certificate])[0]
        note = fingerprint_of(certificate) + (f", stage {stage}" if stage else "")
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        rotation = stored.rotations.get(slot.key)
        made = stored.made_at(slot.key)
        is_expiring = times.is_in_last_third(start, end)
        credential = Credential(
            slot.key, rotation, made or start + BACKDATING, end, note, is_expiring, is_age_certain=bool(made)
        )
        found.append(credential.at_stage(stage))
    return found
