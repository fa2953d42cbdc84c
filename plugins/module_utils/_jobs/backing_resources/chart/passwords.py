"""`on_random`: whether the values that a new render has drawn take the place of those in use."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from ...._failure import Failure
from ...._input.wording import listed
from ...._manifests.targets import find_targets
from ...._objects.metadata import secret_data
from ...._objects.resources import Object
from ...._task.context import Task
from ...._write.read import read_all
from .drawn import (
    Draws,
    Place,
    Values,
    as_drawn,
    data_key_at,
    known_value,
    name_of,
    random_places,
    values_in,
    with_drawn,
)
from .keeping import Keeping
from .parts import Part

_MOST_NAMES = 20
_POD_ANNOTATIONS = ("f:template", "f:metadata", "f:annotations")


class Passwords:
    """`first` and `second` are two renders of the same inputs."""

    def __init__(self, task: Task, first: Sequence[Part], second: Sequence[Part]) -> None:
        self._task = task
        self._first = first
        self._second = second
        self._places = random_places(first, second)
        self._live = self._read({place.part for place in self._places})
        task.report.mask.add(texts_of(part.body for part in self._live if part.is_secret))
        in_second = {part.key for part in second}
        self._random_names = [part.body["metadata"]["name"] for part in first if part.key not in in_second]
        self._in_first = values_in(first, self._places)
        self.drawn: Values = {}
        self._in_use: Values = {}

    def find_in_use(self, draws: Draws, applied: Sequence[Part], *, is_ours: bool, may_be_applied: bool) -> None:
        """Work out what the cluster has in each random place, or had before it lost that object.

        Beside a revision that `is_ours`, another value in the cluster is drift. Otherwise the cluster is right.
        """
        self.drawn = draws.in_use(self._live, may_be_applied=may_be_applied)
        if applied and not is_ours:
            self.drawn = {**self.drawn, **_in_secrets(as_drawn(self._live))}
        known = {place: value for place in self._places if (value := known_value(self.drawn, place))}
        sources = [known, values_in(applied, self._places), values_in(self._live, self._places)]
        self._in_use = {
            place: value for each in (sources[::-1] if is_ours else sources) for place, value in each.items()
        }

    def settle(self, on_random: str, *, is_upgrade: bool) -> tuple[list[Part], Draws]:
        """Return the parts to store and what is random in them, or raise Failure if the user has to choose."""
        kept = {
            place: value
            for place, value in self._in_use.items()
            if not self._is_meant_to_change(place, is_upgrade=is_upgrade)
        }
        if is_upgrade and on_random == "fail":
            self._refuse_to_change(kept)
        parts = self._keeping(kept) if kept and not (is_upgrade and on_random == "renew") else list(self._first)
        # What was drawn stays on record if the chart finds it again with `lookup`, or no longer has a place for it.
        earlier = {**_in_secrets(self.drawn), **{place: value for place, value in self.drawn.items() if place.path}}
        present = values_in(parts, earlier)
        staying = {place: value for place, value in earlier.items() if present.get(place, value) == value}
        return parts, Draws({**staying, **values_in(parts, self._places)}, {**earlier, **self._in_use})

    def _is_meant_to_change(self, place: Place, *, is_upgrade: bool) -> bool:
        """A chart draws a name to get a new object, and an annotation of its pods to restart them."""
        if is_upgrade and place.path[-4:-1] == _POD_ANNOTATIONS:
            return True
        return any(name in json.dumps(self._in_first.get(place)) for name in self._random_names)

    def _refuse_to_change(self, in_use: Values) -> None:
        written = {part.key for part in self._first if not part.hook or part.events & {"pre-upgrade", "post-upgrade"}}
        if at_stake := sorted(filter(None, (data_key_at(place) for place in in_use if place.part in written))):
            raise Failure(
                "the chart draws these at each render, so this upgrade would change them: "
                f"{listed(at_stake, _MOST_NAMES)}. Give their present values through values_from, or set "
                "on_random: keep, or renew to take new ones as Helm does"
            )

    def _read(self, random_keys: set[str]) -> list[Part]:
        """Return the Secrets, and the members that have something random, as the cluster has them."""
        parts = [part for part in self._first if part.is_secret or (part.key in random_keys and not part.hook)]
        served = [
            (part, target.ref)
            for part in parts
            for target in find_targets(self._task, [part.manifest], must_be_served=False)
            if target.is_served
        ]
        found = read_all(self._task, [ref for _, ref in served])
        return [
            part.with_body(
                {**live, "metadata": {**live["metadata"], "namespace": part.body["metadata"].get("namespace")}}
            )
            for part, ref in served
            if (live := found[ref])
        ]

    def _keeping(self, in_use: Values) -> list[Part]:
        keeping = Keeping(self._in_first, values_in(self._second, self._places), in_use)
        if keeping.whole:
            self._task.report.warn(
                "the chart draws these at each render, so they stay as they were, whatever the values say: "
                + listed(sorted(set(map(name_of, keeping.whole))), _MOST_NAMES)
            )
        return with_drawn(self._first, keeping.values)


def _in_secrets(drawn: Values) -> Values:
    """Return each value in the Secrets that Helm has made. Two renders that look one up do not show it as random."""
    bodies = {place.part: body for place, body in drawn.items() if not place.path}
    found = {
        Place(part, ("f:data", f"f:{key}")): value
        for part, body in bodies.items()
        for key, value in (body.get("data") or {}).items()
    }
    return {place: value for place, value in found.items() if data_key_at(place)}


def texts_of(found: Iterable[Object | None]) -> list[str]:
    """Return the values of these Secrets."""
    return [value.decode(errors="replace") for secret in found for value in secret_data(secret).values()]
