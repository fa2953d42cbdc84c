"""The marks by which all that holds the password of two users shows how far their rotation had come."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping

from .._objects.marks import LOGIN_STATE, LOGINS
from .._objects.metadata import annotate, annotations_of, labels_of
from .._objects.resources import SECRET, Object, Ref
from .._objects.stored import Stored, json_annotation, read_json_annotation
from .._task.context import Task
from .latest import Generation, Trace, select_witnesses

ACCEPTED_SUFFIX = "-accepted"

Logins = Mapping[str, int]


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
