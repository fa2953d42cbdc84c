"""The view of a cluster through which every read goes, with all that check mode has predicted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .._input.failure import Unknown
from .._input.text import from_base64, to_base64
from .._objects.marks import MANAGER, SET_LABEL_START
from .._objects.resources import (
    CONFIG_MAP,
    NAMESPACE,
    NOT_YET_KNOWN,
    SECRET,
    Object,
    Ref,
    Resource,
    dig,
    is_selected,
    labels_of,
)
from .api import Api
from .errors import Refusal, unless_forbidden
from .transport import Request, Transport

_INPUTS = (SECRET, CONFIG_MAP)


# What the server gives an object, and a prediction may lack.
_SERVER_SET = ("uid", "resourceVersion", "generation", "managedFields")


@dataclass
class Overlay:
    """All that check mode has predicted so far. It stays empty in a real run."""

    # Whether it is that of the playbook `plan`, which lists what it cannot judge and goes on.
    is_for_plan: bool = False
    # By each cluster's URL, the objects as the real run would leave them. None for one that it would delete.
    clusters: dict[str, dict[Ref, Object | None]] = field(default_factory=dict, repr=False)
    # The values in them that the real run would make differently, such as a new password.
    placeholders: set[bytes] = field(default_factory=set, repr=False)
    # The Secrets and ConfigMaps whose future a plan cannot tell, in any cluster: by name, and by their sets' labels.
    unknown: set[str] = field(default_factory=set)
    # Whether a plan has met passwords that it cannot read, and so cannot mask.
    lacks_passwords: bool = False

    @property
    def has_unknown_set(self) -> bool:
        return any(each.startswith(SET_LABEL_START) for each in self.unknown.copy())

    def mark_as_unknown(self, refs: Iterable[Ref], set_name: str | None = None) -> None:
        """Make whatever later depends on these objects, or on those of the set, unknown too."""
        self.unknown.update(str(ref) for ref in refs if ref.resource in _INPUTS)
        if set_name:
            self.unknown.add(f"{SET_LABEL_START}{set_name}")

    def check_is_known(self, ref: Ref, live: Object | None) -> None:
        if self.unknown and ref.resource in _INPUTS and not self.unknown.isdisjoint([str(ref), *labels_of(live)]):
            raise Unknown(f"{ref} is unknown")

    def as_json(self) -> list[Any]:
        objects = [[url, *ref, after] for url, predicted in self.clusters.items() for ref, after in predicted.items()]
        return [
            self.is_for_plan,
            self.lacks_passwords,
            objects,
            list(map(to_base64, self.placeholders)),
            list(self.unknown),
        ]

    def add_json(self, content: list[Any]) -> None:
        is_for_plan, lacks_passwords, objects, placeholders, unknown = content
        self.is_for_plan |= is_for_plan
        self.lacks_passwords |= lacks_passwords
        for url, resource, namespace, name, after in objects:
            self.clusters.setdefault(url, {})[Ref(Resource(*resource), namespace, name)] = after
        self.placeholders.update(map(from_base64, placeholders))
        self.unknown.update(unknown)


class View(Api):
    """Answers every read of a cluster: with the live objects, or with what check mode has predicted for them."""

    def __init__(self, transport: Transport, overlay: Overlay) -> None:
        super().__init__(transport)
        self.overlay = overlay
        self._predicted = overlay.clusters.setdefault(self.url, {})
        # Objects that were read before they were asked for. Each answers one `get`, unless it is cached.
        self._read: dict[Ref, Object | None] = {}
        self._cached: set[Ref] = set()

    def get(self, ref: Ref) -> Object | None:
        """Return the object, perhaps as a batch has read it a while ago. None if it does not exist."""
        if ref in self._predicted or ref not in self._read:
            return self.fresh(ref)
        live = self._read[ref] if ref in self._cached else self._read.pop(ref)
        self.overlay.check_is_known(ref, live)
        return live

    def fresh(self, ref: Ref) -> Object | None:
        """Return the object as it is now."""
        live = self._predicted.get(ref)
        if ref not in self._predicted:
            with self._unless_namespace_is_missing(ref.namespace):
                live = super().get(ref)
            self.update_cache(ref, live)
        self.overlay.check_is_known(ref, live)
        return live

    def select(
        self,
        resource: Resource,
        namespace: str | None,
        labels: str = "",
        *,
        fields: str = "",
        metadata_only: bool = False,
        may_lag: bool = False,
    ) -> list[Object]:
        """Return the objects as they are now. Only the server can judge `fields`, so no prediction matches those."""
        found = []
        with self._unless_namespace_is_missing(namespace):
            found = super().select(
                resource, namespace, labels, fields=fields, metadata_only=metadata_only, may_lag=may_lag
            )
        predicted = self._predicted_in(resource, namespace)
        if not predicted:
            return found
        live = (each for each in found if resource.ref_of(each) not in predicted)
        return [*live, *(each for each in predicted.values() if each and not fields and is_selected(each, labels))]

    def names(self, resource: Resource, namespace: str | None, *, may_lag: bool = False) -> set[str] | None:
        names = super().names(resource, namespace, may_lag=may_lag)
        predicted = self._predicted_in(resource, namespace)
        if names is None or not predicted:
            return names
        return (names - {ref.name for ref in predicted}) | {ref.name for ref, after in predicted.items() if after}

    def require_own_reads(self) -> None:
        """Say that the item is about to wait or to run a program, which it must not do on shared lists."""

    def for_shared_lists(self) -> SharedView:
        view = SharedView(self._transport, self.overlay)
        view.discovery = self.discovery
        return view

    def needs_request(self, ref: Ref) -> bool:
        return ref not in self._predicted and ref not in self._read

    def read_ahead(self, readings: Mapping[Ref, Object | None]) -> None:
        self._read.update(readings)

    def cache(self, refs: Iterable[Ref]) -> None:
        """Let every `get` of these go by their last read or write, since many items may ask for them."""
        self._cached.update(refs)

    def update_cache(self, ref: Ref, live: Object | None) -> None:
        """Take in what the server has just said of the object."""
        if ref in self._cached:
            self._read[ref] = live
        else:
            self.forget([ref])

    def forget(self, refs: Iterable[Ref]) -> None:
        for ref in refs:
            self._read.pop(ref, None)

    def predict(self, ref: Ref, after: Object | None, before: Object | None, /) -> None:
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

    def lacks_namespace(self, namespace: str) -> bool:
        """Say whether the cluster is known not to have the namespace, whatever check mode has predicted."""
        with unless_forbidden():
            return super().get(NAMESPACE.named(namespace)) is None
        return False

    def may_read_secrets(self, namespace: str) -> bool:
        with unless_forbidden():
            super().get(SECRET.named(MANAGER, namespace))
            return True
        return False

    @contextmanager
    def _unless_namespace_is_missing(self, namespace: str | None) -> Iterator[None]:
        """In a plan, let a forbidden read find nothing if its namespace does not exist, and so has no objects."""
        try:
            yield
        except Refusal as refusal:
            is_forbidden = self.overlay.is_for_plan and refusal.lacks_permission
            if not (is_forbidden and namespace and self.lacks_namespace(namespace)):
                # Not every run may list across namespaces, and none needs to in order to know its own passwords.
                self.overlay.lacks_passwords |= (
                    bool(is_forbidden and namespace) and refusal.denied_resource == SECRET.plural
                )
                raise

    def _predicted_in(self, resource: Resource, namespace: str | None) -> dict[Ref, Object | None]:
        predicted = self.predictions().items()
        return {
            ref: after for ref, after in predicted if ref.resource == resource and namespace in (None, ref.namespace)
        }


class NeedsOwnReads(BaseException):
    """Ends an item's check against shared lists. It is no Exception, so that nothing reports it as an error."""


class SharedView(View):
    """The view in which a task's items share lists, which may be some seconds old.

    It can only show that an item has nothing to do. An item that would write or wait starts again, with its own reads.
    """

    def require_own_reads(self) -> None:
        raise NeedsOwnReads

    def predict(self, _ref: Ref, _after: Object | None, _before: Object | None, /) -> None:
        raise NeedsOwnReads

    def _send(self, resource: Resource, request: Request) -> Object:
        if request.method != "GET":
            raise NeedsOwnReads
        return super()._send(resource, request)
