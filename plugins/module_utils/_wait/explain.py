"""Finds out from pods and Events why a workload is not ready."""

from __future__ import annotations

from .._client.api import Api, selector
from .._failure import Failure
from .._input.wording import shortened
from .._objects.metadata import annotations_of, dig, is_being_deleted, labels_of
from .._objects.resources import EVENT, POD, Object, Ref

_MOST_PODS = 20


def with_explanation(api: Api, ref: Ref, live: Object | None, problem: str) -> str:
    return "; ".join([f"{ref}: {problem}", *_explain(api, ref, live)])


def _explain(api: Api, ref: Ref, live: Object | None) -> list[str]:
    """Return what can be learned with the permissions at hand, which may be nothing."""
    labels = dig(live, "spec", "selector", "matchLabels") if ref.resource.group in ("apps", "batch") else None
    if live is None or not ref.namespace:
        return []
    try:
        pods = api.select(POD, ref.namespace, selector(labels)) if labels else [live] if ref.resource == POD else []
    except Failure:
        pods = []
    warnings = _latest_warnings(api, ref.namespace)
    lagging = [(pod, state) for pod in pods if (state := _lag(pod, live))]
    notes = [
        f"pod {pod['metadata']['name']}{_place(pod)} {state}{_with_cause(pod, warnings)}" for pod, state in lagging
    ]
    notes = shortened(notes, _MOST_PODS)
    own = [warnings.get(live["metadata"]["uid"])]
    own += [
        each.get("message") for each in dig(live, "status", "conditions") or () if dig(each, "type") == "ReplicaFailure"
    ]
    return notes or list(filter(None, own))


def _latest_warnings(api: Api, namespace: str) -> dict[str, str]:
    try:
        events = api.select(EVENT, namespace, fields="type=Warning")
    except Failure:
        return {}
    events.sort(key=lambda event: event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])
    return {event["involvedObject"].get("uid"): " ".join(event.get("message", "").split()) for event in events}


def _lag(pod: Object, workload: Object) -> str | None:
    generation = annotations_of(workload).get("deprecated.daemonset.template.generation")
    if is_being_deleted(pod):
        return "is still terminating"
    if generation and labels_of(pod).get("pod-template-generation") != generation:
        return "is not updated"
    conditions = {each["type"]: each["status"] for each in dig(pod, "status", "conditions") or ()}
    return None if conditions.get("Ready") == "True" or dig(pod, "status", "phase") == "Succeeded" else "is not ready"


def _place(pod: Object) -> str:
    # A DaemonSet's pod names its node in an affinity until it is scheduled.
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution") or {}
    pinned = (
        field["values"][0] for term in required.get("nodeSelectorTerms", ()) for field in term.get("matchFields", ())
    )
    node = pod["spec"].get("nodeName") or next(pinned, None)
    return f" on node {node}" if node else ""


def _with_cause(pod: Object, warnings: dict[str, str]) -> str:
    statuses = [*(dig(pod, "status", "initContainerStatuses") or ()), *(dig(pod, "status", "containerStatuses") or ())]
    waiting: Object = next(filter(None, (dig(status, "state", "waiting") for status in statuses)), {})
    causes = filter(None, (waiting.get("reason"), waiting.get("message") or warnings.get(pod["metadata"]["uid"])))
    return "".join(f": {cause}" for cause in causes)
