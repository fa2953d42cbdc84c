"""What rotations in stages have in common: their state, and the pods and followers that each stage waits for.

A follower is an item with `issuer`, or a copy in another cluster. A rotation cannot see their pods, so each follower
writes into the Secret `NAME-followers` which stage has reached those.
"""

from __future__ import annotations

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from .._client.connection import cluster_ids
from .._client.errors import Refusal, unless_forbidden
from .._client.kubeconfig import KubeContext
from .._client.progress import in_parallel
from .._input import names, times
from .._input.failure import Failure, about
from .._input.limits import whole_number
from .._input.text import listed, to_base64
from .._objects.fieldsets import entries_of, fields_of
from .._objects.marks import FOLLOWERS_LABEL, KEEPER, STAGE_REACHED
from .._objects.resources import (
    BUILT_IN,
    POD,
    SECRET,
    WORKLOAD_KINDS,
    Object,
    Ref,
    Resource,
    annotate,
    annotations_of,
    dig,
    digest,
    labels_of,
    secret_data,
)
from .._objects.stored import Stored
from .._objects.workloads import inputs_of, workload_of
from .._write.change import once_for_each_read, run_or_stop
from .._write.context import Context, Params, other_cluster
from .._write.edit import Edit, set_entries
from .._write.read import cluster_uid
from .._write.report import Outcome
from .rollout import HeldBack, checksum_of_keys, wait_until_rolled
from .values import SecretEdit

WORKLOADS = [BUILT_IN["apps/v1", kind] for kind in WORKLOAD_KINDS]

State = TypeVar("State")

_LONGEST_SETTLING = 365 * 86400

# In the place of an entry that was taken away, since a restore would put back a key that is missing.
GONE = b"gone"


class Listing:
    """Lists what may use a rotation's value. A list that fails could hide something, and so holds the stage.

    Rotations that run side by side share lists. Each takes only a list that was requested after its previous one had
    arrived, so it sees the cluster in the same order as it would alone.
    """

    def __init__(self, context: Context) -> None:
        self._session = context.session
        self._since = time.monotonic()
        self.failures: list[str] = []

    def look_again(self) -> None:
        """Take no list that was begun before now, since a write or a wait has made it out of date."""
        self._since = time.monotonic()

    def everywhere(self, resources: Iterable[Resource], labels: str = "") -> dict[Ref, Object]:
        """Return the metadata alone."""
        return self._select([(resource, None) for resource in resources], labels)

    def within(self, resources: Iterable[Resource], namespaces: Sequence[str]) -> dict[Ref, Object]:
        return self._select([(resource, namespace) for resource in resources for namespace in namespaces], "")

    def _select(self, places: Sequence[tuple[Resource, str | None]], labels: str) -> dict[Ref, Object]:
        api, since, arrivals = self._session.api, self._since, [self._since]

        def select(place: tuple[Resource, str | None]) -> dict[Ref, Object]:
            resource, namespace = place

            def ask() -> tuple[dict[Ref, Object], float]:
                found = api.select(resource, namespace, labels, metadata_only=namespace is None)
                return resource.by_ref(found), time.monotonic()

            try:
                objects, arrived_at = self._session.once((place, labels), ask, since=since)
            except Failure as failure:
                self.failures.append(f"{resource.plural} cannot be listed in {namespace or 'the cluster'}: {failure}")
                return {}
            arrivals.append(arrived_at)
            return objects

        lists = in_parallel(select, places)
        self._since = max(arrivals)
        return {ref: live for found in lists for ref, live in found.items()}


