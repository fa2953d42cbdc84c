"""`on_random`: whether the values that a new render has drawn take the place of those in use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...._failure import Failure
from ...._input.wording import listed
from ...._manifests.targets import find_targets
from ...._objects.metadata import secret_data
from ...._objects.resources import Object
from ...._task.context import Task
from ...._write.read import read, read_all
from .drawn import Draws, Values, data_key_at, name_of, random_places, values_in, with_drawn
from .keeping import Keeping
from .record import Record
from .render import Part

_MOST_NAMES = 20


class Passwords:
    """`first` and `second` are two renders of the same inputs."""

    def __init__(self, task: Task, record: Record, first: Sequence[Part], second: Sequence[Part]) -> None:
        self._task = task
        self._stored = record.render
        self._first = first
        self._second = second
        self._places = random_places(first, second)
        live = read_all(task, [part.secret for part in first if part.is_secret]).values()
        task.report.mask.add(texts_of(live))
        self._secrets = [Part("", each) for each in live if each]
        draws = record.draws
        self._drawn = draws.in_use(values_in(self._secrets, [*draws.newest, *draws.earlier]))

    def settle(self, on_random: str, helms: Sequence[Part], *, is_upgrade: bool) -> tuple[list[Part], Draws]:
        """Return the render to store, or raise Failure if the user has to choose. `helms` is what Helm installed."""
        parts, in_use = list(self._first), self._in_use()
        if any(map(data_key_at, in_use)) and not (is_upgrade and on_random == "renew"):
            if is_upgrade and on_random == "fail":
                self._refuse_to_change(in_use)
            parts = self._keeping({**self._in_other_objects(in_use), **values_in(helms, self._places), **in_use})
        # What a chart has drawn once, and since then finds with `lookup`, is still a drawn value.
        found_again = {at: value for at, value in values_in(parts, self._drawn).items() if value == self._drawn[at]}
        return parts, Draws({**found_again, **values_in(parts, self._places)}, {**self._drawn, **in_use})

    def _in_use(self) -> Values:
        """Beside a stored render, another value in a Secret is drift."""
        in_secrets = values_in(self._secrets, self._places)
        drawn = {place: self._drawn[place] for place in self._places if place in self._drawn}
        if self._stored:
            return {**in_secrets, **values_in(self._stored.parts, self._places), **drawn}
        return {**drawn, **in_secrets} if in_secrets else {}

    def _refuse_to_change(self, in_use: Values) -> None:
        written = {part.key for part in self._first if not part.events or part.events & {"pre-upgrade", "post-upgrade"}}
        if at_stake := sorted(filter(None, (data_key_at(place) for place in in_use if place.part in written))):
            raise Failure(
                "the chart draws these at each render, so this upgrade would change them: "
                f"{listed(at_stake, _MOST_NAMES)}. Give their present values through values_from, or set "
                "on_random: keep, or renew to take new ones as Helm does"
            )

    def _in_other_objects(self, known: Values) -> Values:
        """Return what the cluster has where the record says nothing, as after its loss."""
        keys = {place.part for place in self._places if place not in known}
        found = [
            Part("", {**live, "metadata": {**live["metadata"], "namespace": part.body["metadata"].get("namespace")}})
            for part in self._first
            if part.key in keys and not (part.is_secret or part.events)
            for target in find_targets(self._task, [part.manifest], must_be_served=False)
            if target.is_served and (live := read(self._task, target.ref))
        ]
        return values_in(found, self._places)

    def _keeping(self, in_use: Values) -> list[Part]:
        keeping = Keeping(values_in(self._first, self._places), values_in(self._second, self._places), in_use)
        if keeping.whole:
            self._task.report.warn(
                "the chart draws these at each render, so they stay as they were, whatever the values say: "
                + listed(sorted(set(map(name_of, keeping.whole))), _MOST_NAMES)
            )
        return with_drawn(self._first, keeping.values)


def texts_of(found: Iterable[Object | None]) -> list[str]:
    """Return the values of these Secrets."""
    return [value.decode(errors="replace") for secret in found for value in secret_data(secret).values()]
