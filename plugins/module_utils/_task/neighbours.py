"""What the other items of a `site` run declare, so that an object can move between items and never be deleted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from .._objects.resources import Ref

# API group, kind, namespace and name. The namespace is the item's own for kinds that turn out to have none.
Identity = tuple[str, str, str, str]


class Identities:
    def __init__(self, identities: Iterable[Iterable[str]]) -> None:
        self._namespaces: dict[tuple[str, str, str], set[str]] = defaultdict(set)
        for group, kind, namespace, name in identities:
            self._namespaces[group, kind, name].add(namespace)

    def __contains__(self, ref: Ref) -> bool:
        namespaces = self._namespaces.get((ref.resource.group, ref.resource.kind, ref.name), ())
        return ref.namespace in namespaces if ref.namespace else bool(namespaces)


class Neighbours:
    """The items are as `CheckedItem.for_sets` gives them."""

    def __init__(self, other_items: Iterable[Mapping[str, Any]] = ()) -> None:
        self._items = list(other_items)

    @classmethod
    def around(cls, items: Sequence[Mapping[str, Any]], label: str) -> Neighbours:
        """Return the site as the item `label` sees it: the other items that may be for the same cluster."""
        own = next((set(item["cluster_signs"]) for item in items if item["label"] == label), set())
        others = ((item, set(item["cluster_signs"])) for item in items if item["label"] != label)
        return cls(item for item, signs in others if not (own and signs) or own & signs)

    @cached_property
    def declared(self) -> Identities:
        return Identities(identity for item in self._items for identity in item["objects"])

    @cached_property
    def autoscaled(self) -> Identities:
        return Identities(identity for item in self._items for identity in item["autoscaled"])

    def item_that_needs(self, ref: Ref) -> str | None:
        return next((str(item["label"]) for item in self._items if list(ref.identity) in item["needs"]), None)

    def item_that_may_declare(self, ref: Ref) -> str | None:
        """Return an item that has a mistake, or that has objects of this kind whose names are not known yet."""
        for item in self._uncertain_items:
            if item["unnamed_kinds"] is None or list(ref.identity[:2]) in item["unnamed_kinds"]:
                return str(item["label"])
        return None

    @cached_property
    def _uncertain_items(self) -> list[Mapping[str, Any]]:
        return [item for item in self._items if item["unnamed_kinds"] != []]

    def set_that_dropped(self, ref: Ref, applyset_id: str | None) -> str | None:
        """Return the name of the set with this ApplySet, if that is an item and no longer declares the object."""
        name, declared = self._pruned_sets.get(applyset_id or "", (None, Identities(())))
        return None if ref in declared else name

    @cached_property
    def _pruned_sets(self) -> dict[str, tuple[str, Identities]]:
        pruned = (item for item in self._items if item.get("applyset_id"))
        return {item["applyset_id"]: (item["name"], Identities(item["objects"])) for item in pruned}
