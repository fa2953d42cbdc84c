"""The items of one task, as they pass from the controller to the scheduler."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any, NamedTuple

from .._features.feature import Feature, Footprint, Spec
from .._objects.resources import NAMESPACE
from .._write.context import Params, Session
from .._write.other_items import OtherItem
from .execute import check_common


@dataclass
class Item:
    """One entry of `each`, or one item of a role's list."""

    # Such as `each[0]`, `workloads_items[0]` or `loki__workloads_items[0]`.
    label: str
    name: str | None
    namespace: str | None
    # Its options, with those that it gets from its task and its role.
    params: Params = field(default_factory=dict)
    # Why it cannot be run.
    error: str | None = None
    # None for a role's plain list, and for `each`.
    application: str | None = None
    # If the tags do not select it, it is there only for other items' `after` to name.
    is_selected: bool = True
    # Why it is not reached, if an item of its application has failed in an earlier task.
    stopped_by: str | None = None
    # Why a plan cannot judge it, if it needs the Vault password or the report of an item that is unknown.
    why_unknown: str | None = None
    is_validated: bool = False
    # Both are None until it has been parsed, and if it has a mistake.
    spec: Spec | None = None
    footprint: Footprint | None = None

    def validate(self, feature: Feature, *, no_log: bool) -> None:
        """Validate the options, unless that has been done. Raise Failure for a mistake."""
        if not self.is_validated:
            params = feature.operation.validate(self.params)
            check_common(feature.operation, params, no_log=no_log)
            self.params, self.is_validated = params, True

    def parse(self, feature: Feature) -> Spec:
        """Return the validated options parsed, which is done once. Raise Failure for a mistake."""
        self.spec = self.spec or feature.spec(self.params)
        return self.spec


class Batch(NamedTuple):
    """The items of one task."""

    items: Sequence[Item]
    # Whether the items are removed, which goes backwards.
    is_teardown: bool = False
    # For the sets of a playbook, the items of all its roles.
    other_items: Sequence[OtherItem] = ()
    gets_another_turn: bool = False
    is_drift: bool = False
    project_label: str | None = None

    def as_json(self) -> dict[str, Any]:
        """Return it for an ordinary module, which validates and checks the items for itself."""
        items = [
            [
                *(each.label, each.name, each.namespace, each.params if each.is_selected else {}, each.error),
                *(each.application, each.is_selected, each.stopped_by, each.why_unknown),
            ]
            for each in self.items
        ]
        return {**self._asdict(), "items": items}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Batch:
        items = starmap(Item, content["items"])
        other_items = starmap(OtherItem, content["other_items"])
        return cls(**content)._replace(items=list(items), other_items=list(other_items))


class ReadyItem(NamedTuple):
    """An item that is valid, and has its connection."""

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
