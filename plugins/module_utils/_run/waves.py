"""Decides which entries of `each` have to wait for which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from .items import ReadyItem


def sources_first(entries: Sequence[ReadyItem]) -> tuple[list[ReadyItem], set[int]]:
    """Move each entry up before the first that uses what it declares. Return them, and the positions in a cycle."""
    needs = _needs(entries)
    by_position = {entry.position: entry for entry in entries}
    ordered: dict[int, ReadyItem] = {}
    in_cycle: set[int] = set()
    for entry in entries:
        path = [entry.position]
        while path:
            unmet = next((each for each in needs[path[-1]] if each not in ordered and each not in in_cycle), None)
            if unmet is None:
                ready = path.pop()
                ordered.setdefault(ready, by_position[ready])
            elif unmet in path:
                in_cycle.update(path[path.index(unmet) :])
            else:
                path.append(unmet)
    runnable = [each for each in ordered.values() if each.position not in in_cycle]
    return _with_namespaces(entries, _waiters_last(runnable, needs)), in_cycle


def waves(entries: Sequence[ReadyItem]) -> list[list[ReadyItem]]:
    """Put each entry into the first wave after those that touch one of its objects, or that create its namespace."""
    found: list[list[ReadyItem]] = []
    first_free: dict[Hashable, int] = {}
    first_of_waiters: int | None = None
    for entry in entries:
        if first_of_waiters is None and entry.footprint.reads_elsewhere:
            first_of_waiters = len(found)
        url, owner = entry.session.api.url, entry.params.get("owner")
        touched: list[Hashable] = [(url, ref.identity) for ref in (*entry.footprint.declares, *entry.footprint.uses)]
        touched += entry.footprint.shares
        touched += [(url, owner["kind"], owner["name"])] if owner else []
        wave = max(first_of_waiters or 0, *(first_free.get(key, 0) for key in (entry.home, *touched)))
        first_free.update(dict.fromkeys(touched, wave + 1))
        if entry.params.get("create_namespace"):
            first_free.setdefault(entry.home, wave + 1)
        if wave == len(found):
            found.append([])
        found[wave].append(entry)
    return found


def _needs(entries: Sequence[ReadyItem]) -> dict[int, list[int]]:
    """Return, for each entry's position, those of the entries that declare what it uses."""
    declarers = defaultdict(list)
    for entry in entries:
        for ref in entry.footprint.declares:
            declarers[entry.session.api.url, ref].append(entry.position)
    return {
        entry.position: [
            position
            for ref in entry.footprint.uses
            for position in declarers[entry.session.api.url, ref]
            if position != entry.position
        ]
        for entry in entries
    }


def _waiters_last(ordered: Sequence[ReadyItem], needs: Mapping[int, Sequence[int]]) -> list[ReadyItem]:
    """Two hosts that copy from each other must each make their own values first."""
    late: set[int] = set()
    for entry in ordered:
        if entry.footprint.reads_elsewhere or late.intersection(needs[entry.position]):
            late.add(entry.position)
    return sorted(ordered, key=lambda entry: entry.position in late)


def _with_namespaces(given: Sequence[ReadyItem], ordered: list[ReadyItem]) -> list[ReadyItem]:
    """Let an entry create its namespace if it has overtaken the one that would have."""
    creators = {entry.home: entry.position for entry in reversed(given) if entry.params.get("create_namespace")}
    result = []
    for entry in ordered:
        has_overtaken = creators.pop(entry.home, entry.position) < entry.position
        result.append(entry._replace(params={**entry.params, "create_namespace": True}) if has_overtaken else entry)
    return result
