"""What a CA's bundles and certificates show of how far it has come. It can stop a run, and never adds trust."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..._input import pem
from ..._objects.managers import entries_of
from ..._objects.marks import MANAGER, SIGNING_ROTATION
from ..._objects.metadata import annotations_of, dig, secret_data
from ..._objects.resources import SECRET, Object, Ref
from ..._objects.stored import Stored, keys_written_by_us
from ..._secrets.authority import CURRENT, NEXT
from ..._secrets.latest import Generation, Trace, later_than
from ..._write.read import Reading
from .issuing import made_at, seems_generated
from .settings import BUNDLE_KEY, Settings
from .state import State


def later_traces(settings: Settings, state: State, outputs: Mapping[Ref, Reading]) -> list[Trace]:
    """Return the traces, in outputs and their copies, of a later CA, or of a later stage, than `state` has."""
    made = {ref: live for ref, live in outputs.items() if isinstance(live, dict) and _follows(settings, live)}
    traces = (
        # The outputs record no `rotation`. It equals the generation, unless a CA was replaced by its age.
        Trace(ref, CURRENT.key, each, each.number if each.number == settings.rotation else None)
        for ref, live in made.items()
        for each in _shown_by(ref, live, state)
    )
    return later_than({CURRENT.key: Generation.at(state.generation, state.stage)}, traces)


def with_another_authority(settings: Settings, state: State, outputs: Mapping[Ref, Reading]) -> list[Ref]:
    """Return the outputs that we gave a bundle which has none of the CAs of `state`."""
    made = {ref: live for ref, live in outputs.items() if isinstance(live, dict) and settings.has_made(live)}
    bundles = {ref: _written_by_us(ref, live).get(BUNDLE_KEY, b"") for ref, live in made.items()}
    trusted = {ref: pem.certificates_if_any(each) for ref, each in bundles.items() if each != state.bundle.encode()}
    return [ref for ref, authorities in trusted.items() if authorities and not any(map(state.trusts, authorities))]


def _follows(settings: Settings, live: Object) -> bool:
    return settings.has_made(live) or any(source in settings.outputs for source in Stored(live).sources)


def _shown_by(ref: Ref, live: Object, state: State) -> Iterator[Generation]:
    """Yield the generations that its mark and its content show. The mark says little, and 1.1.0 marked only bundles."""
    written, newest = _written_by_us(ref, live), state.newest.certificate
    bundle = written.get(BUNDLE_KEY, b"")
    # A bundle has the oldest CA first.
    trusted = [] if bundle == state.bundle.encode() else pem.certificates_if_any(bundle)
    is_related = not trusted or any(map(state.trusts, trusted))
    if not is_related and made_at(trusted[-1]) < made_at(newest):
        # It is from a CA that was given up, whatever its number.
        return
    if (signing := annotations_of(live).get(SIGNING_ROTATION, "")).isdecimal():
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