class StageCheck(NamedTuple):
    """Checks whether a stage of a rotation has reached all pods, so that the next stage may start."""

    context: Context
    listing: Listing
    # All that holds the value, such as a CA's bundles and certificates, and the copies of those.
    objects: Mapping[Ref, Object | None]
    rolled: Sequence[Outcome]
    held_back: Sequence[HeldBack]

    def old_pods(self, changed: Collection[Ref], dropped: Sequence[Ref] = ()) -> list[Ref]:
        """Return the running pods that we do not roll, and that are older than the `changed` objects which they read.

        A pod that reads a `dropped` object never gets the new value, whenever it has started.
        """
        workloads = {each.ref for each in self.rolled}

        def is_old(ref: Ref, pod: Object) -> bool:
            inputs, created = (
                inputs_of(pod, ref.namespace).keys(),
                times.from_text(pod["metadata"]["creationTimestamp"]),
            )
            is_older = any(created <= self.written_at([each]) for each in inputs & changed)
            return bool(inputs & dropped or (is_older and workload_of(pod) not in workloads))

        return sorted(ref for ref, pod in self.running_pods(dropped).items() if is_old(ref, pod))

    def written_at(self, refs: Collection[Ref]) -> datetime:
        """Return when the data of these objects was last written, by the clock that also says when a pod was made."""
        if any(map(self.context.api.is_predicted, refs)):
            return times.now()
        entries = (entry for ref in refs for entry in entries_of(self.objects[ref]) if "f:data" in fields_of(entry))
        return max((times.from_text(entry["time"]) for entry in entries if entry.get("time")), default=times.now())

    def wait_until_rolled(self, timeout: float) -> str | None:
        """Wait until the workloads have rolled. Return what stands in the way, if anything does."""
        if self.held_back:
            return "; ".join(map(str, self.held_back))

        def pods_now() -> dict[Ref, Object]:
            self.listing.look_again()
            return self.running_pods()

        problems = wait_until_rolled(self.context, self.rolled, self.objects, pods_now, timeout)
        self.listing.look_again()
        return "; ".join([*problems, *self.listing.failures]) or None

    def running_pods(self, also_beside: Sequence[Ref] = ()) -> dict[Ref, Object]:
        pods = self.listing.within([POD], sorted({ref.namespace or "" for ref in (*self.objects, *also_beside)}))
        return {ref: pod for ref, pod in pods.items() if _may_have_read_its_files(pod)}


def _may_have_read_its_files(pod: Object) -> bool:
    phase = dig(pod, "status", "phase")
    return bool(phase == "Running" or (phase not in ("Succeeded", "Failed") and dig(pod, "spec", "nodeName")))


def reached_in(secret: Object | None) -> datetime | None:
    recorded = annotations_of(secret).get(STAGE_REACHED)
    with about(f"its annotation {STAGE_REACHED}"):
        return None if recorded is None else times.from_text(recorded)


def check_settle(seconds: object) -> int | None:
    return None if seconds is None else whole_number(seconds, "settle", 0, _LONGEST_SETTLING)


def why_pods_hold(old_pods: Sequence[Ref], reached: datetime | None, settle: int | None) -> str | None:
    """Say that the stage waits until these pods are gone. With `settle`, it waits only for that many seconds."""
    if not old_pods:
        return None
    problem = f"{listed(old_pods)}: not ours to renew, and started with the old value"
    if settle is None:
        return f"{problem}; restart it, or if it reloads its files, set settle"
    settled = (reached or times.now()) + timedelta(seconds=settle)
    return f"{problem}, so the stage lasts until {times.to_text(settled)}" if settled > times.now() else None


def fail_drift_if_held_for_a_day(context: Context, subject: object, obstacle: str, reached: datetime | None) -> None:
    if context.is_drift and reached and times.now() - reached > timedelta(days=1):
        context.report.fail(f"the rotation of {subject} has been held for more than a day: {obstacle}")


class Stages(NamedTuple):
    """The stages of one kind of rotation."""

    names: Sequence[str]
    # For each stage at which `rotate_until` can stop a rotation, what the user has to do next.
    to_go_on: Mapping[str, str]

    def next_step_for_user(self, stage: str, under_way: int, rotation: int, rotate_until: str) -> str | None:
        """Return what the user has to do before `stage` of the rotation `under_way` may end, if anything."""
        if stage == self.names[-1]:
            return None
        if rotation < under_way:
            return f"to go on, set rotation: {under_way}"
        return self.to_go_on[stage] if self.names.index(rotate_until) <= self.names.index(stage) else None


