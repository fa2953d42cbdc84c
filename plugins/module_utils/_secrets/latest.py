"""Whether the value at hand is the latest: one comparison with all that the cluster still shows of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .._failure import about
from .._input.wording import listed
from .._objects.resources import Ref
from .._objects.stored import COPIED_ROTATIONS, Stored, read_json_annotation

STAGES = ("trust", "sign", "retire")


class Generation(NamedTuple):
    """How far a value has come. One that is not replaced in stages is always at the last."""

    rotation: int
    stage: int = len(STAGES) - 1

    @classmethod
    def at(cls, rotation: int, stage: str | None) -> Generation:
        return cls(rotation, STAGES.index(stage)) if stage else cls(rotation)

    def __str__(self) -> str:
        is_under_way = self < Generation(self.rotation)
        return f"rotation {self.rotation}" + (f" at the stage {STAGES[self.stage]}" if is_under_way else "")


class Trace(NamedTuple):
    """An object's word that a Secret's value has reached at least this generation."""

    witness: Ref
    key: str
    generation: Generation


def generations_of(stored: Stored) -> dict[str, Generation]:
    """Return those of the write-once values that the Secret has."""
    return {key: Generation(stored.rotations.get(key, 0)) for key in stored.data if key not in stored.given_keys}


def own_traces(ref: Ref, stored: Stored) -> list[Trace]:
    """A Secret's annotation outlasts a value that is deleted from it."""
    return [Trace(ref, key, Generation(each)) for key, each in stored.rotations.items() if key not in stored.given_keys]


def traces_in_copy(ref: Ref, copy: Stored, source: Ref) -> list[Trace]:
    """Return what a copy has recorded of its source. One that release 1.1.0 wrote has nothing."""
    prefix = f"{source.namespace}/{source.name}/"
    with about(ref):
        recorded = read_json_annotation(copy.live, COPIED_ROTATIONS, int).items()
    return [
        Trace(ref, name.removeprefix(prefix), Generation(each)) for name, each in recorded if name.startswith(prefix)
    ]


def later_than(at_hand: Mapping[str, Generation], traces: Iterable[Trace]) -> list[Trace]:
    return [trace for trace in traces if trace.key in at_hand and trace.generation > at_hand[trace.key]]


def witnesses(traces: Iterable[Trace]) -> str:
    return listed(sorted({str(trace.witness) for trace in traces}))


def what_they_show(traces: Iterable[Trace]) -> str:
    """Return, for a message, such as `rotation 2, which ConfigMap shop/db-generated shows`."""
    found = list(traces)
    verb = "shows" if len({trace.witness for trace in found}) == 1 else "show"
    return f"{max(trace.generation for trace in found)}, which {witnesses(found)} {verb}"
