"""Brings a new value to the pods that read it: checksums in pod templates, restarts, and waiting for those."""

from __future__ import annotations

import hashlib
import hmac
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._client.progress import in_parallel
from .._input import names
from .._input.failure import Failure, about
from .._input.text import listed, to_base64
from .._objects.marks import MANAGED_BY_US, RESTART_MANAGER
from .._objects.resources import (
    BUILT_IN,
    NOT_YET_KNOWN,
    POD,
    SECRET,
    WORKLOAD_KINDS,
    Object,
    Ref,
    Resource,
    annotations_of,
    dig,
    digest,
    is_being_deleted,
    secret_data,
    with_annotations,
    without_keys,
)
from .._objects.stored import Stored, json_annotation
from .._objects.workloads import (
    checksum_key,
    checksum_subject,
    checksums_in,
    inputs_of,
    is_workload,
    pod_annotations,
    with_pod_annotations,
    workload_of,
)
from .._write.change import Update, run_all
from .._write.context import Context
from .._write.guards import check_may_change
from .._write.read import read_all
from .._write.report import Outcome, Report
from .._write.wait import wait_until_gone, wait_until_ready
from .adoption import NOT_FINISHED, adopted_checksums
from .keep import Kept


def checksum_of(context: Context, ref: Ref, live: Object) -> str:
    """Return the checksum of a Secret or a ConfigMap.

    One that the real run would work out differently begins with NOT_YET_KNOWN. The rest still tells two values apart.
    """
    live = (context.api.is_predicted(ref) and context.api.get(ref)) or live
    if ref.resource == SECRET:
        checksum = _keyed_hash(live, context.checksummed_data(live))
        values = list(secret_data(live).values())
        is_unknown = context.api.is_yet_to_be_made(ref)
    else:
        sections = [live.get(section) or {} for section in ("data", "binaryData")]
        checksum = digest(sections)
        values = [text.encode(errors="replace") for section in sections for text in section.values()]
        is_unknown = False
    return NOT_YET_KNOWN + checksum if is_unknown or any(map(context.is_placeholder, values)) else checksum


def checksum_of_keys(secret: Object, keys: Collection[str]) -> str:
    return _keyed_hash(secret, {key: value for key, value in secret_data(secret).items() if key in keys})


def _keyed_hash(secret: Object, data: Mapping[str, bytes]) -> str:
    """Return a hash keyed with the Secret's uid, which no result shows, so a log is no help in guessing a value."""
    message = json_annotation({key: to_base64(value) for key, value in data.items()})
    return hmac.new(secret["metadata"]["uid"].encode(), message.encode(), hashlib.sha256).hexdigest()


class HeldBack(NamedTuple):
    workload: Ref
    cause: str
    pods: list[str]
    # Such as `Secret database`.
    values: list[str]

    def __str__(self) -> str:
        values, pods = listed(self.values), listed(self.pods)
        return f"{self.workload}: the old {values} is still in its pods {pods}, because {self.cause}"


def report_held_back(
    context: Context, outcomes: Iterable[Outcome], keys: Collection[str] | None = None
) -> list[HeldBack]:
    """Warn of the pods that keep an old value, and return them. Go by the checksums `keys`, or else by all.

    Only a workload whose strategy holds pods back costs a request.
    """
    holding: dict[str, dict[Ref, Object]] = defaultdict(dict)
    for each in outcomes:
        if each.after and is_workload(each.ref) and why_pods_stay(each.after) and _checksums(each.after, keys):
            holding[each.ref.namespace or ""][each.ref] = each.after
    found: list[HeldBack] = []
    for namespace, workloads in holding.items():
        try:
            pods = context.api.select(POD, namespace, fields=NOT_FINISHED, metadata_only=True)
        except Failure as failure:
            context.report.warn(f"{listed(workloads)}: cannot tell whether its pods keep an old value: {failure}")
            continue
        found += filter(None, (_held_back(ref, live, pods, keys) for ref, live in workloads.items()))
    for held in found:
        context.report.warn(str(held))
        entry = {"workload": str(held.workload), "pods": held.pods, "message": str(held)}
        context.report.values.setdefault("held_back", []).append(entry)
    return found


