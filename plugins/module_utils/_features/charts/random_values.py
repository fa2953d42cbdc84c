"""The values that a chart generates at random, which are those in which two renders differ, and `on_random`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..._input.failure import Failure
from ..._input.text import from_base64, listed, to_base64
from ..._manifests.targets import find_targets
from ..._objects.fieldsets import Path, describe, value_at, with_values
from ..._objects.resources import Object, dig, secret_data
from ..._write.context import Context
from ..._write.read import read_all
from .objects import ChartObject

# A shorter text may be inside another by chance.
_SHORTEST_REUSED = 6
_SETTING = re.compile(r"[^:=]*[:=]")

_MOST_NAMES = 20
_POD_ANNOTATIONS = ("f:template", "f:metadata", "f:annotations")


class Place(NamedTuple):
    # The `key` of a ChartObject.
    obj: str
    path: Path


Values = Mapping[Place, Any]


class RandomValues(NamedTuple):
    """The random values of the newest revision, and those before.

    A revision is stored before it is applied, and may never be, so the cluster has either. Of a revision that Helm has
    made, nothing says what is random, so these have each of its objects, at the empty path.
    """

    newest: Values
    # What was in use when the newest were drawn.
    earlier: Values

    def in_use(self, live: Sequence[ChartObject], *, may_be_applied: bool) -> Values:
        """Return those that the cluster's Secrets agree with most, or else its other objects."""
        found = values_in(live, [*self.newest, *self.earlier])

        def agreement(values: Values) -> tuple[int, int]:
            same = [place for place, value in values.items() if found.get(place) == value]
            return sum(1 for place in same if data_key_at(place)), len(same)

        return max(self if may_be_applied else reversed(self), key=agreement)


def known_value(values: Values, place: Place) -> Any:
    return values[place] if place in values else value_at(values.get(Place(place.obj, ())), place.path)


def possibly_random(objects: Iterable[ChartObject]) -> dict[Place, Any]:
    """Return all that may be random in a revision that Helm has made."""
    return {Place(obj.key, ()): obj.body for obj in objects if not obj.is_crd}


def random_places(first: Sequence[ChartObject], second: Sequence[ChartObject]) -> list[Place]:
    others = _by_key(second)
    return [
        Place(key, path)
        for key, body in _by_key(first).items()
        if key in others
        for path in _differences(body, others[key], ())
    ]


def values_in(objects: Iterable[ChartObject], places: Iterable[Place]) -> dict[Place, Any]:
    bodies = _by_key(objects)
    found = {place: value_at(bodies.get(place.obj), place.path) for place in places}
    return {place: value for place, value in found.items() if value not in (None, "")}


def with_random_values(objects: Iterable[ChartObject], values: Values) -> list[ChartObject]:
    return [
        obj.with_body(with_values(obj.body, {at.path: value for at, value in values.items() if at.obj == obj.key}))
        for obj in objects
    ]


def data_key_at(place: Place) -> str | None:
    """Return such as `Secret shop/db: password`, if the place is a key of a Secret."""
    group, kind, namespace, name, *_ = place.obj.split("/")
    is_data = (group, kind, place.path[:1]) == ("", "Secret", ("f:data",))
    return f"Secret {namespace}/{name}: {place.path[-1][2:]}" if is_data else None


def name_of(place: Place) -> str:
    _, kind, _, name, *_ = place.obj.split("/")
    return data_key_at(place) or f"{kind} {name}: {describe([place.path])}"


def _by_key(objects: Iterable[ChartObject]) -> dict[str, Object]:
    return {obj.key: obj.body for obj in objects}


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