def report_pending(context: Context, stage: str | None) -> None:
    context.report.set_condition("Ready", "Pending", f"the rotation is at the stage {stage}", status=False)


class StateStore(ABC, Generic[State]):
    """The Secret with a rotation's state. Each step is a compare-and-swap, so runs at the same time take it once."""

    def __init__(
        self, context: Context, ref: Ref, parse: Callable[[Stored], State], keeper: str, data_keys: Collection[str]
    ) -> None:
        self._context = context
        self._ref = ref
        self._parse = parse
        self._keeper = keeper
        self._data_keys = data_keys
        self.live: Object | None = None

    @abstractmethod
    def _state_in(self, live: Object | None) -> State:
        """Return the state, or raise Failure if the task must not go on with it."""

    @abstractmethod
    def _put(self, state: State, draft: Object, live: Object | None) -> None:
        """Write the state into the Secret's draft."""

    def read(self) -> State:
        """Return the state as it is now."""
        with about(self._ref):
            return self._state_in(self._context.api.fresh(self._ref))

    def _step(self, passed: State, step: Callable[[State], State]) -> State:
        """Take a step from the state `passed`, unless another run has left that state already."""
        return self._write(lambda live: step(state) if (state := self._state_in(live)) == passed else state)

    def _write(self, next_state: Callable[[Object | None], State]) -> State:
        state_for = once_for_each_read(next_state)

        def revise(draft: Object, live: Object | None) -> None:
            self._put(state_for(live), draft, live)
            annotate(draft, {KEEPER: self._keeper})

        edit = SecretEdit(self._context, self._ref, self.live, revise, keeper=self._keeper)
        edit.own_keys = self._data_keys
        self.live = run_or_stop(self._context, edit).after
        return self._parse(Stored(self.live))


class Follower(NamedTuple):
    """One follower. A damaged entry reads as one that has not followed, and so holds the rotation."""

    # Its address, for messages.
    cluster: str = ""
    # The stage of the CA that has reached its objects, and since when. For a copy, a checksum of what it has copied.
    stage: str = ""
    since: str = ""
    # Whether that has reached its pods too.
    done: bool = False
    # For a copy, the keys that it takes.
    keys: Sequence[str] = ()

    @classmethod
    def of(cls, value: bytes) -> Follower:
        try:
            entry = cls(**json.loads(value))
            entry.reached(entry.stage)
            return entry._replace(keys=tuple(map(str, entry.keys)))
        except (ValueError, TypeError, AttributeError, Failure):
            return cls()

    def reached(self, stage: str) -> datetime | None:
        return times.from_text(self.since) if self.since and self.stage == stage else None

    def encode(self) -> bytes:
        return json.dumps({name: value for name, value in self._asdict().items() if value}).encode()


def followers_of(secret: Ref) -> Ref:
    """Return the Secret that has this one's followers."""
    return SECRET.named(f"{names.shorten(secret.name, 243)}-followers", secret.namespace)


def is_followers_record(live: Object | None) -> bool:
    return FOLLOWERS_LABEL in labels_of(live)


def entries_in(record: Object | None) -> dict[str, Follower]:
    values = secret_data(record) if is_followers_record(record) else {}
    return {key: Follower.of(value) for key, value in sorted(values.items()) if value.strip() != GONE}


def read_followers_record(context: Context, secret: Ref) -> Object | None:
    """Return the record of its followers. A refused read fails, since it does not show that there are none."""
    ref = followers_of(secret)
    with about(f"cannot tell whether it has followers, which takes get on {ref}"):
        return context.api.get(ref)


def described(entries: Mapping[str, Follower]) -> list[str]:
    return [f"{key} at {entry.cluster}" if entry.cluster else key for key, entry in entries.items()]


