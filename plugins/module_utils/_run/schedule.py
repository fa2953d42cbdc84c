"""Runs a task's items in parallel. Each waits for those that it needs, and for those that share one of its objects."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from graphlib import TopologicalSorter
from queue import SimpleQueue
from threading import Lock

from .._client.progress import in_parallel
from .items import ReadyItem
from .order import Order

# For each item's position, the positions that it waits for.
Waits = dict[int, set[int]]
# A step that runs nothing. It ends when all items that read no other cluster have.
_OWN_VALUES_MADE = -1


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


def waits_of_sets(order: Order, ready: Mapping[int, ReadyItem]) -> Waits:
    """Let each set wait for those that it needs, and for any earlier one that shares an object, or may."""
    waits: Waits = {}
    last_to_change: dict[Hashable, int] = {}
    # The last item whose objects are not known, and that so may share one with any other; and all items since.
    unknown: list[int] = []
    since: list[int] = []
    for at in order.positions:
        earlier, item = [*order.needs[at], *unknown], ready.get(at)
        if item and item.footprint.is_complete:
            # Items that only ask for one namespace take turns by themselves.
            needed = [*item.objects, *([item.namespace_key] if item.params["create_namespace"] else ())]
            earlier += (last_to_change[each] for each in needed if each in last_to_change)
            last_to_change.update(dict.fromkeys(item.objects, at))
        elif item:
            earlier, unknown, since = [*earlier, *since], [at], []
        waits[at] = {each for each in earlier if each in waits}
        since.append(at)
    return waits


def waits_by_objects(order: Order, ready: Mapping[int, ReadyItem]) -> Waits:
    """Let each item wait for those that it needs, that touch one of its objects, or that create its namespace."""
    creators = {item.namespace_key: at for at, item in reversed(list(ready.items())) if item.params["create_namespace"]}
    waits: Waits = {}
    last_to_change: dict[Hashable, int] = {}
    for at in order.positions:
        earlier = list(order.needs[at])
        if item := ready.get(at):
            if item.footprint.reads_elsewhere and _OWN_VALUES_MADE not in waits:
                waits[_OWN_VALUES_MADE] = set(waits)
            if creators.pop(item.namespace_key, at) < at:
                # It has moved ahead of the item that would have created its namespace.
                item.params["create_namespace"] = True
            owner = item.params.get("owner")
            touched = [*item.objects, *([(item.session.api.url, owner["kind"], owner["name"])] if owner else ())]
            earlier += (last_to_change[each] for each in (*touched, item.namespace_key) if each in last_to_change)
            last_to_change.update(dict.fromkeys(touched, at))
            if item.params["create_namespace"]:
                last_to_change.setdefault(item.namespace_key, at)
        waits[at] = {each for each in (*earlier, _OWN_VALUES_MADE) if each in waits}
    return waits
