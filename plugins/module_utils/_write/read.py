"""Reads many objects in few requests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext
from http import HTTPStatus
from typing import Union

from .._client.errors import Refusal, unless_forbidden
from .._client.progress import in_parallel
from .._client.view import SharedView, View
from .._input.failure import Failure, about
from .._objects.resources import CRD, NAMESPACE, Object, Ref, Resource
from .context import Context
from .report import Outcome

# An object, None if it does not exist, or why it could not be read.
Reading = Union[Object, None, Failure]

# A list makes the server go through the whole namespace, so a few objects are cheaper one by one.
FEW = 4


def read_each(api: View, refs: Iterable[Ref], label_selector: str = "") -> dict[Ref, Reading]:
    """Read `refs`, going on past errors. The selector only saves requests: objects outside it are found too."""
    wanted = list(dict.fromkeys(refs))
    readings: dict[Ref, Reading] = {ref: _get(api, ref) for ref in wanted if not api.needs_request(ref)}
    # Only a read by name finds out that a plan cannot judge the object.
    is_listed = label_selector and not api.overlay.unknown
    if is_listed:
        for read_many in (_list_across_namespaces, _list_in_namespaces):
            readings.update(read_many(api, [ref for ref in wanted if ref not in readings], label_selector))
    rest = [ref for ref in wanted if ref not in readings]
    readings.update(zip(rest, in_parallel(lambda ref: _get(api, ref), rest)))
    return readings


def read_afresh(api: View, refs: Collection[Ref], label_selector: str = "") -> dict[Ref, Reading]:
    """Read `refs` as they are now, as each poll of a wait does."""
    api.require_own_reads()
    api.forget(refs)
    return read_each(api, refs, label_selector)


def read_ahead(api: View, refs: Iterable[Ref], label_selector: str) -> None:
    """Read `refs` in a batch now, so that the first read of each takes no request."""
    readings = read_each(api, refs, label_selector)
    api.read_ahead({ref: live for ref, live in readings.items() if not isinstance(live, Failure)})


def shared_list(
    context: Context, resource: Resource, labels: str = "", *, fields: str = "", metadata_only: bool = False
) -> dict[Ref, Object] | None:
    """Return a list across all namespaces, for which the items of a task share one request.

    Return None if the item has to read by itself, because its view shares no lists or it may not list.
    """
    if not isinstance(context.api, SharedView):
        return None

    def select() -> dict[Ref, Object] | None:
        try:
            found = context.api.select(resource, None, labels, fields=fields, metadata_only=metadata_only)
        except Failure:
            # Any fault but a lack of rights shows again in the item's own reads.
            return None
        return resource.by_ref(found)

    return context.session.once((resource, labels, fields), select)


def read_ahead_from_shared_lists(context: Context, refs: Iterable[Ref], labels: str = "", *, fields: str = "") -> None:
    """Let a shared list answer the next read of each of `refs` that it has."""
    for ref in filter(context.api.needs_request, refs):
        if live := (shared_list(context, ref.resource, labels, fields=fields) or {}).get(ref):
            context.api.read_ahead({ref: live})


def select_in(api: View, resource: Resource, namespaces: Collection[str], label_selector: str) -> list[Object]:
    """List the metadata of labelled objects: across all namespaces at once if they are many and that is allowed.

    This is for pruning, which deletes no CRD. So a list of CRDs may lag.
    """
    if len(namespaces) > FEW or not resource.namespaced:
        with unless_forbidden() if resource.namespaced else nullcontext():
            found = api.select(resource, None, label_selector, metadata_only=True, may_lag=resource == CRD)
            return [live for live in found if not resource.namespaced or live["metadata"]["namespace"] in namespaces]
    lists = in_parallel(lambda each: api.select(resource, each, label_selector, metadata_only=True), sorted(namespaces))
    return [live for found in lists for live in found]


def read_all(
    context: Context, refs: Sequence[Ref], label_selector: str = "", *, skips_unknown: bool = False
) -> dict[Ref, Object | None]:
    """Read `refs`, or end the task. A failed read is never taken for an absent object.

    With `skips_unknown`, a plan goes on without those that it cannot judge.
    """
    readings = read_each(context.api, refs, label_selector)
    report = context.report
    errors = [(ref, error) for ref in refs if isinstance(error := readings[ref], Failure)]
    if failed := [Outcome(ref, "failed", error=error) for ref, error in errors if not report.why_unknown(error)]:
        report.record_or_stop(failed)
    if errors and not skips_unknown:
        raise errors[0][1]
    return {ref: live for ref, live in readings.items() if not isinstance(live, Failure)}


def read(context: Context, ref: Ref) -> Object | None:
    return read_all(context, [ref])[ref]


def cluster_uid(api: View) -> str | None:
    """Return the uid of kube-system, by which a cluster is known, if these credentials may read it."""
    ref = NAMESPACE.named("kube-system")
    with about(ref):
        try:
            live = api.get(ref)
        except Refusal as refusal:
            # A proxy in front of the cluster words its refusal in its own way.
            if refusal.code != HTTPStatus.FORBIDDEN:
                raise
            return None
    return str(live["metadata"]["uid"]) if live else None


def is_future_input(context: Context, what: object, namespace: str | None) -> bool:
    """Say whether an input may be missing only because check mode has not really made its namespace, and warn if so."""
    if not (context.check_mode and namespace):
        return False
    ref = NAMESPACE.named(namespace)
    context.api.cache([ref])
    if _get(context.api, ref) is not None and not context.api.is_yet_to_be_made(ref):
        return False
    context.report.warn(f"{what} cannot be read before its namespace exists; check mode assumes that it will be there")
    return True


def _get(api: View, ref: Ref) -> Reading:
    try:
        return api.get(ref)
    except Failure as failure:
        return failure


def _list_across_namespaces(api: View, refs: list[Ref], label_selector: str) -> dict[Ref, Reading]:
    """Return the labelled objects of each kind that is wanted from many namespaces."""
    namespaces: dict[Resource, set[str | None]] = defaultdict(set)
    for ref in refs:
        namespaces[ref.resource].add(ref.namespace)

    def list_everywhere(resource: Resource) -> dict[Ref, Object]:
        try:
            found = api.select(resource, None, label_selector)
        except Failure:
            # Not everyone may list across namespaces. Any other fault shows again in the reads that follow.
            return {}
        return {resource.ref_of(live): live for live in found}

    spread = [resource for resource in namespaces if len(namespaces[resource]) > FEW]
    found = {ref: live for listed in in_parallel(list_everywhere, spread) for ref, live in listed.items()}
    return {ref: found[ref] for ref in refs if ref in found}


def _list_in_namespaces(api: View, refs: list[Ref], label_selector: str) -> dict[Ref, Reading]:
    groups: dict[object, list[Ref]] = defaultdict(list)
    for ref in refs:
        groups[ref.resource, ref.namespace].append(ref)
    large = [group for group in groups.values() if len(group) > FEW]
    lists = in_parallel(lambda group: _list(api, group, label_selector), large)
    return {ref: live for listed in lists for ref, live in listed.items()}


def _list(api: View, refs: list[Ref], label_selector: str) -> dict[Ref, Reading]:
    """Return what lists can tell. Whatever is left out has to be read by name."""
    resource, namespace, _ = refs[0]
    readings: dict[Ref, Reading] = {}
    try:
        labelled = {live["metadata"]["name"]: live for live in api.select(resource, namespace, label_selector)}
        readings.update((ref, labelled[ref.name]) for ref in refs if ref.name in labelled)
        if len(refs) - len(readings) > FEW and (names := api.names(resource, namespace)) is not None:
            readings.update((ref, None) for ref in refs if ref not in readings and ref.name not in names)
    except Refusal as refusal:
        if refusal.is_transient:
            return dict.fromkeys(refs, refusal)
    except Failure as failure:
        return dict.fromkeys(refs, failure)
    return readings