class KeptValues:
    """`first` and `second` are what two renders have drawn.

    A text that is random only for having a password in it, such as a URL, is the new one with the old password.
    Of any other, the random lines or all of it stay `whole`, since nothing tells which part is random.
    """

    def __init__(self, first: Values, second: Values, in_use: Values) -> None:
        self.values: dict[Place, Any] = {}
        self.whole: list[Place] = []
        # For each of the two renders, a text that it has drawn -> the one that stays.
        self._swaps: tuple[dict[str, str], dict[str, str]] = ({}, {})
        for place in sorted(first, key=lambda each: len(json.dumps(_plain(each, first[each])))):
            one, other, old = (_plain(place, values.get(place)) for values in (first, second, in_use))
            kept = self._kept(place, one, other, old)
            self.values[place] = to_base64(kept.encode(errors="surrogateescape")) if data_key_at(place) else kept

    def _kept(self, place: Place, one: Any, other: Any, old: Any) -> Any:
        if one == other:
            return one
        if all(isinstance(each, list) and len(each) == len(one) for each in (one, other, old or one)):
            return [self._kept(place, *items) for items in zip(one, other, old or [None] * len(one))]
        if all(isinstance(each, dict) for each in (one, other, old or one)):
            return {key: self._kept(place, one[key], other.get(key), (old or {}).get(key)) for key in one}
        if not all(isinstance(each, str) for each in (one, other, old or one)):
            return one if old is None else self._whole(place, old)
        mended = _swapped(one, self._swaps[0])
        has_the_same_passwords = old and all(kept in old for drawn, kept in self._swaps[0].items() if drawn in one)
        if not old or (has_the_same_passwords and mended == _swapped(other, self._swaps[1])):
            return mended
        if lines := _with_old_lines(one, other, old):
            return self._whole(place, lines)
        for swaps, drawn in zip(self._swaps, (one, other)):
            if len(drawn) >= _SHORTEST_REUSED:
                swaps[drawn] = old
        return self._whole(place, old)

    def _whole(self, place: Place, old: Any) -> Any:
        self.whole.append(place)
        return old


def _plain(place: Place, value: Any) -> Any:
    return from_base64(value).decode(errors="surrogateescape") if value and data_key_at(place) else value


def _with_old_lines(one: str, other: str, old: str) -> str | None:
    """Return a file of settings with the old lines in the place of its random ones. None if they cannot be told."""
    lines, others, olds = (text.split("\n") for text in (one, other, old))
    if len(lines) != len(others) or len(lines) == 1 or "-----BEGIN" in one:
        return None
    kept = list(lines)
    for position, (line, other_line) in enumerate(zip(lines, others)):
        if line == other_line:
            continue
        if not ((setting := _SETTING.match(line)) and other_line.startswith(setting[0])):
            return None
        alike = [at for at, each in enumerate(lines) if each.startswith(setting[0])]
        earlier = [each for each in olds if each.startswith(setting[0])]
        if len(earlier) != len(alike):
            return None
        kept[position] = earlier[alike.index(position)]
    return "\n".join(kept)


def _swapped(text: str, swaps: Mapping[str, str]) -> str:
    for drawn in reversed(list(swaps)):
        text = text.replace(drawn, swaps[drawn])
    return text


