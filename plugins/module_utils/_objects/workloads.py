"""Workloads and their pods: the Secrets and ConfigMaps that they read, and the checksums of those."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .._input import names
from .marks import CHECKSUM_PREFIXES
from .resources import (
    BUILT_IN,
    CONFIG_MAP,
    POD,
    SECRET,
    WORKLOAD_KINDS,
    Object,
    Ref,
    Resource,
    annotations_of,
    controller_of,
    dig,
    labels_of,
)

# The cluster puts these into each namespace, a moment after that is created.
_PROVIDED = ((CONFIG_MAP, "kube-root-ca.crt"), (CONFIG_MAP, "openshift-service-ca.crt"))


def is_workload(ref: Ref) -> bool:
    return ref.resource.group == "apps" and ref.resource.kind in WORKLOAD_KINDS


def workload_of(pod: Object) -> Ref | None:
    controller = controller_of(pod) or {"kind": "", "name": ""}
    kind, name = controller["kind"], controller["name"]
    if kind == "ReplicaSet":
        kind = "Deployment"
        name = name.removesuffix(f"-{labels_of(pod).get('pod-template-hash')}")
    return BUILT_IN["apps/v1", kind].named(name, pod["metadata"]["namespace"]) if kind in WORKLOAD_KINDS else None


def checksum_key(ref: Ref) -> str:
    return f"{CHECKSUM_PREFIXES[ref.resource.kind]}/{names.shorten(ref.name)}"


def checksum_subject(key: str) -> str | None:
    """Return what an annotation is the checksum of, such as `Secret database`. None if it is no checksum."""
    prefix, _, name = key.partition("/")
    return next((f"{kind} {name}" for kind, each in CHECKSUM_PREFIXES.items() if each == prefix), None)


def pod_annotations(workload: Object | None) -> dict[str, str]:
    annotations = dig(workload, "spec", "template", "metadata", "annotations")
    return annotations if isinstance(annotations, dict) else {}


def checksums_in(workload: Object | None) -> dict[str, str]:
    """Return the checksums of what its pods have: those of its template, and those that it was adopted with."""
    both = {**annotations_of(workload), **pod_annotations(workload)}
    return {key: value for key, value in both.items() if checksum_subject(key)}


def with_pod_annotations(workload: Object, annotations: Mapping[str, str]) -> Object:
    """Return the workload with these annotations too. A malformed one is left for the server to refuse."""
    template = dig(workload, "spec", "template")
    metadata = dig(template, "metadata") or {}
    if not (annotations and isinstance(metadata, dict) and isinstance(metadata.get("annotations", {}), dict)):
        return workload
    metadata = {**metadata, "annotations": {**pod_annotations(workload), **annotations}}
    return {**workload, "spec": {**workload["spec"], "template": {**template, "metadata": metadata}}}


def inputs_of(workload: Object, namespace: str | None) -> dict[Ref, bool]:
    """Return each input, and whether pods need it to start. What is malformed is left for the server to refuse.

    `imagePullSecrets` are none: the kubelet reads them at each pull, and starts a pod without them.
    """
    inputs: dict[Ref, bool] = {}
    for resource, reference, name_field in _references(pod_spec_of(workload)):
        name = dig(reference, name_field)
        if names.NAME.accepts(name) and (resource, name) not in _PROVIDED:
            ref = resource.named(name, namespace)
            inputs[ref] = inputs.get(ref, False) or not reference.get("optional")
    return inputs


def pod_spec_of(obj: Object) -> Any:
    """Return the spec of a Pod, or of the pods that any other kind of object makes."""
    if obj.get("kind") == POD.kind:
        return obj.get("spec")
    return dig(dig(obj, "spec", "jobTemplate") or obj, "spec", "template", "spec")


def needs_of(workload: Object, namespace: str | None) -> list[Ref]:
    """Return the inputs without which its pods do not start."""
    return [ref for ref, is_required in inputs_of(workload, namespace).items() if is_required]


def _references(pod: Any) -> Iterator[tuple[Resource, Any, str]]:
    for container in (*_items(pod, "initContainers"), *_items(pod, "containers")):
        for variable in _items(container, "env"):
            yield SECRET, dig(variable, "valueFrom", "secretKeyRef"), "name"
            yield CONFIG_MAP, dig(variable, "valueFrom", "configMapKeyRef"), "name"
        for source in _items(container, "envFrom"):
            yield SECRET, dig(source, "secretRef"), "name"
            yield CONFIG_MAP, dig(source, "configMapRef"), "name"
    for volume in _items(pod, "volumes"):
        yield SECRET, dig(volume, "secret"), "secretName"
        yield CONFIG_MAP, dig(volume, "configMap"), "name"
        for source in _items(volume, "projected", "sources"):
            yield SECRET, dig(source, "secret"), "name"
            yield CONFIG_MAP, dig(source, "configMap"), "name"


def _items(value: Any, *path: str) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []
