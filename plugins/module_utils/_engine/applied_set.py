"""A named set of applied objects, the marks that it leaves, and what it must never delete."""

from __future__ import annotations

from dataclasses import dataclass

from .._client.resources import SECRET, Object, Ref
from .fieldsets import owned_by
from .keep import Stored
from .objects import DOMAIN, MANAGER, dig

_IRREPLACEABLE_KINDS = (
    ("", "Namespace"),
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
)


@dataclass(frozen=True)
class AppliedSet:
    """Each set has its own field manager and marks, so that sets can declare different fields of one object."""

    name: str
    recreate: bool = False
    applyset_id: str | None = None

    @property
    def manager(self) -> str:
        return f"{MANAGER}/{self.name}"

    @property
    def label(self) -> str:
        """Lets one list find the set's objects, and no others."""
        return f"set.{DOMAIN}/{self.name}"

    @property
    def hash_annotation(self) -> str:
        return f"hash.{DOMAIN}/{self.name}"

    def why_irreplaceable(self, ref: Ref, live: Object, declared: Object | None) -> str | None:
        """Say why deleting the object would lose something that the manifests cannot bring back."""
        if ref.identity[:2] in _IRREPLACEABLE_KINDS:
            return f"a {ref.resource.kind} is never deleted"
        if ref.resource != SECRET:
            return None
        ours = {step[2:] for step in dig(owned_by(live, self.manager), "f:data") or ()}
        ours.update(key for key, value in (dig(declared, "data") or {}).items() if value)
        stored = Stored(live)
        others = {key for key, value in stored.data.items() if value and key not in ours} | stored.write_once_keys
        return f"it holds keys that the manifests did not give it: {', '.join(sorted(others))}" if others else None
