"""Passes on what the pods have found on their nodes and cannot mend."""

from __future__ import annotations

from collections import defaultdict

from ..._client.api import selector
from ..._failure import Failure
from ..._input.wording import listed
from ..._objects.metadata import dig, is_being_deleted
from ..._objects.resources import POD, Object, Ref
from ..._task.context import Task

_PREFIX = "warning: "
_MOST_NODES = 5


def warn_of_nodes(task: Task, ref: Ref, live: Object | None) -> None:
    if live is None or not dig(live, "status", "currentNumberScheduled"):
        return
    try:
        pods = task.api.select(POD, ref.namespace, selector(live["spec"]["selector"]["matchLabels"]))
    except Failure as failure:
        task.report.warn(f"{ref}: cannot tell whether a node ignores the CAs: {failure}")
        return
    nodes: dict[str, set[str]] = defaultdict(set)
    for pod in pods:
        if _is_current(pod, live):
            for warning in _warnings(pod):
                nodes[warning].add(pod["spec"]["nodeName"])
    for warning, names in nodes.items():
        noun = "node" if len(names) == 1 else "nodes"
        task.report.warn(f"{ref}: on {noun} {listed(sorted(names), _MOST_NODES)}: {warning}")


def _is_current(pod: Object, daemon_set: Object) -> bool:
    owners = [owner["uid"] for owner in dig(pod, "metadata", "ownerReferences") or ()]
    return dig(daemon_set, "metadata", "uid") in owners and not is_being_deleted(pod)


def _warnings(pod: Object) -> list[str]:
    """Return the warnings in the pod's termination message. Its script ends whenever they change."""
    ends = (
        dig(status, "state", "terminated") or dig(status, "lastState", "terminated")
        for status in dig(pod, "status", "containerStatuses") or ()
    )
    lines = (line for end in ends for line in (dig(end, "message") or "").splitlines())
    return [line.removeprefix(_PREFIX) for line in lines if line.startswith(_PREFIX)]
