"""One view of a cluster, which answers every read: the live objects, under what check mode has predicted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._input.text import from_base64, to_base64
from .._objects.metadata import NOT_YET_KNOWN, dig, is_selected
from .._objects.resources import SECRET, Object, Ref, Resource
from .api import Api
from .transport import Transport

# What the server gives an object, and a prediction may lack.
_SERVER_SET = ("uid", "resourceVersion", "generation", "managedFields")


@dataclass
class Overlay:
    """All that check mode has predicted so far. It stays empty in a real run."""

    # By each cluster's URL, the objects as the real run would leave them. None for one that it would delete.
    clusters: dict[str, dict[Ref, Object | None]] = field(default_factory=dict, repr=False)
    # The values in them that the real run would make differently, such as a new password.
    made_up: set[bytes] = field(default_factory=set, repr=False)

    def as_json(self) -> list[Any]:
        objects = [[url, *ref, after] for url, predicted in self.clusters.items() for ref, after in predicted.items()]
        return [objects, list(map(to_base64, self.made_up))]

    def add_json(self, content: list[Any]) -> None:
        objects, made_up = content
        for url, resource, namespace, name, after in objects:
            self.clusters.setdefault(url, {})[Ref(Resource(*resource), namespace, name)] = after
        self.made_up.update(map(from_base64, made_up))


class View(Api):
    def __init__(self, transport: Transport, overlay: Overlay) -> None:
        super().__init__(transport)
        self.overlay = overlay
        self._predicted = overlay.clusters.setdefault(self.url, {})
        # Objects that were read before they were asked for. Each answers one `get`, unless it is remembered.
        self._read: dict[Ref, Object | None] = {}
        self._remembered: set[Ref] = set()

    def get(self, ref: Ref) -> Object | None:
        """Return the object, perhaps as a batch has read it a while ago. None if it does not exist."""
        if ref in self._predicted or ref not in self._read:
            return self.fresh(ref)
        return self._read[ref] if ref in self._remembered else self._read.pop(ref)

    def fresh(self, ref: Ref) -> Object | None:
        """Return the object as it is now."""
        if ref in self._predicted:
            return self._predicted[ref]
        live = super().get(ref)
        self.note(ref, live)
        return live

    def select(
        self,
        resource: Resource,
        namespace: str | None,
        labels: str = "",
        *,
        fields: str = "",
        metadata_only: bool = False,
    ) -> list[Object]:
        """Return the objects as they are now. Only the server can judge `fields`, so no prediction matches those."""
        found = super().select(resource, namespace, labels, fields=fields, metadata_only=metadata_only)
        predicted = self._predicted_in(resource, namespace)
        if not predicted:
            return found
        live = (each for each in found if resource.ref_of(each) not in predicted)
        return [*live, *(each for each in predicted.values() if each and not fields and is_selected(each, labels))]

    def names(self, resource: Resource, namespace: str | None) -> set[str] | None:
        names = super().names(resource, namespace)
        predicted = self._predicted_in(resource, namespace)
        if names is None or not predicted:
            return names
        return (names - {ref.name for ref in predicted}) | {ref.name for ref, after in predicted.items() if after}

    def needs_request(self, ref: Ref) -> bool:
        return ref not in self._predicted and ref not in self._read

    def read_ahead(self, readings: Mapping[Ref, Object | None]) -> None:
        self._read.update(readings)

    def remember(self, refs: Iterable[Ref]) -> None:
        """Let every `get` of these go by their last read or write, since many items may ask for them."""
        self._remembered.update(refs)

    def note(self, ref: Ref, live: Object | None) -> None:
        """Take in what the server has just said of the object."""
        if ref in self._remembered:
            self._read[ref] = live
        else:
            self.forget([ref])

    def forget(self, refs: Iterable[Ref]) -> None:
        for ref in refs:
            self._read.pop(ref, None)

    def predict(self, ref: Ref, after: Object | None, before: Object | None) -> None:
        """Take in what check mode says of the object. `before` is None for a new one, whose uid is not known."""
        if after is not None:
            exists = before and not self.is_yet_to_be_made(ref)
            known = (
                before["metadata"] if before and exists else dict.fromkeys(("uid", "resourceVersion"), NOT_YET_KNOWN)
            )
            metadata = {**{key: known[key] for key in _SERVER_SET if key in known}, **after["metadata"]}
            defaults = {"type": "Opaque"} if ref.resource == SECRET else {}
            after = {**defaults, **after, "metadata": {**metadata, "uid": known["uid"]}}
        self._predicted[ref] = after

    def predictions(self) -> dict[Ref, Object | None]:
        """Return a copy, since other threads add to them."""
        return self._predicted.copy()

    def is_predicted(self, ref: Ref) -> bool:
        return ref in self._predicted

    def is_yet_to_be_made(self, ref: Ref) -> bool:
        """Say whether the object exists only in check mode's predictions."""
        return bool(dig(self._predicted.get(ref), "metadata", "uid") == NOT_YET_KNOWN)

    def _predicted_in(self, resource: Resource, namespace: str | None) -> dict[Ref, Object | None]:
        predicted = self.predictions().items()
        return {
            ref: after for ref, after in predicted if ref.resource == resource and namespace in (None, ref.namespace)
        }
