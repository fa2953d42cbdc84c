"""The entries of `each` and the items of a role, on their way from the controller to their operation."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from .._jobs.job import Footprint
from .._objects.resources import NAMESPACE
from .._task.context import Session
from .._task.neighbours import Neighbour
from .._task.operation import Params


class Item(NamedTuple):
    # Such as `each[0]` or `workloads_items[0]`.
    label: str
    name: str | None
    namespace: str | None
    # With a footprint, they have been validated and checked.
    params: Params
    footprint: Footprint | None = None
    # Why it cannot be run.
    error: str | None = None


class Batch(NamedTuple):
    """The items of one task."""

    items: Sequence[Item]
    # Whether the items are removed, which goes backwards.
    is_teardown: bool = False
    # For the sets of a playbook, the items of all its roles.
    neighbours: Sequence[Neighbour] = ()
    gets_another_turn: bool = False
    is_drift: bool = False

    def as_json(self) -> dict[str, Any]:
        return self._replace(items=[item._replace(footprint=None) for item in self.items])._asdict()

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Batch:
        batch = cls(**content)
        return batch._replace(
            items=[Item(*each) for each in batch.items], neighbours=[Neighbour(*each) for each in batch.neighbours]
        )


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
        return [*refs, *footprint.shares, *([(url, footprint.applyset)] if footprint.applyset else ())]
