"""Whether the value at hand is the latest: one comparison with all that the cluster still shows of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from .._client.errors import unless_forbidden
from .._failure import about
from .._input.wording import listed
from .._objects.marks import COPIED_REPLACEMENTS, COPIED_ROTATIONS, MANAGED_BY_US
from .._objects.resources import SECRET, Object, Ref, Resource
from .._objects.stored import Stored, read_json_annotation
from .._task.context import Task

STAGES = ("trust", "sign", "retire")


class Generation(NamedTuple):
    """How far a value has come. One that is not replaced in stages is always at the last."""

    number: int
    stage: int = len(STAGES) - 1

    @classmethod
    def at(cls, number: int, stage: str | None) -> Generation:
        return cls(number, STAGES.index(stage)) if stage else cls(number)


class Trace(NamedTuple):
    """An object's word that a Secret's value has reached at least this generation."""

    witness: Ref
    key: str
    generation: Generation
    # The number that users see, if the object tells. Replacing a value by its age raises only the generation.
    rotation: int | None = None


def generations_of(stored: Stored) -> dict[str, Generation]:
    """Return the generation of each write-once value that the Secret has."""
    return {key: Generation(stored.generations.get(key, 0)) for key in stored.data if key not in stored.given_keys}


def own_traces(ref: Ref, stored: Stored) -> list[Trace]:
    """Return what the Secret's own annotation shows, which outlasts a value that is deleted from it."""
    return [
        Trace(ref, key, Generation(each), stored.rotations[key])
        for key, each in stored.generations.items()
        if key not in stored.given_keys
    ]


def traces_in_copy(ref: Ref, copy: Stored, source: Ref) -> list[Trace]:
    """Return what a copy has recorded of its source. One that release 1.1.0 wrote has nothing."""
    prefix = f"{source.place}/"
    with about(ref):
        recorded = read_json_annotation(copy.live, COPIED_ROTATIONS, int).items()
        replacements = read_json_annotation(copy.live, COPIED_REPLACEMENTS, int)
    return [
        Trace(ref, name.removeprefix(prefix), Generation(each), each - replacements.get(name, 0))
        for name, each in recorded
        if name.startswith(prefix)
    ]


def later_than(at_hand: Mapping[str, Generation], traces: Iterable[Trace]) -> list[Trace]:
    return [trace for trace in traces if trace.key in at_hand and trace.generation > at_hand[trace.key]]


def witnesses(traces: Iterable[Trace]) -> str:
    return listed(sorted({str(trace.witness) for trace in traces}))


def what_they_show(traces: Iterable[Trace]) -> str:
    """Return, for a message, such as `rotation 2, which ConfigMap shop/db-generated shows`."""
    found = list(traces)
    verb = "shows" if len({trace.witness for trace in found}) == 1 else "show"
    return f"{latest_in_words(found)}, which {witnesses(found)} {verb}"


def latest_in_words(traces: Collection[Trace]) -> str:
    """Name the latest value by its `rotation`, and never by its generation, which users do not see."""
    latest, rotation = max(trace.generation for trace in traces), _latest_rotation(traces)
    stage = f" at the stage {STAGES[latest.stage]}" if latest < Generation(latest.number) else ""
    if rotation is None:
        return f"the latest value{stage}"
    return f"{'the latest value of ' * (rotation < latest.number)}rotation {rotation}{stage}"


def highest_rotation(traces: Collection[Trace]) -> int:
    """Return the number that an item's `rotation` has to exceed, in order to give up the value of these traces."""
    rotation = _latest_rotation(traces)
    return max(trace.generation.number for trace in traces) if rotation is None else rotation


def _latest_rotation(traces: Collection[Trace]) -> int | None:
    latest = max(trace.generation for trace in traces)
    return max(
        (each.rotation for each in traces if each.generation == latest and each.rotation is not None), default=None
    )


def copies_of(task: Task, sources: Iterable[Ref]) -> dict[Ref, Object]:
    """Return the metadata of the copies. All of a task's entries share one request."""
    by_source = task.session.once("copies", lambda: _by_source(task))
    return {ref: live for source in sources for ref, live in by_source.get(source, {}).items()}


def copy_traces(task: Task, secret: Ref, unnamed_keys: Collection[str] = ()) -> list[Trace]:
    """Return what the copies show. One of release 1.1.0 names no key or rotation, and stands for `unnamed_keys`."""
    traces: list[Trace] = []
    for ref, live in copies_of(task, [secret]).items():
        traces += traces_in_copy(ref, Stored(live), secret) or [
            Trace(ref, key, Generation(0), 0) for key in unnamed_keys
        ]
    return traces


def select_witnesses(task: Task, resource: Resource, namespace: str | None, labels: str) -> dict[Ref, Object] | None:
    """List objects that may show a lost value. Return None if these credentials may not."""
    with unless_forbidden(), about(f"cannot tell whether a value is lost, since {resource.plural} cannot be listed"):
        return resource.by_ref(task.api.select(resource, namespace, labels, metadata_only=resource == SECRET))
    return None


def _by_source(task: Task) -> dict[Ref, dict[Ref, Object]]:
    copies: dict[Ref, dict[Ref, Object]] = defaultdict(dict)
    for ref, live in (select_witnesses(task, SECRET, None, MANAGED_BY_US) or {}).items():
        for source in Stored(live).sources:
            copies[source][ref] = live
    return copies