def _held_back(ref: Ref, workload: Object, pods: Iterable[Object], keys: Collection[str] | None) -> HeldBack | None:
    checksums = _checksums(workload, keys)
    old = {
        pod["metadata"]["name"]: differing
        for pod in pods
        if workload_of(pod) == ref and not is_being_deleted(pod) and _stays(pod, workload)
        if (differing := [key for key, checksum in checksums.items() if annotations_of(pod).get(key) != checksum])
    }
    values = sorted({str(checksum_subject(key)) for differing in old.values() for key in differing})
    return HeldBack(ref, why_pods_stay(workload) or "", sorted(old), values) if old else None


def _checksums(workload: Object, keys: Collection[str] | None) -> dict[str, str]:
    annotations = pod_annotations(workload).items()
    return {key: value for key, value in annotations if checksum_subject(key) and (keys is None or key in keys)}


def _stays(pod: Object, workload: Object) -> bool:
    """Say whether the workload's strategy leaves the pod as it is. A partition holds back only the first pods."""
    ordinal = pod["metadata"]["name"].rpartition("-")[2]
    first = dig(workload, "spec", "ordinals", "start") or 0
    return not (_partition(workload) and ordinal.isdecimal()) or int(ordinal) - first < _partition(workload)


def workload_refs(workloads: Sequence[Mapping[str, str]], namespace: str) -> list[Ref]:
    """Return the workloads that the option `restart` names."""
    named = {(each["kind"], names.NAME.check(each["name"], "the name to restart")) for each in workloads}
    return [BUILT_IN["apps/v1", kind].named(name, namespace) for kind, name in sorted(named)]


def read_consumers(context: Context, refs: Sequence[Ref]) -> dict[Ref, Object]:
    """Return the workloads to restart that exist, or raise Failure if one must not be changed.

    Call this before `keep`, so that no value is rotated under a workload that cannot be restarted.
    """
    if not refs:
        return {}
    consumers = {}
    for ref, live in sorted(read_all(context, refs, MANAGED_BY_US).items()):
        if live is None:
            context.report.warn(
                f"{ref} does not exist, so it was not restarted; if it should exist, check its name in restart"
            )
            continue
        with about(f"{ref} cannot be restarted"):
            check_may_change(context, ref, live)
        consumers[ref] = live
    return consumers


def restart_consumers(context: Context, kept: Kept, consumers: Mapping[Ref, Object]) -> str | None:
    """Keep the Secret's checksum in the workloads' pod templates. Return it, unless check mode cannot know it."""
    outcomes = roll(context, consumers, {kept.ref: kept.live}, dict.fromkeys(consumers, (kept.ref,)), may_adopt=True)
    report_held_back(context, outcomes, [checksum_key(kept.ref)])
    checksum = checksum_of(context, kept.ref, kept.live)
    return None if checksum.startswith(NOT_YET_KNOWN) else checksum


def roll(
    context: Context,
    workloads: Mapping[Ref, Object],
    inputs: Mapping[Ref, Object],
    listed: Mapping[Ref, Collection[Ref]],
    *,
    may_adopt: bool = False,
) -> list[Outcome]:
    """Renew each workload's checksums of `inputs` in one write: those that it has, and those `listed` for it.

    With `may_adopt`, a first checksum restarts no pod that is new enough. A rotation does not go by times.
    """
    by_key = {(ref.namespace, checksum_key(ref)): ref for ref in inputs}
    changes = []
    for ref, live in workloads.items():
        carried = (by_key[ref.namespace, key] for key in checksums_in(live) if (ref.namespace, key) in by_key)
        if used := {*carried, *listed.get(ref, ())} & inputs.keys():
            changes.append(_restart(context, ref, live, {each: inputs[each] for each in used}, may_adopt=may_adopt))
    outcomes = run_all(changes)
    context.report.record(outcomes)
    return outcomes


class _Restart(Update):
    def run(self) -> Outcome:
        """Wait for the task's other items first. Many logins may roll one server, and would keep losing races."""
        with self.context.session.lock_for(self.ref):
            return super().run()


def _restart(context: Context, ref: Ref, workload: Object, inputs: dict[Ref, Object], *, may_adopt: bool) -> Update:
    """Return the change that gives the workload the checksums of `inputs`."""
    checksums = {checksum_key(each): checksum_of(context, each, found) for each, found in inputs.items()}

    def lacks_them(live: Object | None) -> bool:
        return bool(live) and not (is_being_deleted(live) or checksums.items() <= checksums_in(live).items())

    def with_them(live: Object | None) -> Object | None:
        # The inputs are read again after each read of the workload, so that no slow run puts back an older checksum.
        if not context.check_mode:
            for each in inputs:
                if not (present := context.api.fresh(each)) or not present.get("data"):
                    raise Failure(f"{each} lost its value during the run; run again")
                inputs[each] = present
                checksums[checksum_key(each)] = checksum_of(context, each, present)
        adopted = adopted_checksums(context, ref, live, checksums, inputs if may_adopt else {})
        in_template = without_keys(checksums, adopted)
        return live and with_pod_annotations(with_annotations(live, adopted) if adopted else live, in_template)

    return _Restart(context, ref, workload, with_them, only_if=lacks_them, manager=RESTART_MANAGER)