class RandomValuePolicy:
    """Decides whether newly generated values replace those in use.

    `first` and `second` are two renders of the same inputs.
    """

    def __init__(self, context: Context, first: Sequence[ChartObject], second: Sequence[ChartObject]) -> None:
        self._context = context
        self._first = first
        self._second = second
        self._places = random_places(first, second)
        self._live = self._read({place.obj for place in self._places})
        context.report.mask.add(texts_of(obj.body for obj in self._live if obj.is_secret))
        in_second = {obj.key for obj in second}
        self._random_names = [obj.body["metadata"]["name"] for obj in first if obj.key not in in_second]
        self._in_first = values_in(first, self._places)
        self.drawn: Values = {}
        self._in_use: Values = {}

    def find_in_use(
        self, random_values: RandomValues, applied: Sequence[ChartObject], *, is_ours: bool, may_be_applied: bool
    ) -> None:
        """Work out what the cluster has in each random place, or had before it lost that object.

        Beside a revision that `is_ours`, another value in the cluster is drift. Otherwise the cluster is right.
        """
        self.drawn = random_values.in_use(self._live, may_be_applied=may_be_applied)
        if applied and not is_ours:
            self.drawn = {**self.drawn, **_in_secrets(possibly_random(self._live))}
        known = {place: value for place in self._places if (value := known_value(self.drawn, place))}
        sources = [known, values_in(applied, self._places), values_in(self._live, self._places)]
        self._in_use = {
            place: value for each in (sources[::-1] if is_ours else sources) for place, value in each.items()
        }

    def choose_values(self, on_random: str, *, is_upgrade: bool) -> tuple[list[ChartObject], RandomValues]:
        """Return the objects to store and what is random in them, or raise Failure if the user has to choose."""
        kept = {
            place: value
            for place, value in self._in_use.items()
            if not self._is_meant_to_change(place, is_upgrade=is_upgrade)
        }
        if is_upgrade and on_random == "fail":
            self._refuse_to_change(kept)
        objects = (
            self._with_values_in_use(kept) if kept and not (is_upgrade and on_random == "renew") else list(self._first)
        )
        # What was drawn stays on record if the chart finds it again with `lookup`, or no longer has a place for it.
        earlier = {**_in_secrets(self.drawn), **{place: value for place, value in self.drawn.items() if place.path}}
        present = values_in(objects, earlier)
        staying = {place: value for place, value in earlier.items() if present.get(place, value) == value}
        return objects, RandomValues({**staying, **values_in(objects, self._places)}, {**earlier, **self._in_use})

    def _is_meant_to_change(self, place: Place, *, is_upgrade: bool) -> bool:
        """Say whether the chart wants a new value there at each render.

        A chart draws a name to get a new object, and an annotation of its pods to restart them.
        """
        if is_upgrade and place.path[-4:-1] == _POD_ANNOTATIONS:
            return True
        return any(name in json.dumps(self._in_first.get(place)) for name in self._random_names)

    def _refuse_to_change(self, in_use: Values) -> None:
        written = {obj.key for obj in self._first if not obj.hook or obj.events & {"pre-upgrade", "post-upgrade"}}
        if at_stake := sorted(filter(None, (data_key_at(place) for place in in_use if place.obj in written))):
            raise Failure(
                "the chart draws these at each render, so this upgrade would change them: "
                f"{listed(at_stake, _MOST_NAMES)}. Give their present values through values_from, or set "
                "on_random: keep, or renew to take new ones as Helm does"
            )

    def _read(self, random_keys: set[str]) -> list[ChartObject]:
        """Return the Secrets, and the members that have something random, as the cluster has them."""
        objects = [obj for obj in self._first if obj.is_secret or (obj.key in random_keys and not obj.hook)]
        served = [
            (obj, target.ref)
            for obj in objects
            for target in find_targets(self._context, [obj.manifest], must_be_served=False)
            if target.is_served
        ]
        found = read_all(self._context, [ref for _, ref in served])
        return [
            obj.with_body(
                {**live, "metadata": {**live["metadata"], "namespace": obj.body["metadata"].get("namespace")}}
            )
            for obj, ref in served
            if (live := found[ref])
        ]

    def _with_values_in_use(self, in_use: Values) -> list[ChartObject]:
        kept_values = KeptValues(self._in_first, values_in(self._second, self._places), in_use)
        if kept_values.whole:
            self._context.report.warn(
                "the chart draws these at each render, so they stay as they were, whatever the values say: "
                + listed(sorted(set(map(name_of, kept_values.whole))), _MOST_NAMES)
            )
        return with_random_values(self._first, kept_values.values)


def _in_secrets(drawn: Values) -> Values:
    """Return each value in the Secrets that Helm has made. Two renders that look one up do not show it as random."""
    bodies = {place.obj: body for place, body in drawn.items() if not place.path}
    found = {
        Place(obj, ("f:data", f"f:{key}")): value
        for obj, body in bodies.items()
        for key, value in (body.get("data") or {}).items()
    }
    return {place: value for place, value in found.items() if data_key_at(place)}


def texts_of(found: Iterable[Object | None]) -> list[str]:
    """Return the values of these Secrets."""
    return [value.decode(errors="replace") for secret in found for value in secret_data(secret).values()]
