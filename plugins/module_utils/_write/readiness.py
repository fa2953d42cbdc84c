"""Says whether an object is ready, and finds out from its pods and Events why it is not."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .._client.api import Api, selector
from .._input import pointers
from .._input.failure import Failure
from .._input.text import shortened
from .._objects.resources import (
    DAEMON_SET,
    EVENT,
    JOB,
    POD,
    REVISION,
    Object,
    ObjectRule,
    Ref,
    annotations_of,
    dig,
    is_being_deleted,
    labels_of,
)

_NOT_OBSERVED = "its controller has not seen the latest change"

_MOST_PODS = 20


def why_not_ready(ref: Ref, live: Object | None) -> str | None:
    """Return None if the object is ready. Raise Failure if it never will be."""
    if live is None or (is_being_deleted(live) and not job_result(ref, live)):
        return "it has been deleted"
    return why_not_observed(ref, live) or _RULES.get(ref.identity[:2], _any_kind)(live)


def why_not_observed(ref: Ref, live: Object) -> str | None:
    observed = _observed_generation(live.get("status"))
    must_be_observed = ref.resource.group == "apps" or observed is not None
    return _NOT_OBSERVED if must_be_observed and observed != live["metadata"].get("generation", observed) else None


def why_lacks_condition(live: Object, kind: str) -> str | None:
    condition = condition_of(live, kind)
    if _is_outdated(live, condition):
        return _NOT_OBSERVED
    if condition.get("status") == "True":
        return None
    return f"it is not {kind}" + (f" ({_describe(condition)})" if condition else " yet")


def why_no_pod_exists(ref: Ref, live: Object | None) -> str | None:
    """Judge a workload by whether it has a pod, however that is doing."""
    if live is None:
        return None
    if ref.resource == DAEMON_SET:
        wanted = dig(live, "status", "desiredNumberScheduled")
        created = dig(live, "status", "currentNumberScheduled")
    else:
        wanted = live["spec"]["replicas"]
        created = dig(live, "status", "replicas")
    return why_not_observed(ref, live) or ("it has no pod" if wanted and not created else None)


def has_pods_to_update(ref: Ref, live: Object) -> bool:
    """Say whether a StatefulSet or a DaemonSet has yet to end the change from an earlier template."""
    if ref.resource == DAEMON_SET:
        return bool(_why_daemons_not_updated(live))
    has_two_revisions = dig(live, "status", "currentRevision") != dig(live, "status", "updateRevision")
    # The two become one when all pods are updated and ready, which a partition or OnDelete may never bring about.
    updates_all = _replicas_to_update(live) == live["spec"]["replicas"]
    return has_two_revisions and (updates_all or bool(_why_replicas_not_updated(live)))


def job_result(ref: Ref, live: Object) -> str | None:
    """Return `Complete` or `Failed` for a Job that has finished."""
    results = ("Complete", "Failed") if ref.resource == JOB else ()
    return next((kind for kind in results if condition_of(live, kind).get("status") == "True"), None)


def condition_of(live: Object, kind: str) -> dict[str, Any]:
    conditions = dig(live, "status", "conditions")
    return next((each for each in conditions if dig(each, "type") == kind), {}) if isinstance(conditions, list) else {}


def _describe(condition: dict[str, Any]) -> str:
    return ": ".join(str(condition[key]) for key in ("reason", "message") if condition.get(key)) or "no reason given"


def _observed_generation(status: object) -> int | None:
    """Return it as a number, or None. Some controllers write it as text, and some put a hash there."""
    text = str(dig(status, "observedGeneration"))
    return int(text) if re.fullmatch(r"-?[0-9]{1,7}", text) else None


def _is_outdated(live: Object, condition: dict[str, Any]) -> bool:
    observed = _observed_generation(condition)
    return observed is not None and 0 < observed < live["metadata"].get("generation", observed)


def _fail_on(live: Object, kind: str, status: str) -> None:
    condition = condition_of(live, kind)
    if condition.get("status") == status and not _is_outdated(live, condition):
        raise Failure(_describe(condition))


def _count(live: Object, wanted: int, **fields: str) -> str | None:
    for state, field in fields.items():
        if (count := dig(live, "status", field) or 0) < wanted:
            return f"{count} of {wanted} pods are {state}"
    return None


def _why_daemons_not_updated(live: Object) -> str | None:
    is_by_hand = dig(live, "spec", "updateStrategy", "type") == "OnDelete"
    return _count(live, 0 if is_by_hand else live["status"]["desiredNumberScheduled"], updated="updatedNumberScheduled")


def _daemon_set(live: Object) -> str | None:
    wanted = live["status"]["desiredNumberScheduled"]
    return _why_daemons_not_updated(live) or _count(live, wanted, ready="numberReady", available="numberAvailable")


def _deployment(live: Object) -> str | None:
    if condition_of(live, "Progressing").get("reason") == "ProgressDeadlineExceeded":
        _fail_on(live, "Progressing", "False")
    wanted = live["spec"]["replicas"]
    problem = _count(live, wanted, updated="updatedReplicas", ready="readyReplicas", available="availableReplicas")
    has_old_template = live["status"].get("replicas", 0) > live["status"].get("updatedReplicas", 0)
    if live["spec"].get("paused") and (has_old_template or (wanted and REVISION not in annotations_of(live))):
        raise Failure("it is paused, so its pods are not rolled out; resume it, or do not wait")
    return problem or ("old pods are still running" if live["status"].get("replicas", 0) > wanted else None)


def _replicas_to_update(live: Object) -> int:
    wanted = live["spec"]["replicas"]
    strategy = live["spec"]["updateStrategy"]
    return 0 if strategy["type"] == "OnDelete" else int(wanted - (dig(strategy, "rollingUpdate", "partition") or 0))


def _why_replicas_not_updated(live: Object) -> str | None:
    return _count(live, _replicas_to_update(live), updated="updatedReplicas")


def _stateful_set(live: Object) -> str | None:
    return _why_replicas_not_updated(live) or _count(live, live["spec"]["replicas"], ready="readyReplicas")


def _job(live: Object) -> str | None:
    _fail_on(live, "Failed", "True")
    return why_lacks_condition(live, "Complete")


def _pod(live: Object) -> str | None:
    phase = dig(live, "status", "phase")
    if phase == "Failed":
        raise Failure("the pod has failed")
    return None if phase == "Succeeded" else why_lacks_condition(live, "Ready")


def _crd(live: Object) -> str | None:
    _fail_on(live, "NamesAccepted", "False")
    return why_lacks_condition(live, "Established")


def _claim(live: Object) -> str | None:
    return None if dig(live, "status", "phase") == "Bound" else "it is not bound to a volume"


def _service(live: Object) -> str | None:
    is_pending = live["spec"]["type"] == "LoadBalancer" and not dig(live, "status", "loadBalancer", "ingress")
    return "its load balancer has no address" if is_pending else None


def _any_kind(live: Object) -> str | None:
    _fail_on(live, "Stalled", "True")
    return why_lacks_condition(live, "Ready") if condition_of(live, "Ready") else None


_RULES: dict[tuple[str, str], Callable[[Object], str | None]] = {
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Pod"): _pod,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _crd,
    ("apiregistration.k8s.io", "APIService"): lambda live: why_lacks_condition(live, "Available"),
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "Deployment"): _deployment,
    ("apps", "ReplicaSet"): lambda live: _count(live, live["spec"]["replicas"], ready="readyReplicas"),
    ("apps", "StatefulSet"): _stateful_set,
    ("batch", "Job"): _job,
}


def with_explanation(api: Api, ref: Ref, live: Object | None, problem: str) -> str:
    return "; ".join([f"{ref}: {problem}", *_explain(api, ref, live)])


def _explain(api: Api, ref: Ref, live: Object | None) -> list[str]:
    """Return what can be learned with these permissions, which may be nothing."""
    labels = dig(live, "spec", "selector", "matchLabels") if ref.resource.group in ("apps", "batch") else None
    if live is None or not ref.namespace:
        return []
    pods = [live] if ref.resource == POD else []
    if labels:
        with suppress(Failure):
            pods = api.select(POD, ref.namespace, selector(labels))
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


@dataclass(frozen=True)
class WaitFor(ObjectRule):
    condition: str | None
    path: str | None
    value: object

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> WaitFor:
        condition = options["condition"]
        path = options["path"]
        value = options["value"]
        if bool(condition) == bool(path) or (condition and value is not None):
            raise Failure("it takes either condition or path, and value goes only with path")
        if path:
            pointers.parse(path)
        return cls(options["kind"], options["name"], condition, path, value)