def wait_until_rolled(
    context: Context,
    rolled: Sequence[Outcome],
    inputs: Collection[Ref],
    running_pods: Callable[[], Mapping[Ref, Object]],
    timeout: float,
) -> list[str]:
    """Wait for the workloads, and then for their old pods, which still serve while they stop. Return what is not over.

    Check mode judges once, as they are now, those that it has not pretended to change.
    """
    if context.check_mode:
        rolled = [each for each in rolled if not context.api.is_predicted(each.ref)]
        timeout = 0
    if not rolled:
        return []
    waiter = replace(context, report=Report(), check_mode=False)
    workloads = wait_until_ready(waiter, rolled, timeout)
    keys = set(map(checksum_key, inputs))

    def is_old(pod: Object) -> bool:
        workload = workload_of(pod)
        if workload not in workloads:
            return False
        wanted = pod_annotations(workloads[workload])
        carried = keys.intersection(wanted)
        # A template that has the value itself has no checksum of it.
        return any(annotations_of(pod).get(key) != wanted[key] for key in carried) if carried else is_being_deleted(pod)

    if not waiter.report.error:
        wait_until_gone(waiter, {ref: pod for ref, pod in running_pods().items() if is_old(pod)}, timeout)
    return waiter.report.error.splitlines()


def consumers_of(context: Context, secrets: Mapping[Ref, Object | None]) -> dict[Ref, list[str] | None]:
    """Return each Secret's consumers, or None where the workloads may not be listed."""
    workloads = _workloads_in(context, {ref.namespace or "" for ref in secrets})
    users: dict[Ref | tuple[str, str], set[str]] = defaultdict(set)
    for namespace, found in workloads.items():
        for workload in found or ():
            name = f"{workload['kind']} {workload['metadata']['name']}"
            for used in _used_by(workload, namespace):
                users[used].add(name)
    for ref, live in secrets.items():
        for source in Stored(live).sources:
            users[source].add(str(ref))

    def consumers(ref: Ref) -> list[str] | None:
        namespace = ref.namespace or ""
        return None if workloads[namespace] is None else sorted(users[ref] | users[namespace, checksum_key(ref)])

    return {ref: consumers(ref) for ref in secrets}


def _used_by(workload: Object, namespace: str) -> Iterator[Ref | tuple[str, str]]:
    """Yield what its pods read, and the keys of its checksums, among which are those of `restart`."""
    yield from inputs_of(workload, namespace)
    yield from ((namespace, key) for key in checksums_in(workload))


def _workloads_in(context: Context, namespaces: Iterable[str]) -> dict[str, list[Object] | None]:
    def select(place: tuple[Resource, str]) -> list[Object] | None:
        try:
            return context.api.select(*place)
        except Failure as failure:
            context.report.warn(f"the consumers in {place[1]} are unknown: {failure}")
            return None

    kinds = (*(BUILT_IN["apps/v1", kind] for kind in WORKLOAD_KINDS), BUILT_IN["batch/v1", "CronJob"])
    places = [(resource, namespace) for namespace in namespaces for resource in kinds]
    workloads: dict[str, list[Object] | None] = {namespace: [] for _, namespace in places}
    for (_, namespace), found in zip(places, in_parallel(select, places)):
        so_far = workloads[namespace]
        workloads[namespace] = None if found is None or so_far is None else [*so_far, *found]
    return workloads


def why_pods_stay(workload: Object) -> str | None:
    if dig(workload, "spec", "paused"):
        return "it is paused; resume it"
    if dig(workload, "spec", "updateStrategy", "type") == "OnDelete":
        return "its updateStrategy is OnDelete; delete them"
    return f"its partition is {_partition(workload)}; lower that" if _partition(workload) else None


def _partition(workload: Object) -> int:
    return int(dig(workload, "spec", "updateStrategy", "rollingUpdate", "partition") or 0)
