"""The versions of a Secret's values that other objects have recorded. They show that a value is lost or outdated."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from .._client.errors import unless_forbidden
from .._input.failure import about
from .._input.text import listed
from .._objects.marks import COPIED_REPLACEMENTS, COPIED_ROTATIONS, LOGIN_STATE, LOGINS, MANAGED_BY_US
from .._objects.resources import SECRET, Object, Ref, Resource, annotate, annotations_of, labels_of, without_keys
from .._objects.stored import Stored, json_annotation, read_json_annotation
from .._write.context import Context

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


class SeenVersion(NamedTuple):
    """A version of a Secret's value, as recorded on another object. The value has reached at least this generation."""

    source: Ref
    key: str
    generation: Generation
    # The number that users see, if the object tells. Replacing a value by its age raises only the generation.
    rotation: int | None = None


def generations_of(stored: Stored) -> dict[str, Generation]:
    """Return the generation of each write-once value that the Secret has."""
    return {key: Generation(stored.generations.get(key, 0)) for key in stored.data if key not in stored.given_keys}


def versions_in_own_marks(ref: Ref, stored: Stored) -> list[SeenVersion]:
    """Return what the Secret's own annotation shows, which outlasts a value that is deleted from it."""
    return [
        SeenVersion(ref, key, Generation(each), stored.rotations[key])
        for key, each in stored.generations.items()
        if key not in stored.given_keys
    ]


def versions_in_copy(ref: Ref, copy: Stored, source: Ref) -> list[SeenVersion]:
    """Return what a copy has recorded of its source. One that release 1.1.0 wrote has nothing."""
    prefix = f"{source.place}/"
    with about(ref):
        recorded = read_json_annotation(copy.live, COPIED_ROTATIONS, int).items()
        replacements = read_json_annotation(copy.live, COPIED_REPLACEMENTS, int)
    return [
        SeenVersion(ref, name.removeprefix(prefix), Generation(each), each - replacements.get(name, 0))
        for name, each in recorded
        if name.startswith(prefix)
    ]


def later_than(current: Mapping[str, Generation], seen_versions: Iterable[SeenVersion]) -> list[SeenVersion]:
    return [seen for seen in seen_versions if seen.key in current and seen.generation > current[seen.key]]


def recorded_by(seen_versions: Iterable[SeenVersion]) -> str:
    return listed(sorted({str(seen.source) for seen in seen_versions}))


def as_recorded(seen_versions: Iterable[SeenVersion]) -> str:
    """Return, for a message, such as `rotation 2, which ConfigMap shop/db-generated shows`."""
    found = list(seen_versions)
    verb = "shows" if len({seen.source for seen in found}) == 1 else "show"
    return f"{describe_latest(found)}, which {recorded_by(found)} {verb}"


def describe_latest(seen_versions: Collection[SeenVersion]) -> str:
    """Name the latest value by its `rotation`, and never by its generation, which users do not see."""
    latest = max(seen.generation for seen in seen_versions)
    rotation = _latest_rotation(seen_versions)
    stage = f" at the stage {STAGES[latest.stage]}" if latest < Generation(latest.number) else ""
    if rotation is None:
        return f"the latest value{stage}"
    return f"{'the latest value of ' if rotation < latest.number else ''}rotation {rotation}{stage}"


def highest_rotation(seen_versions: Collection[SeenVersion]) -> int:
    """Return the number that an item's `rotation` has to exceed, in order to give up these versions."""
    rotation = _latest_rotation(seen_versions)
    return max(seen.generation.number for seen in seen_versions) if rotation is None else rotation


def _latest_rotation(seen_versions: Collection[SeenVersion]) -> int | None:
    latest = max(seen.generation for seen in seen_versions)
    return max(
        (each.rotation for each in seen_versions if each.generation == latest and each.rotation is not None),
        default=None,
    )


def copies_of(context: Context, sources: Iterable[Ref]) -> dict[Ref, Object]:
    """Return the metadata of the copies. All of a task's entries share one request."""
    by_source = context.session.once("copies", lambda: _by_source(context))
    return {ref: live for source in sources for ref, live in by_source.get(source, {}).items()}


def versions_in_copies(context: Context, secret: Ref, unnamed_keys: Collection[str] = ()) -> list[SeenVersion]:
    """Return what the copies show. One of release 1.1.0 names no key or rotation, and stands for `unnamed_keys`."""
    seen_versions: list[SeenVersion] = []
    for ref, live in copies_of(context, [secret]).items():
        seen_versions += versions_in_copy(ref, Stored(live), secret) or [
            SeenVersion(ref, key, Generation(0), 0) for key in unnamed_keys
        ]
    return seen_versions


def select_if_allowed(
    context: Context, resource: Resource, namespace: str | None, labels: str
) -> dict[Ref, Object] | None:
    """List objects that may show a lost value. Return None if these credentials may not."""
    with unless_forbidden(), about(f"cannot tell whether a value is lost, since {resource.plural} cannot be listed"):
        return resource.by_ref(context.api.select(resource, namespace, labels, metadata_only=resource == SECRET))
    return None


def _by_source(context: Context) -> dict[Ref, dict[Ref, Object]]:
    copies: dict[Ref, dict[Ref, Object]] = defaultdict(dict)
    for ref, live in (select_if_allowed(context, SECRET, None, MANAGED_BY_US) or {}).items():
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
    labels = without_keys(labels_of(draft), [LOGINS])
    draft["metadata"]["labels"] = {**labels, LOGINS: "true"} if logins else labels
    annotate(draft, {LOGINS: json_annotation(logins) if logins else None, LOGIN_STATE: state or None})


def login_versions(name: str, holders: Mapping[Ref, Object | None]) -> list[SeenVersion]:
    shown = {ref: _parsed_logins(annotations_of(live).get(LOGINS)) for ref, live in holders.items()}
    return [
        SeenVersion(ref, name, Generation(logins[name]), _rotation_in(holders[ref], name))
        for ref, logins in shown.items()
        if name in logins
    ]


@lru_cache(maxsize=4096)
def _parsed_logins(annotation: str | None) -> Logins:
    """Parse the annotation LOGINS. Each login looks at those of all the others."""
    return logins_in([{"metadata": {"annotations": {LOGINS: annotation}}}])


def login_versions_in_cluster(context: Context, name: str) -> list[SeenVersion]:
    """Return what any Secret shows of this login, as far as these credentials may list them.

    All of a task's entries share one request.
    """

    def holders_by_login() -> dict[str, dict[Ref, Object]]:
        holders: dict[str, dict[Ref, Object]] = defaultdict(dict)
        for ref, live in (select_if_allowed(context, SECRET, None, LOGINS) or {}).items():
            for login in logins_in([live]):
                holders[login][ref] = live
        return holders

    return login_versions(name, context.session.once("holders of logins", holders_by_login).get(name, {}))


def _rotation_in(holder: Object | None, name: str) -> int | None:
    """Return the login's `rotation`. Only its own Secrets have that, and not their copies."""
    if name not in (source.place for source in Stored(holder).sources):
        return None
    try:
        return int(json.loads(annotations_of(holder)[LOGIN_STATE])[2])
    except (LookupError, TypeError, ValueError):
        return None
