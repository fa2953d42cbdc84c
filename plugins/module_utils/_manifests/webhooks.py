"""Holds back a set's webhooks until the pods that serve them exist, since a webhook can block its own pod."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .._failure import Failure
from .._objects.metadata import dig
from .._objects.resources import SERVICE, WORKLOAD_KINDS, Object, Ref
from .._task.context import Task
from .._task.report import Outcome
from .._wait.readiness import why_no_pod_exists
from .._wait.wait import wait_until

_LONGEST_WAIT_SECONDS = 60


def wait_for_servers(task: Task, configuration: Object, applied: Mapping[Ref, Outcome], timeout: float) -> None:
    """Raise Failure if a workload of the set that serves this webhook configuration gets no pod."""
    servers = _servers(configuration, applied)
    seen = {each.ref: each.after for each in servers}
    if not wait_until(task, seen, why_no_pod_exists, min(timeout, _LONGEST_WAIT_SECONDS)):
        raise Failure("it was not applied, because it could block the pods that serve it from being created")


def _servers(configuration: Object, applied: Mapping[Ref, Outcome]) -> Iterable[Outcome]:
    webhooks = configuration.get("webhooks")
    references = [dig(each, "clientConfig", "service") for each in webhooks] if isinstance(webhooks, list) else []
    services = {SERVICE.named(str(dig(each, "name")), str(dig(each, "namespace"))) for each in references}
    for service in services & applied.keys():
        selector = dig(applied[service].after, "spec", "selector")
        for ref, outcome in applied.items():
            labels = dig(outcome.after, "spec", "template", "metadata", "labels") or {}
            is_near = ref.resource.kind in WORKLOAD_KINDS and not ref.resource.is_custom
            if is_near and ref.namespace == service.namespace and selector and selector.items() <= labels.items():
                yield outcome
