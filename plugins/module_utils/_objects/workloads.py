"""Workloads, their pods, and the checksums in their pod templates."""

from __future__ import annotations

from collections.abc import Mapping

from .._input import names
from .marks import CHECKSUM_PREFIXES
from .metadata import controller_of, dig, labels_of
from .resources import BUILT_IN, WORKLOAD_KINDS, Object, Ref


def is_workload(ref: Ref) -> bool:
    return ref.resource.group == "apps" and ref.resource.kind in WORKLOAD_KINDS


def workload_of(pod: Object) -> Ref | None:
    controller = controller_of(pod) or {"kind": "", "name": ""}
    kind, name = controller["kind"], controller["name"]
    if kind == "ReplicaSet":
        kind, name = "Deployment", name.removesuffix(f"-{labels_of(pod).get('pod-template-hash')}")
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


def with_pod_annotations(workload: Object, annotations: Mapping[str, str]) -> Object:
    """Return the workload with these annotations too. A malformed one is left for the server to refuse."""
    template = dig(workload, "spec", "template")
    metadata = dig(template, "metadata") or {}
    if not (annotations and isinstance(metadata, dict) and isinstance(metadata.get("annotations", {}), dict)):
        return workload
    metadata = {**metadata, "annotations": {**pod_annotations(workload), **annotations}}
    return {**workload, "spec": {**workload["spec"], "template": {**template, "metadata": metadata}}}
