"""Finds an item's objects anywhere in the target, and tells them from the copies that a restore tool has made."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from ..._client.api import selector
from ..._client.parallel import in_parallel
from ..._manifests.apply.declaration import Declaration
from ..._manifests.manifest import Manifest, normalize
from ..._manifests.manifest_set import ManifestSet
from ..._manifests.ownership import is_copy
from ..._manifests.targets import Target
from ..._objects.managers import applied_by
from ..._objects.marks import PLACE, TOKEN_OF
from ..._objects.metadata import annotations_of, place_of
from ..._objects.resources import SECRET, SERVICE_ACCOUNT, Object, Ref
from ..._task.context import Task
from .account import CLUSTER_ROLE_BINDING, ROLE_BINDING, Account

# The capital keeps it apart from every set that a user can name.
SET_PREFIX = "Access."


def find_members(task: Task, account: Account) -> list[Ref]:
    """Return the accounts and bindings that the item has made."""
    manifest_set = ManifestSet(SET_PREFIX + account.item)
    declared = {account.ref.identity[1:], *((each["kind"], *place_of(each).split("/")) for each in account.bindings)}

    def is_original(ref: Ref, live: Object) -> bool:
        if ref.identity[1:] in declared or not ref.namespace:
            return True
        if (is_marked_as_copy := is_copy(manifest_set, live)) is not None:
            return not is_marked_as_copy
        return _fits_its_hash(task, manifest_set, account, ref, live)

    kinds = (SERVICE_ACCOUNT, ROLE_BINDING, CLUSTER_ROLE_BINDING)
    found = in_parallel(lambda kind: kind.by_ref(task.api.select(kind, None, manifest_set.label)), kinds)
    return [ref for each in found for ref in _originals(task, each, is_original)]


def find_anchors(task: Task, account: Account, members: Iterable[Ref]) -> dict[Ref, Object]:
    """Return the Secrets that the item's tokens are bound to. Those of release 1.1.0 are beside one of its accounts."""
    homes = {ref.namespace for ref in (account.ref, *members) if ref.resource == SERVICE_ACCOUNT}

    def is_original(ref: Ref, live: Object) -> bool:
        place = annotations_of(live).get(PLACE)
        return place == place_of(live) if place else ref.namespace in homes

    found = task.api.select(SECRET, None, selector({TOKEN_OF: account.item}))
    return _originals(task, SECRET.by_ref(found), is_original)


def _fits_its_hash(task: Task, manifest_set: ManifestSet, account: Account, ref: Ref, live: Object) -> bool:
    """Judge what release 1.1.0 applied. Its mark names no place, but its hash covers the namespace."""
    # Whoever has edited a field owns it now.
    unedited = account.grant if ref.resource == ROLE_BINDING else {}
    body = normalize({**unedited, **applied_by(manifest_set.manager, ref, live)})
    as_applied = replace(task, labels={}, annotations={})
    return Declaration(as_applied, manifest_set, Target(ref, Manifest(body))).is_reapplied(live)


def _originals(
    task: Task, found: Mapping[Ref, Object], is_original: Callable[[Ref, Object], bool]
) -> dict[Ref, Object]:
    originals = {ref: live for ref, live in found.items() if is_original(ref, live)}
    for ref in found.keys() - originals.keys():
        task.report.warn(f"{ref} has this item's marks, but seems to be a copy, so it stays; delete it if it can go")
    return originals
