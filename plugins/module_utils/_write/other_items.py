"""What an item knows of the other items of its run, so that it does not delete or take over what is theirs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from .._objects.resources import Ref

# API group, kind, namespace and name. The namespace is the item's own for kinds that turn out to have none.
Identity = Sequence[str]


class Identities:
    """A set of objects, by their identities. One of a cluster-wide kind matches in any namespace."""

    def __init__(self, identities: Iterable[Identity]) -> None:
        self._namespaces: dict[tuple[str, str, str], set[str]] = defaultdict(set)
        for group, kind, namespace, name in identities:
            self._namespaces[group, kind, name].add(namespace)

    def __contains__(self, ref: Ref) -> bool:
        namespaces = self._namespaces.get((ref.resource.group, ref.resource.kind, ref.name), ())
        return ref.namespace in namespaces if ref.namespace else bool(namespaces)


class ChartOfItem(NamedTuple):
    """Where to find a chart's objects, which only its record tells. JSON turns it into a list."""

    namespace: str
    set_name: str
    record_name: str
    # As `Chart.variables` has it.
    variables_digest: str


class OtherItem(NamedTuple):
    """An item as the other items of a run see it. It holds no secret, and stays the same through JSON."""

    label: str
    # Items that share one of these may be for one cluster. So may an item that has none.
    cluster_ids: Sequence[str]
    objects: Sequence[Identity] = ()
    # The groups and kinds of its objects whose names are not known yet. None stands for any kind.
    unnamed_kinds: Sequence[Sequence[str]] | None = None
    needs: Sequence[Identity] = ()
    autoscaled: Sequence[Identity] = ()
    # With `prune`: the set's name, and its ApplySet's ID.
    applyset: Sequence[str] | None = None
    rights: str | None = None
    # The values of a ChartOfItem.
    chart: Sequence[str] | None = None


class OtherItems:
    """The items other than `label` that may be for its cluster. Few runs ask, so nothing is worked out before."""

    def __init__(self, all_items: Callable[[], Sequence[OtherItem]] = tuple, label: str = "") -> None:
        self._all = all_items
        self._label = label

    def completed_by(self, complete: Callable[[OtherItem], OtherItem]) -> OtherItems:
        """Return these items with what `complete` adds to each, once one is asked about."""
        return OtherItems(cache(lambda: list(map(complete, self._items))))

    @cached_property
    def declared(self) -> Identities:
        return Identities(identity for item in self._items for identity in item.objects)

    @cached_property
    def autoscaled(self) -> Identities:
        return Identities(identity for item in self._items for identity in item.autoscaled)

    def item_that_needs(self, ref: Ref) -> str | None:
        return next((item.label for item in self._items if ref.identity in map(tuple, item.needs)), None)

    def rights_given_by(self, ref: Ref) -> str | None:
        """Return the digest of the rights which the item that declares this kubeconfig gives its account."""
        return next((item.rights for item in self._items if ref.identity in map(tuple, item.objects)), None)

    def item_that_may_declare(self, ref: Ref) -> str | None:
        """Return an item that has a mistake, or that has objects of this kind whose names are not known yet."""
        for item in self._uncertain_items:
            if item.unnamed_kinds is None or ref.identity[:2] in map(tuple, item.unnamed_kinds):
                return item.label
        return None

    def set_that_dropped(self, ref: Ref, applyset_id: str | None) -> str | None:
        """Return the name of the set with this ApplySet, if that is an item and no longer declares the object."""
        name, declared = self._pruned_sets.get(applyset_id or "", (None, Identities(())))
        return None if ref in declared else name

    @cached_property
    def _items(self) -> list[OtherItem]:
        own = next((set(item.cluster_ids) for item in self._all() if item.label == self._label), set())
        others = (item for item in self._all() if item.label != self._label)
        return [item for item in others if not (own and item.cluster_ids) or own.intersection(item.cluster_ids)]

    @cached_property
    def _uncertain_items(self) -> list[OtherItem]:
        return [item for item in self._items if item.unnamed_kinds is None or item.unnamed_kinds]

    @cached_property
    def _pruned_sets(self) -> dict[str, tuple[str, Identities]]:
        return {item.applyset[1]: (item.applyset[0], Identities(item.objects)) for item in self._items if item.applyset}
