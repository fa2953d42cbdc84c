"""Gives a running workload its first checksums without a restart, if its pods already have what those stand for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime

from .._client.api import Api, selector
from .._client.errors import unless_forbidden
from .._input import times
from .._objects.fieldsets import ManagerEntry, entries_of, fields_of
from .._objects.marks import DATA_CHANGED_AT
from .._objects.resources import POD, Object, Ref, annotations_of, dig, is_being_deleted
from .._objects.workloads import checksum_key, checksum_subject, checksums_in, inputs_of, pod_annotations, workload_of
from .._write.context import Context

NOT_FINISHED = "status.phase!=Failed,status.phase!=Succeeded"

_GONE = "gone"
_DATA = ("data", "binaryData")


def adopted_checksums(
    context: Context,
    ref: Ref,
    live: Object | None,
    checksums: Mapping[str, str],
    inputs: Mapping[Ref, Object],
    *,
    is_taken_over: bool = False,
) -> dict[str, str]:
    """Return those of the `checksums` that go on the workload itself. The others go into its pod template.

    One stays there for as long as it is right. A new one goes there if it is of one of the `inputs`, and no pod is
    older than that object's data. A workload without pods is spared only if it `is_taken_over` from another tool.
    """
    in_template = pod_annotations(live)
    present = checksums_in(live)
    adopted = {key: value for key, value in checksums.items() if key not in in_template and present.get(key) == value}
    new = {each: found for each, found in inputs.items() if checksum_key(each) not in present}
    if live and any(map(checksum_subject, in_template)):
        # It is ours already. An optional input may have appeared in the second in which a pod started without it.
        new = {each: found for each, found in new.items() if inputs_of(live, ref.namespace).get(each)}
    if live is None or not new:
        return adopted
    starts = _starts_of_pods(context, ref, live)
    if starts is None or not (starts or is_taken_over):
        return adopted
    for each, found in new.items():
        changed_at = _data_changed_at_before_this_run(context, each, found)
        if changed_at and all(changed_at <= start for start in starts):
            adopted[checksum_key(each)] = checksums[checksum_key(each)]
    return adopted


def checksums_of_gone(live: Object | None, missing: Iterable[Ref]) -> dict[str, str]:
    """Return what goes into the pod template for optional inputs that a workload was adopted with, and that are gone.

    Others lose their checksum, which rolls the pods. These have none there to lose.
    """
    in_template = pod_annotations(live)
    keys = map(checksum_key, missing)
    return {key: _GONE for key in keys if key in checksums_in(live) and in_template.get(key, _GONE) == _GONE}


def data_changed_at(live: Object) -> datetime | None:
    """Return the latest time at which a Secret's or a ConfigMap's values can have changed, if its managers tell.

    A manager's time is that of its last write to any field. But whoever changes a value takes it from the other
    managers, so a value is at least as old as the earliest time among them. That does not hold for `stringData`.
    """
    entries = [each for each in entries_of(live) if each.get("time")]
    moments = [live["metadata"]["creationTimestamp"]]
    for section, key in ((each, key) for each in _DATA for key in live.get(each) or ()):
        owners, as_text = (
            [_time_of(each, live) for each in entries if _owns(each, field, key)] for field in (section, "stringData")
        )
        if not (owners or as_text):
            return None
        moments += [*sorted(owners)[:1], *as_text]
    return times.from_text(max(moments))


def has_same_data(one: Object | None, other: Object | None) -> bool:
    return all((dig(one, section) or {}) == (dig(other, section) or {}) for section in _DATA)


def _owns(entry: ManagerEntry, *path: str) -> bool:
    return dig(fields_of(entry), *(f"f:{step}" for step in path)) is not None


def _time_of(entry: ManagerEntry, live: Object) -> str:
    has_taken_over = _owns(entry, "metadata", "annotations", DATA_CHANGED_AT)
    return str(annotations_of(live)[DATA_CHANGED_AT] if has_taken_over else entry["time"])


def _data_changed_at_before_this_run(context: Context, ref: Ref, found: Object) -> datetime | None:
    """Return None if this run changes the data, which check mode has done only in its predictions."""
    if any(
        each.ref == ref and each.changed and not has_same_data(each.before, each.after)
        for each in context.report.outcomes
    ):
        return None
    stored = Api.get(context.api, ref) if context.api.is_predicted(ref) else found
    return data_changed_at(stored) if stored and has_same_data(stored, found) else None


def _starts_of_pods(context: Context, ref: Ref, live: Object) -> list[datetime] | None:
    """Return when each of the workload's pods was created. None if they may not be listed."""
    labels = selector(dig(live, "spec", "selector", "matchLabels") or {})
    with unless_forbidden():
        pods = context.api.select(POD, ref.namespace, labels, fields=NOT_FINISHED, metadata_only=True)
        running = (pod for pod in pods if workload_of(pod) == ref and not is_being_deleted(pod))
        return [times.from_text(pod["metadata"]["creationTimestamp"]) for pod in running]
    return None
