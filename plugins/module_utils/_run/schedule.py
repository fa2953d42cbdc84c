"""The items of one task: which have to wait for which, and running the others in parallel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import starmap
from queue import SimpleQueue
from threading import Lock
from typing import Any, NamedTuple

from .._client.progress import in_parallel
from .._features.feature import Feature, Footprint
from .._input import names
from .._input.failure import Failure
from .._input.text import did_you_mean, listed
from .._objects.resources import NAMESPACE
from .._write.context import OtherItem, Params, Session
from .execute import check_common

# For each item's position, the positions that it waits for.
Waits = dict[int, set[int]]
# A step that runs nothing. It ends when all items that read no other cluster have.
_OWN_VALUES_MADE = -1


@dataclass
class Item:
    """One entry of `each`, or one item of a role's list."""

    # Such as `each[0]` or `workloads_items[0]`.
    label: str
    name: str | None
    namespace: str | None
    # Its options, with those that it gets from its task and its role.
    params: Params = field(default_factory=dict)
    # Why it cannot be run.
    error: str | None = None
    is_validated: bool = False
    # None until it has been checked, and if it has a mistake.
    footprint: Footprint | None = None

    def validate(self, feature: Feature, *, no_log: bool) -> None:
        """Validate and parse the options, unless that has been done. Raise Failure for a mistake."""
        if not self.is_validated:
            params = feature.parse(feature.operation.validate(self.params))
            check_common(feature.operation, params, no_log=no_log)
            self.params, self.is_validated = params, True


class Batch(NamedTuple):
    """The items of one task."""

    items: Sequence[Item]
    # Whether the items are removed, which goes backwards.
    is_teardown: bool = False
    # For the sets of a playbook, the items of all its roles.
    other_items: Sequence[OtherItem] = ()
    gets_another_turn: bool = False
    is_drift: bool = False

    def as_json(self) -> dict[str, Any]:
        """Return it for an ordinary module, which validates and checks the items for itself."""
        items = [[each.label, each.name, each.namespace, each.params, each.error] for each in self.items]
        return {**self._asdict(), "items": items}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Batch:
        items, other_items = starmap(Item, content["items"]), starmap(OtherItem, content["other_items"])
        return cls(**content)._replace(items=list(items), other_items=list(other_items))


class ReadyItem(NamedTuple):
    """An item that is valid, and has its connection."""

    position: int
    params: Params
    # Empty for a set that has a mistake in its manifests, or whose footprint nothing needs.
    footprint: Footprint
    session: Session
    namespace: str

    @property
    def namespace_key(self) -> Hashable:
        return self.session.api.url, NAMESPACE.named(self.namespace).identity

    @property
    def objects(self) -> list[Hashable]:
        """All that no other item may work on at the same time."""
        url, footprint = self.session.api.url, self.footprint
        refs = ((url, ref.identity) for ref in (*footprint.declares, *footprint.uses))
        return [*refs, *footprint.lock_keys, *([(url, footprint.applyset)] if footprint.applyset else ())]


def positions_after(wanted: Sequence[str], earlier: Sequence[Item]) -> list[int]:
    """Return the positions of the `earlier` items that an item's `after` names, or raise Failure."""
    return [position for name in wanted for position in _positions_of(name, earlier)]


def run_in_order(waits: Waits, run: Callable[[int], None], threads: int) -> None:
    """Call `run` with each position, once those that it waits for have ended."""
    order, lock = TopologicalSorter(waits), Lock()
    ready: SimpleQueue[int | None] = SimpleQueue()

    def hand_out() -> None:
        for position in sorted(order.get_ready()) if order.is_active() else [None] * threads:
            ready.put(position)

    # Each thread takes the next item itself. A future for each would cost as much as a converged item does.
    def take_turns(_thread: int) -> None:
        while (position := ready.get()) is not None:
            try:
                if position != _OWN_VALUES_MADE:
                    run(position)
            finally:
                with lock:
                    order.done(position)
                    hand_out()

    order.prepare()
    hand_out()
    in_parallel(take_turns, range(min(threads, len(waits))), threads)