def why_followers_hold(context: Context, listing: Listing, secrets: Iterable[Ref], stage: str = "") -> str | None:
    """Name the followers of these Secrets whose pods lack the CA's `stage`, or the present value of what they copy."""
    records, reasons = listing.everywhere([SECRET], FOLLOWERS_LABEL), []
    for secret in sorted(ref for ref in secrets if ref.resource == SECRET and followers_of(ref) in records):
        entries, source = entries_in(context.api.fresh(followers_of(secret))), context.api.fresh(secret)
        awaited = {
            key: each
            for key, each in entries.items()
            if each.done is not True
            or each.stage != (checksum_of_keys(source, each.keys) if source and each.keys else stage)
        }
        if awaited:
            reasons.append(
                f"it waits for its followers {listed(described(awaited))}; run their items, or for one that is gone, "
                f"set its key in {followers_of(secret)} to gone"
            )
    return "; ".join(reasons) or None


class Registration:
    """One follower's entry in the record beside `secret`, which is in the cluster of `connection`.

    `option` is the one that has the connection, for messages.
    """

    def __init__(self, context: Context, secret: Ref, connection: Params | None, option: str, follower: str) -> None:
        self._context = context
        self._record = followers_of(secret)
        self._connection = connection
        self._option = option
        self._follower = names.shorten(follower, 200)
        self.has_written = False

    def revise(self, revised: Callable[[Follower | None], bytes | None]) -> Follower:
        """Store what `revised` makes of each read of the entry, unless that is None. Return the entry after that."""
        key = self._key

        def revise(draft: Object, live: Object | None) -> None:
            if secret_data(live) and not is_followers_record(live):
                raise Failure("it is someone else's, but the record of the followers needs its name")
            if value := revised(entries_in(live).get(key)):
                set_entries(draft, {key: to_base64(value)})
            # Keeps other modules from writing to it.
            annotate(draft, {KEEPER: annotations_of(draft).get(KEEPER, "followers")})

        with self._there() as there:
            outcome = Edit(there, self._record, there.api.fresh(self._record), revise, {FOLLOWERS_LABEL: "true"}).run()
            if outcome.error:
                raise outcome.error
            there.report.record([outcome])
        self.has_written |= outcome.changed
        return entries_in(outcome.after).get(key, Follower())

    def leave(self, *, is_known: bool = True) -> None:
        """Mark the follower as gone.

        Unless it `is_known` to have registered, credentials that may not read the record show that it has not.
        """
        key, is_registered = self._key, False
        with self._there() as there, nullcontext() if is_known else unless_forbidden():
            is_registered = key in entries_in(there.api.fresh(self._record))
        if is_registered:
            self.revise(lambda _entry: GONE)

    @cached_property
    def _key(self) -> str:
        """The follower's key in the record.

        It has an ID of its cluster, since pods reach every cluster at the same address.
        """
        if not self._connection:
            return self._follower
        api = self._context.api
        uid = self._context.session.once("the cluster's uid", lambda: cluster_uid(api))
        return f"{self._follower}.{(uid or digest(cluster_ids(KubeContext(api.cluster, {}))))[:8]}"

    @contextmanager
    def _there(self) -> Iterator[Context]:
        """Give the context in the record's cluster. The record is shared, so it gets none of this item's labels."""
        with other_cluster(self._context, self._connection, self._option) as there:
            try:
                with about(self._record):
                    yield replace(there, labels={}, annotations={}, take_over=False)
            except Refusal as refusal:
                if not refusal.lacks_permission:
                    raise
                raise Failure(
                    f"it has to register, so that rotations wait for it; give {self._option} the rights "
                    f"get, create and patch on {self._record}, which were forbidden"
                ) from None


def check_has_no_followers(secret: Ref, record: Object | None) -> None:
    """Raise Failure if the Secret must not be deleted, because its record of followers still has some."""
    if followers := entries_in(record):
        raise Failure(
            f"{secret} stays, because it has the followers {listed(described(followers))}; "
            "remove their items first, or drop those that are gone"
        )
