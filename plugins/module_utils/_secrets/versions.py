"""The versions of a Secret's values that other objects have recorded. They show that a value is lost or outdated."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from .._client.errors import unless_forbidden
from .._input.failure import about
from .._input.text import listed
from .._objects.marks import COPIED_REPLACEMENTS, COPIED_ROTATIONS, LOGIN_STATE, LOGINS, MANAGED_BY_US
from .._objects.resources import SECRET, Object, Ref, Resource, annotate, annotations_of, labels_of
from .._objects.stored import Stored, json_annotation, read_json_annotation
from .._write.context import Task

STAGES = ("trust", "sign", "retire")

ACCEPTED_SUFFIX = "-accepted"

Logins = Mapping[str, int]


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


def logins_in(holders: Iterable[Object | None]) -> dict[str, int]:
    """Return the logins that they hold, each at the earliest generation among them."""
    logins: dict[str, int] = {}
    for live in holders:
        for name, generation in read_json_annotation(live, LOGINS, int).items():
            logins[name] = min(generation, logins.get(name, generation))
    return logins


def mark_logins(draft: Object, logins: Logins, state: str = "") -> None:
    """Give `draft` these marks, and no earlier ones."""
    labels = {key: value for key, value in labels_of(draft).items() if key != LOGINS}
    draft["metadata"]["labels"] = {**labels, LOGINS: "true"} if logins else labels
    annotate(draft, {LOGINS: json_annotation(logins) if logins else None, LOGIN_STATE: state or None})


def login_traces(name: str, holders: Mapping[Ref, Object | None]) -> list[Trace]:
    shown = {ref: logins_in([live]) for ref, live in holders.items()}
    return [
        Trace(ref, name, Generation(logins[name]), _rotation_in(holders[ref], name))
        for ref, logins in shown.items()
        if name in logins
    ]


def traces_in_cluster(task: Task, name: str) -> list[Trace]:
    """Return what any Secret shows of this login, as far as these credentials may list them."""
    return login_traces(name, select_witnesses(task, SECRET, None, LOGINS) or {})


def _rotation_in(holder: Object | None, name: str) -> int | None:
    """Return the login's `rotation`. Only its own Secrets have that, and not their copies."""
    if name not in (source.place for source in Stored(holder).sources):
        return None
    try:
        return int(json.loads(annotations_of(holder)[LOGIN_STATE])[2])
    except (LookupError, TypeError, ValueError):
        return None