def _positions_of(wanted: str, earlier: Sequence[Item]) -> list[int]:
    namespace, _, name = wanted.rpartition("/")
    if not (names.NAME.accepts(name) and (not namespace or names.NAMESPACE.accepts(namespace))):
        raise Failure("each of after must be the name of an earlier item, or NAMESPACE/NAME")
    found = {at: each for at, each in enumerate(earlier) if each.name == name and namespace in ("", each.namespace)}
    if len(places := sorted({f"{each.namespace}/{name}" for each in found.values() if each.namespace})) > 1:
        raise Failure(f"after names {name}, which is ambiguous; give one of {listed(places)}")
    # An item that could not be templated may be the one.
    positions = list(found) or [at for at, each in enumerate(earlier) if each.error and not each.name]
    if not positions:
        advice = did_you_mean(name, filter(None, (each.name for each in earlier)))
        raise Failure(f"after names {wanted}, which is no earlier item of this list{advice}")
    return positions


def waits_of_sets(items: Sequence[ReadyItem], after: Mapping[int, Collection[int]]) -> Waits:
    """Let each set wait for all before it. One with `after` waits only for those, and for any that shares an object."""
    waits: Waits = {}
    last_to_change: dict[Hashable, int] = {}
    # The last item that has waited for all before it, and those since.
    recent: list[int] = []
    # The last item whose objects are not known, and that so may share one with any other.
    unknown: list[int] = []
    for item in items:
        # Items that only ask for one namespace take turns by themselves.
        needed = [*item.objects, *[item.namespace_key] * item.params["create_namespace"]]
        if item.position in after and item.footprint.is_complete:
            sharing = (last_to_change[each] for each in needed if each in last_to_change)
            waits[item.position] = {*after[item.position], *sharing, *unknown} & waits.keys()
        else:
            waits[item.position], recent = set(recent), []
        recent.append(item.position)
        unknown = unknown if item.footprint.is_complete else [item.position]
        last_to_change.update(dict.fromkeys(item.objects, item.position))
    return waits


def waits_by_objects(items: Sequence[ReadyItem]) -> Waits:
    """Let each item wait for those that touch one of its objects, or that create its namespace.

    An item that uses what a later one declares goes after that one. Those that do so in a cycle are left out.
    Items that read another cluster go last, since two hosts that copy from each other must first make their own values.
    """
    creators = {item.namespace_key: item.position for item in reversed(items) if item.params.get("create_namespace")}
    waits: Waits = {}
    last_to_change: dict[Hashable, int] = {}
    for item in _sources_first(items):
        if item.footprint.reads_elsewhere and _OWN_VALUES_MADE not in waits:
            waits[_OWN_VALUES_MADE] = set(waits)
        if creators.pop(item.namespace_key, item.position) < item.position:
            # It has moved ahead of the item that would have created its namespace.
            item.params["create_namespace"] = True
        owner = item.params.get("owner")
        touched = [*item.objects, *([(item.session.api.url, owner["kind"], owner["name"])] if owner else ())]
        sharing = {last_to_change[each] for each in (*touched, item.namespace_key) if each in last_to_change}
        waits[item.position] = sharing | (waits.keys() & {_OWN_VALUES_MADE})
        last_to_change.update(dict.fromkeys(touched, item.position))
        if item.params.get("create_namespace"):
            last_to_change.setdefault(item.namespace_key, item.position)
    return waits


def _sources_first(items: Sequence[ReadyItem]) -> list[ReadyItem]:
    """Return the items, with each moved up before the first that uses what it declares."""
    by_position, declarers = {item.position: item for item in items}, defaultdict(list)
    for item in items:
        for ref in item.footprint.declares:
            declarers[item.session.api.url, ref].append(item.position)
    sources = {
        at: [each for ref in item.footprint.uses for each in declarers[item.session.api.url, ref] if each != at]
        for at, item in by_position.items()
    }
    order = _depth_first(sources)
    is_late: dict[int, bool] = {}
    for at in order:
        is_late[at] = bool(by_position[at].footprint.reads_elsewhere) or any(map(is_late.get, sources[at]))
    return [by_position[at] for at in sorted(order, key=is_late.__getitem__)]


def _depth_first(sources: Mapping[int, Sequence[int]]) -> list[int]:
    """Return the positions that are in no cycle, each after its sources, and otherwise in the user's order."""
    ordered: dict[int, None] = {}
    in_cycle: set[int] = set()
    for start in sources:
        path = [start]
        while path:
            unmet = next((each for each in sources[path[-1]] if each not in ordered and each not in in_cycle), None)
            if unmet is None:
                ordered.setdefault(path.pop())
            elif unmet in path:
                in_cycle.update(path[path.index(unmet) :])
            else:
                path.append(unmet)
    return [at for at in ordered if at not in in_cycle]
