"""The one list of reasons not to delete or overwrite something. Every write to an existing object passes it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from .._input.failure import Failure
from .._objects.marks import DECLARED, KEEP_ANNOTATIONS, KEEPER
from .._objects.resources import SECRET, Object, Ref, annotations_of, controller_of
from .._objects.stored import Stored
from .context import Context

_IRREPLACEABLE_KINDS = (
    ("", "Namespace"),
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
)
_CLUSTER_API_TYPE = "cluster.x-k8s.io/secret"


class Act(Enum):
    OVERWRITE = auto()  # An apply, a takeover, a rotation, or any other change in place.
    RECREATE = auto()
    PRUNE = auto()  # Also `state: withdrawn`, and so `teardown`.
    DELETE = auto()  # A set's `state: absent`.
    DISCARD = auto()  # `state: absent` of a module that keeps a Secret.
    TEAR_DOWN = auto()  # The same, in `teardown`.


class Remedy(Enum):
    """What becomes of an object that leaves a set, or is torn down. For every other act, an objection is an error."""

    WITHDRAW = auto()
    KEEP = auto()
    FAIL = auto()


@dataclass(frozen=True)
class PlannedWrite:
    """A write to an existing object, or its deletion, as the guards see it."""

    act: Act
    context: Context
    ref: Ref
    live: Object
    # Of a Secret: the keys whose values an overwrite changes, and those that the task has the right to lose.
    replaced_keys: Collection[str] = ()
    own_keys: Collection[str] = ()
    # Who acts: a module that reserves Secrets (None if the act touches no reservation), or a set.
    keeper: str | None = None
    set_name: str | None = None
    is_borrowed: bool = False
    co_owners: Collection[str] = ()

    @property
    def lost_keys(self) -> set[str]:
        if self.ref.resource != SECRET:
            return set()
        if self.act is Act.OVERWRITE:
            return set(self.replaced_keys)
        return {key for key, value in Stored(self.live).data.items() if value}


class Guard(NamedTuple):
    """One reason not to write. `objection` gives the reason in words, or None if it does not apply."""

    name: str
    acts: Collection[Act]
    objection: Callable[[PlannedWrite], str | None]
    remedy: Remedy
    yields_to_take_over: bool = False


class Objection(NamedTuple):
    reason: str
    remedy: Remedy


def first_objection(planned: PlannedWrite) -> Objection | None:
    for guard in GUARDS:
        is_waived = guard.yields_to_take_over and planned.context.take_over
        if planned.act in guard.acts and not is_waived and (reason := guard.objection(planned)):
            return Objection(reason, guard.remedy)
    return None


def check(planned: PlannedWrite) -> None:
    if objection := first_objection(planned):
        raise Failure(objection.reason)


def check_may_change(context: Context, ref: Ref, live: Object) -> None:
    """Check a change in place that replaces none of a Secret's values."""
    check(PlannedWrite(Act.OVERWRITE, context, ref, live))


def is_irreplaceable(ref: Ref) -> bool:
    return ref.identity[:2] in _IRREPLACEABLE_KINDS


def _keep_annotation(planned: PlannedWrite) -> str | None:
    marked = [key for key, value in KEEP_ANNOTATIONS.items() if annotations_of(planned.live).get(key) == value]
    return f"it has the annotation {marked[0]}" if marked else None


def _shared(planned: PlannedWrite) -> str | None:
    return f"the set {_listed(planned.co_owners)} declares it too" if planned.co_owners else None


def _borrowed(planned: PlannedWrite) -> str | None:
    advice = "name the tool that did in take_over_from, or set take_over"
    return f"this set did not create it; {advice}" if planned.is_borrowed else None


def _irreplaceable_kind(planned: PlannedWrite) -> str | None:
    return f"a {planned.ref.resource.kind} is never deleted" if is_irreplaceable(planned.ref) else None


