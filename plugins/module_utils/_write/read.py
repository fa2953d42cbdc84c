"""Reads many objects in few requests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, Union

from .._client.api import Api
from .._client.errors import Refusal
from .._client.transport import PARALLEL_REQUESTS
from .._failure import Failure
from .._objects.resources import NAMESPACE, Object, Ref
from .._task.context import Task
from .._task.report import Outcome

# An object, None if it does not exist, or why it could not be read.
Reading = Union[Object, None, Failure]

# A list makes the server go through the whole namespace, so a few objects are cheaper one by one.
_FEW = 4

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        return list(pool.map(work, items))


def read_each(api: Api, refs: Iterable[Ref], label_selector: str = "") -> dict[Ref, Reading]:
    """Read `refs`, going on past errors. The selector only saves requests: objects outside it are found too."""
    groups: dict[object, list[Ref]] = defaultdict(list)
    for ref in refs:
        groups[ref.resource, ref.namespace].append(ref)

    def read_group(group: list[Ref]) -> dict[Ref, Reading]:
        return {group[0]: _get(api, group[0])} if len(group) == 1 else _list(api, group, label_selector)

    listed = [group for group in groups.values() if label_selector and len(group) > _FEW]
    single = [[ref] for group in groups.values() if not (label_selector and len(group) > _FEW) for ref in group]
    readings = {ref: live for found in in_parallel(read_group, listed + single) for ref, live in found.items()}
    missed = [ref for group in listed for ref in group if ref not in readings]
    readings.update(zip(missed, in_parallel(lambda ref: _get(api, ref), missed)))
    return readings


def read_all(task: Task, refs: Sequence[Ref], label_selector: str = "") -> dict[Ref, Object | None]:
    """Read `refs`, or end the task. A failed read is never taken for an absent object."""
    readings = read_each(task.api, refs, label_selector)
    errors = [(ref, error) for ref in refs if isinstance(error := readings[ref], Failure)]
    task.report.record(Outcome(ref, "failed", error=error) for ref, error in errors)
    if errors:
        task.report.stop_if_failed()
    return {ref: live for ref, live in readings.items() if not isinstance(live, Failure)}


def read(task: Task, ref: Ref) -> Object | None:
    return read_all(task, [ref])[ref]


def is_future_input(task: Task, what: object, namespace: str | None) -> bool:
    """In check mode, an input may be missing only because an earlier task has not really made its namespace."""
    if not (task.check_mode and namespace):
        return False
    if namespace not in task.known_namespaces:
        task.known_namespaces[namespace] = _get(task.api, NAMESPACE.named(namespace)) is not None
    if not task.known_namespaces[namespace]:
        task.report.warn(f"{what} cannot be read before its namespace exists; check mode assumes that it will be there")
    return not task.known_namespaces[namespace]


def _get(api: Api, ref: Ref) -> Reading:
    try:
        return api.get(ref)
    except Failure as failure:
        return failure


def _list(api: Api, refs: list[Ref], label_selector: str) -> dict[Ref, Reading]:
    """Return what lists can tell. Whatever is left out has to be read by name."""
    resource, namespace, _ = refs[0]
    readings: dict[Ref, Reading] = {}
    try:
        labelled = {live["metadata"]["name"]: live for live in api.select(resource, namespace, label_selector)}
        readings.update((ref, labelled[ref.name]) for ref in refs if ref.name in labelled)
        if len(refs) - len(readings) > _FEW and (names := api.names(resource, namespace)) is not None:
            readings.update((ref, None) for ref in refs if ref not in readings and ref.name not in names)
    except Refusal as refusal:
        if refusal.is_transient:
            return dict.fromkeys(refs, refusal)
    except Failure as failure:
        return dict.fromkeys(refs, failure)
    return readings
