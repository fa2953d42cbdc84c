"""Whether a workload's replicas are an autoscaler's to decide."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..._client.api import Api
from ..._client.errors import unless_forbidden
from ..._objects.metadata import dig
from ..._objects.resources import BUILT_IN, Object, Ref
from ..._task.neighbours import Identities, Identity

_AUTOSCALER = BUILT_IN["autoscaling/v2", "HorizontalPodAutoscaler"]


def scale_targets(objects: Iterable[Object], namespace: str) -> Iterator[Identity]:
    """Yield what the autoscalers among `objects` scale. KEDA's have the same field, and its defaults are used."""
    for obj in objects:
        target = dig(obj, "spec", "scaleTargetRef")
        if isinstance(target, dict):
            group = str(target.get("apiVersion") or "apps/v1").rpartition("/")[0]
            place = dig(obj, "metadata", "namespace") or namespace
            yield group, str(target.get("kind") or "Deployment"), str(place), str(target.get("name"))


def may_have_autoscaler(api: Api, ref: Ref) -> bool:
    """Say whether the cluster has an autoscaler for the workload. If we may not list those, there may be one."""
    if not ref.namespace:
        return False
    with unless_forbidden():
        return ref in Identities(scale_targets(api.select(_AUTOSCALER, ref.namespace), ref.namespace))
    return True
