"""The values that a chart draws at random, which are those in which two renders of it differ."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...._objects.fieldsets import Path, describe, value_at, with_values
from ...._objects.metadata import dig
from ...._objects.resources import Object
from .parts import Part


class Place(NamedTuple):
    # The `key` of an object's part.
    part: str
    path: Path


Values = Mapping[Place, Any]


class Draws(NamedTuple):
    """A revision is stored before it is applied, and may never be. So the cluster has either of these.

    Of a revision that Helm has made, nothing says what is random. So these have each of its objects, at the empty path.
    """

    newest: Values
    # What was in use when the newest were drawn.
    earlier: Values

    def in_use(self, live: Sequence[Part], *, may_be_applied: bool) -> Values:
        """Return those that the cluster's Secrets agree with most, or else its other objects."""
        found = values_in(live, [*self.newest, *self.earlier])

        def agreement(values: Values) -> tuple[int, int]:
            same = [place for place, value in values.items() if found.get(place) == value]
            return sum(1 for place in same if data_key_at(place)), len(same)

        return max(self if may_be_applied else reversed(self), key=agreement)


def known_value(values: Values, place: Place) -> Any:
    return values[place] if place in values else value_at(values.get(Place(place.part, ())), place.path)


def as_drawn(parts: Iterable[Part]) -> dict[Place, Any]:
    """Return all that may be random in a revision that Helm has made."""
    return {Place(part.key, ()): part.body for part in parts if not part.is_crd}


def random_places(first: Sequence[Part], second: Sequence[Part]) -> list[Place]:
    others = _by_key(second)
    return [
        Place(key, path)
        for key, body in _by_key(first).items()
        if key in others
        for path in _differences(body, others[key], ())
    ]


def values_in(parts: Iterable[Part], places: Iterable[Place]) -> dict[Place, Any]:
    bodies = _by_key(parts)
    found = {place: value_at(bodies.get(place.part), place.path) for place in places}
    return {place: value for place, value in found.items() if value not in (None, "")}


def with_drawn(parts: Iterable[Part], values: Values) -> list[Part]:
    return [
        part.with_body(with_values(part.body, {at.path: value for at, value in values.items() if at.part == part.key}))
        for part in parts
    ]


def data_key_at(place: Place) -> str | None:
    """Return such as `Secret shop/db: password`, if the place is a key of a Secret."""
    group, kind, namespace, name, *_ = place.part.split("/")
    is_data = (group, kind, place.path[:1]) == ("", "Secret", ("f:data",))
    return f"Secret {namespace}/{name}: {place.path[-1][2:]}" if is_data else None


def name_of(place: Place) -> str:
    _, kind, _, name, *_ = place.part.split("/")
    return data_key_at(place) or f"{kind} {name}: {describe([place.path])}"


def _by_key(parts: Iterable[Part]) -> dict[str, Object]:
    return {part.key: part.body for part in parts}


def _differences(one: Any, other: Any, path: Path) -> Iterator[Path]:
    if one == other:
        return
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one:
            yield from _differences(one[key], other.get(key), (*path, f"f:{key}"))
    elif (names := names_in(one)) and names == names_in(other):
        for name, item, other_item in zip(names, one, other):
            yield from _differences(item, other_item, (*path, f"k:{json.dumps({'name': name})}"))
    else:
        yield path


def names_in(value: Any) -> list[str]:
    """Return the names of a list's items, if each has its own. Positions may be others in the chart's next version."""
    names = [dig(item, "name") for item in value] if isinstance(value, list) else []
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else []
