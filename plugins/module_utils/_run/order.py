"""Which items of a task need which others, as far as that can be told without a cluster."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._features.feature import Footprint
from .._input import names
from .._input.failure import Failure
from .._input.text import did_you_mean, listed
from .items import Item

# A step that runs nothing. It stands for the plain list, which applications wait for.
PLAIN_LIST = -2

_COPIED_IN_A_CYCLE = "its Secret and others are copied from each other in a cycle; let one of them be the source"


class Relations(NamedTuple):
    """What ties a valid item to others."""

    # The same for items that are certainly for one cluster.
    cluster: str
    footprint: Footprint
    after: Sequence[str] | None


class Order:
    """The items by their positions, each after those that it needs.

    An item needs those that its `after` names. A set also needs the earlier ones of its own list, unless `after` is
    empty or names one of that list. Any other item needs those that declare what it uses. Applications need the plain
    list, apart from its items that need an application themselves.
    """

    def __init__(self, items: Sequence[Item], relations: Mapping[int, Relations], *, applies_sets: bool) -> None:
        self._items = items
        self._relations = relations
        # Why an item has no place in the order.
        self.mistakes: dict[int, str] = {}
        self.named = self._named()
        implied = self._earlier_sets() if applies_sets else self._sources()
        self.needs = {at: [*self.named.get(at, ()), *implied.get(at, ())] for at in range(len(items))}
        if any(item.application for item in items):
            self._put_the_plain_list_first()
        positions, cycles = _depth_first(self.needs)
        for cycle in cycles:
            self.mistakes.update(dict.fromkeys(cycle, self._describe(cycle)))
        # Two hosts that copy from each other must first make their own values.
        late = self._with_followers({at for at, each in relations.items() if each.footprint.reads_elsewhere}, positions)
        self.positions = sorted((at for at in positions if at not in self.mistakes), key=late.__contains__)

    def _named(self) -> dict[int, list[int]]:
        named = {}
        for at, after in ((at, each.after) for at, each in self._relations.items() if each.after is not None):
            try:
                named[at] = [found for name in after for found in self._positions_of(name, at)]
            except Failure as failure:
                self.mistakes[at] = str(failure)
        return named

    def _positions_of(self, wanted: str, asking: int) -> list[int]:
        """Return the items that one name in `after` stands for. Earlier ones of the same list hide all others."""
        namespace, _, name = wanted.rpartition("/")
        if not (names.NAME.accepts(name) and (not namespace or names.NAMESPACE.accepts(namespace))):
            raise Failure("each of after must be the name of another item, or NAMESPACE/NAME")
        others = {at: each for at, each in enumerate(self._items) if at != asking}
        found = [at for at, each in others.items() if each.name == name and namespace in ("", each.namespace)]
        found = [at for at in found if at < asking and self._share_a_list(at, asking)] or found
        if len(places := sorted({f"{others[at].namespace}/{name}" for at in found if others[at].namespace})) > 1:
            raise Failure(f"after names {name}, which is ambiguous; give one of {listed(places)}")
        # An item that could not be templated may be the one.
        unnamed = (at for at, each in others.items() if each.error and not each.name)
        if found := found or [at for at in unnamed if at < asking or not self._share_a_list(at, asking)]:
            return found
        advice = did_you_mean(name, filter(None, (each.name for each in others.values())))
        raise Failure(f"after names {wanted}, which is no other item of this role{advice}")

    def _share_a_list(self, one: int, other: int) -> bool:
        return self._items[one].application == self._items[other].application

    def _earlier_sets(self) -> dict[int, list[int]]:
        needs = {}
        # For each list, the last item that needs all before it, and those since.
        recent: dict[str | None, list[int]] = defaultdict(list)
        for at, item in enumerate(self._items):
            named = self.named.get(at)
            if named is None or (named and not any(self._share_a_list(at, each) for each in named)):
                needs[at] = recent.pop(item.application, [])
            recent[item.application].append(at)
        return needs

    def _sources(self) -> dict[int, list[int]]:
        declarers = defaultdict(list)
        for at, each in self._relations.items():
            for ref in each.footprint.declares:
                declarers[each.cluster, ref].append(at)
        return {
            at: [other for ref in each.footprint.uses for other in declarers[each.cluster, ref] if other != at]
            for at, each in self._relations.items()
        }

    def _put_the_plain_list_first(self) -> None:
        in_applications = {at for at, item in enumerate(self._items) if item.application}
        reading_elsewhere = {at for at, each in self._relations.items() if each.footprint.reads_elsewhere}
        later = self._with_followers(in_applications | reading_elsewhere, _depth_first(self.needs)[0])
        self.needs[PLAIN_LIST] = [at for at in self.needs if at not in later]
        for at in in_applications:
            self.needs[at].insert(0, PLAIN_LIST)

    def _with_followers(self, first: set[int], positions: Sequence[int]) -> set[int]:
        """Return `first` with all that need one of them. `positions` has each item after those that it needs."""
        found = set(first)
        if first:
            for at in positions:
                if not found.isdisjoint(self.needs[at]):
                    found.add(at)
        return found

    def _describe(self, cycle: Sequence[int]) -> str:
        if not any(at in self.named for at in cycle):
            return _COPIED_IN_A_CYCLE
        labels = listed([self._items[at].label for at in sorted(cycle) if at != PLAIN_LIST])
        return f"{labels} wait for each other in a cycle; change an after, or the order of a list"


def _depth_first(needs: Mapping[int, Sequence[int]]) -> tuple[list[int], list[list[int]]]:
    """Return the positions, each after those that it needs and otherwise in the user's order, and the cycles."""
    ordered: dict[int, None] = {}
    cycles: list[list[int]] = []
    for start in needs:
        path = {start: iter(needs[start])}
        while path:
            unmet = next((each for each in path[next(reversed(path))] if each not in ordered), None)
            if unmet is None:
                ordered.setdefault(path.popitem()[0])
            elif unmet in path:
                cycles.append([*path][[*path].index(unmet) :])
            else:
                path[unmet] = iter(needs[unmet])
    return list(ordered), cycles
