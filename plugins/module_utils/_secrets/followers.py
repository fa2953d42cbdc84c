"""The record of a Secret's followers, for which its rotations wait.

A follower is an item with `issuer`, or a copy in another cluster. A rotation cannot see their pods, so each follower
writes into the Secret `NAME-followers` which stage has reached those.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from .._client.connection import cluster_ids
from .._client.errors import Refusal, unless_forbidden
from .._client.kubeconfig import KubeContext
from .._input import names, times
from .._input.failure import Failure, about
from .._input.text import listed, to_base64
from .._objects.marks import FOLLOWERS_LABEL, KEEPER
from .._objects.resources import SECRET, Object, Ref, annotate, annotations_of, digest, labels_of, secret_data
from .._write.context import Context, Params, other_cluster
from .._write.edit import Edit, set_entries
from .._write.read import cluster_uid
from .rollout import checksum_of_keys
from .rotation import Listing

# In the place of an entry that was taken away, since a restore would put back a key that is missing.
GONE = b"gone"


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
    records = listing.everywhere([SECRET], FOLLOWERS_LABEL)
    reasons = []
    for secret in sorted(ref for ref in secrets if ref.resource == SECRET and followers_of(ref) in records):
        entries = entries_in(context.api.fresh(followers_of(secret)))
        source = context.api.fresh(secret)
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
