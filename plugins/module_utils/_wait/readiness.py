"""Says whether an object is ready, and if not, why."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from .._failure import Failure
from .._objects.metadata import REVISION, annotations_of, dig, is_being_deleted
from .._objects.resources import DAEMON_SET, JOB, Object, Ref

_NOT_OBSERVED = "its controller has not seen the latest change"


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
        wanted, created = dig(live, "status", "desiredNumberScheduled"), dig(live, "status", "currentNumberScheduled")
    else:
        wanted, created = live["spec"]["replicas"], dig(live, "status", "replicas")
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
    wanted, strategy = live["spec"]["replicas"], live["spec"]["updateStrategy"]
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
