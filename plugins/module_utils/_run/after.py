"""Runs sets in the order of their list, except where `after` says what an item has to wait for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter

from .._failure import Failure
from .._input import names
from .._input.wording import did_you_mean, listed
from .._objects.resources import NAMESPACE
from .items import Item, ReadyItem

# Most of an item's time is spent waiting, and its requests share the connection's few.
_MOST_AT_ONCE = 64


def positions_after(wanted: Sequence[str], earlier: Sequence[Item]) -> list[int]:
    """Return the positions of the `earlier` items that an item's `after` names, or raise Failure."""
    return [position for name in wanted for position in _positions_of(name, earlier)]


def run_in_order(
    items: Sequence[ReadyItem], after: Mapping[int, Collection[int]], run: Callable[[ReadyItem], None]
) -> None:
    """Call `run` for each item, once those that it waits for have ended. `after` is by position."""
    if not after:
        for item in items:
            run(item)
        return
    by_position = {item.position: item for item in items}
    order = TopologicalSorter({position: by_position.keys() & each for position, each in _waits(items, after).items()})
    order.prepare()
    running: dict[Future[None], int] = {}
    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        while order.is_active():
            running.update((pool.submit(run, by_position[each]), each) for each in sorted(order.get_ready()))
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                ended.result()
                order.done(running.pop(ended))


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


def _waits(items: Sequence[ReadyItem], after: Mapping[int, Collection[int]]) -> dict[int, set[int]]:
    """Return, for each item, the positions that it waits for. Those wait in turn for any others that it would."""
    waits: dict[int, set[int]] = {}
    last_to_change: dict[Hashable, int] = {}
    # The last item that has waited for all before it, and those since.
    recent: list[int] = []
    # The last item whose objects are not known, and that so may share one with any other.
    unknown: list[int] = []
    for item in items:
        url, footprint = item.session.api.url, item.footprint
        objects: list[Hashable] = [(url, ref.identity) for ref in (*footprint.declares, *footprint.uses)]
        objects += [(url, footprint.applyset)] if footprint.applyset else []
        # Items that only ask for one namespace take turns by themselves.
        home = [(url, NAMESPACE.named(item.namespace).identity)] if item.params["create_namespace"] else []
        if item.position in after and footprint.is_whole:
            sharing = (last_to_change[each] for each in (*objects, *home) if each in last_to_change)
            waits[item.position] = {*after[item.position], *sharing, *unknown}
        else:
            waits[item.position], recent = set(recent), []
        recent.append(item.position)
        unknown = unknown if footprint.is_whole else [item.position]
        last_to_change.update(dict.fromkeys(objects, item.position))
    return waits