def _immutable_secret(planned: PlannedWrite) -> str | None:
    advice = "save what it holds, and delete it with kubectl"
    return f"it is immutable, so it may hold an identity; {advice}" if planned.live.get("immutable") else None


def _another_modules_secret(planned: PlannedWrite) -> str | None:
    annotations = annotations_of(planned.live)
    keeper = annotations.get(KEEPER) if planned.keeper is not None or planned.lost_keys else None
    is_theirs = keeper and keeper != planned.keeper
    return f"it belongs to the module {keeper}; use another Secret, or set take_over" if is_theirs else None


def _cluster_api_secret(planned: PlannedWrite) -> str | None:
    """Object to losing a value of Cluster API's own Secret.

    Cluster API does not always name a controller, and its kubeconfig may be the only way into the cluster.
    """
    is_ours = DECLARED in annotations_of(planned.live) or planned.set_name is not None
    if planned.lost_keys and planned.live.get("type") == _CLUSTER_API_TYPE and not is_ours:
        return "it is Cluster API's own kubeconfig; use another Secret, or set take_over"
    return None


def _write_once_value(planned: PlannedWrite) -> str | None:
    keys = planned.lost_keys - set(planned.own_keys)
    if keys and planned.act is Act.DISCARD:
        # The next guard says what to do about those.
        keys -= Stored(planned.live).foreign_keys
    if keys := keys and keys & Stored(planned.live).write_once_keys:
        return f"it holds the write-once keys {_listed(keys)}, which only a higher rotation replaces"
    return None


def _not_made_by_us(planned: PlannedWrite) -> str | None:
    is_theirs = DECLARED not in annotations_of(planned.live) or (
        planned.lost_keys and Stored(planned.live).foreign_keys
    )
    return "this collection did not make it, or one of its values" if is_theirs else None


def _foreign_keys(planned: PlannedWrite) -> str | None:
    keys = planned.lost_keys - set(planned.own_keys)
    return f"it stays, because it also holds {_listed(keys)}; delete it by hand if those can go" if keys else None


def _controller(planned: PlannedWrite) -> str | None:
    controller = controller_of(planned.live)
    context = planned.context
    if controller is None or (controller["kind"], controller["name"]) == context.former_owner:
        return None
    if context.owner and controller["uid"] == context.owner.uid:
        return None
    advice = "name that as the owner, or set take_over to change it anyway"
    return f"it is controlled by {controller['kind']} {controller['name']}; {advice}"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))


_DELETIONS = (Act.RECREATE, Act.PRUNE, Act.DELETE, Act.DISCARD, Act.TEAR_DOWN)
# The first objection decides. docs/reference/guarantees.md explains each.
GUARDS = (
    Guard("keep-annotation", [Act.PRUNE, Act.TEAR_DOWN], _keep_annotation, Remedy.KEEP),
    Guard("not-made-by-us", [Act.TEAR_DOWN], _not_made_by_us, Remedy.KEEP),
    Guard("shared", [Act.PRUNE, Act.DELETE], _shared, Remedy.WITHDRAW),
    Guard("borrowed", [Act.PRUNE], _borrowed, Remedy.WITHDRAW),
    Guard("irreplaceable-kind", _DELETIONS, _irreplaceable_kind, Remedy.KEEP),
    Guard("immutable-secret", [Act.DISCARD, Act.TEAR_DOWN], _immutable_secret, Remedy.KEEP),
    Guard("another-modules-secret", list(Act), _another_modules_secret, Remedy.KEEP, yields_to_take_over=True),
    Guard("cluster-api-secret", list(Act), _cluster_api_secret, Remedy.KEEP, yields_to_take_over=True),
    Guard("write-once-value", list(Act), _write_once_value, Remedy.KEEP),
    Guard("foreign-keys", _DELETIONS, _foreign_keys, Remedy.KEEP),
    Guard("controller", list(Act), _controller, Remedy.FAIL, yields_to_take_over=True),
    Guard("borrowed", [Act.RECREATE], _borrowed, Remedy.FAIL, yields_to_take_over=True),
)
