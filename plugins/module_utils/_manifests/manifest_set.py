"""A named set of applied objects: its options, and the names of the marks that it leaves."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._input import names
from .._input.pointers import Pointer
from .._objects.managers import owned_by
from .._objects.marks import PART_OF, SET_MANAGER_PREFIX, SET_PREFIXES
from .._objects.metadata import annotations_of, dig, labels_of
from .._objects.resources import Object, Ref
from .._objects.rules import Ignore, WaitFor


@dataclass(frozen=True)
class ManifestSet:
    """Each set has its own field manager and marks, so that sets can declare different fields of one object."""

    name: str
    applyset_id: str | None = None
    recreate: bool = False
    patch: bool = False
    # None refuses a patch that would drop entries which others have put into a list.
    append: bool | None = None
    run_jobs_once: bool = False
    restart_on_change: bool = False
    # Whether pods are applied even though a Secret or a ConfigMap that they need is missing.
    expects_inputs: bool = False
    # For a workload that has no checksums of ours yet, those for which it gets none, so that its pods stay.
    adopted_checksums: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    take_over_from: Sequence[str] = ()
    ignore: Sequence[Ignore] = ()
    wait: bool = False
    wait_for: Sequence[WaitFor] = ()
    # How long one stage may wait for another.
    timeout: float = 300
    # Set where `beside_namesake` has changed the name.
    given_name: str = ""

    def beside_namesake(self, live: Object | None) -> ManifestSet:
        """Return the set under a name of its own, if a pruned set of this name in another namespace has the object."""
        if not (self.applyset_id and live):
            return self
        labels = labels_of(live)
        holds_the_label = dig(owned_by(live, self.manager), "f:metadata", "f:labels", f"f:{PART_OF}") is not None
        first_id = labels.get(self.second_part_of_label) or (labels.get(PART_OF) if holds_the_label else None)
        if first_id == self.applyset_id:
            return self
        # The capital keeps it apart from every set that a user can name.
        sign = hashlib.sha256(self.applyset_id.encode()).hexdigest()[:8]
        renamed = replace(self, name=f"{names.shorten(self.name, 49)}.Also.{sign}", given_name=self.name)
        return renamed if first_id or renamed.hash_annotation in annotations_of(live) else self

    def awaits(self, ref: Ref) -> bool:
        return self.wait or any(rule.covers(ref) for rule in self.wait_for)

    def ignored_in(self, ref: Ref) -> list[Pointer]:
        return [pointer for rule in self.ignore if rule.covers(ref) for pointer in rule.fields]

    @property
    def manager(self) -> str:
        return f"{SET_MANAGER_PREFIX}{self.name}"

    @property
    def label(self) -> str:
        """Lets one list find the set's objects, and no others."""
        return f"{SET_PREFIXES['set']}/{self.given_name or self.name}"

    @property
    def second_part_of_label(self) -> str:
        """Stands in for the ApplySet's label on an object that another ApplySet has labelled."""
        return f"{SET_PREFIXES['also-part-of']}/{self.name}"

    @property
    def hash_annotation(self) -> str:
        return f"{SET_PREFIXES['hash']}/{self.name}"

    @property
    def own_annotation(self) -> str:
        return f"{SET_PREFIXES['own']}/{self.name}"

    @property
    def borrowed_annotation(self) -> str:
        """Holds the field set of what the set has overridden."""
        return f"{SET_PREFIXES['borrowed']}/{self.name}"

    @property
    def appended_annotation(self) -> str:
        return f"{SET_PREFIXES['appended']}/{self.name}"

    @property
    def marks(self) -> list[str]:
        return [f"{prefix}/{self.name}" for prefix in SET_PREFIXES.values()]
