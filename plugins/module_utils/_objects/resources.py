"""Kinds of Kubernetes object, references to objects, and reading their metadata."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from .._input import times
from .._input.text import from_base64

Object = dict[str, Any]
Key = TypeVar("Key")
Value = TypeVar("Value")

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Annotations that Kubernetes counts up by itself, at any moment.
REVISION = "deployment.kubernetes.io/revision"
COUNTERS = (REVISION, "deprecated.daemonset.template.generation")
BOOKKEEPING = (LAST_APPLIED, *COUNTERS)

_REQUIREMENT = re.compile(r"(!?)\s*([-\w./]+)\s*(?:(!=|==?|in\b|notin\b)\s*(\([^)]*\)|[-\w.]*))?")
_SERVER_SET = frozenset(
    (
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    )
)

# What check mode shows for a value that only the real run makes.
NOT_YET_KNOWN = "(known after the run)"


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def is_custom(self) -> bool:
        return "." in self.group and self.group not in _BUILT_IN_GROUPS

    def named(self, name: str, namespace: str | None = None) -> Ref:
        return Ref(self, namespace if self.namespaced else None, name)

    def at(self, place: str) -> Ref:
        """Return the object NAMESPACE/NAME."""
        namespace, _, name = place.partition("/")
        return self.named(name, namespace)

    def listed_in(self, places: str) -> list[Ref]:
        """Return the objects that `joined_places` has made this text of."""
        return [self.at(each) for each in places.split(",") if each]

    def ref_of(self, obj: Object) -> Ref:
        return self.named(obj["metadata"]["name"], obj["metadata"].get("namespace"))

    def by_ref(self, objects: Iterable[Object]) -> dict[Ref, Object]:
        return {self.ref_of(each): each for each in objects}

    def path(self, namespace: str | None) -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{version_path(self.api_version)}{scope}/{self.plural}"


class Ref(NamedTuple):
    resource: Resource
    namespace: str | None
    name: str

    def __str__(self) -> str:
        return f"{self.resource.kind} {self.namespace + '/' if self.namespace else ''}{self.name}"

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """The group, kind, namespace and name, which are the same for every API version of one object."""
        return self.resource.group, self.resource.kind, self.namespace or "", self.name

    @property
    def place(self) -> str:
        """NAMESPACE/NAME, as annotations and backups have it."""
        return f"{self.namespace}/{self.name}"

    @property
    def path(self) -> str:
        return f"{self.resource.path(self.namespace)}/{quote(self.name, safe='')}"

    def blank(self) -> Object:
        metadata = {"name": self.name, "namespace": self.namespace} if self.namespace else {"name": self.name}
        return {"apiVersion": self.resource.api_version, "kind": self.resource.kind, "metadata": metadata}


def joined_places(refs: Iterable[Ref]) -> str:
    return ",".join(sorted({ref.place for ref in refs}))


def version_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _plural(kind: str) -> str:
    name = kind.lower()
    return name[:-1] + "ies" if name.endswith("y") else name + ("es" if name.endswith("s") else "s")


# API version: (namespaced kinds, cluster-wide kinds). Knowing these saves a discovery request in most tasks.
_STABLE_KINDS = {
    "v1": (
        "ConfigMap Event LimitRange PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount",
        "Namespace PersistentVolume",
    ),
    "admissionregistration.k8s.io/v1": ("", "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
    "apiextensions.k8s.io/v1": ("", "CustomResourceDefinition"),
    "apiregistration.k8s.io/v1": ("", "APIService"),
    "apps/v1": ("DaemonSet Deployment ReplicaSet StatefulSet", ""),
    "autoscaling/v2": ("HorizontalPodAutoscaler", ""),
    "batch/v1": ("CronJob Job", ""),
    "coordination.k8s.io/v1": ("Lease", ""),
    "networking.k8s.io/v1": ("Ingress NetworkPolicy", "IngressClass"),
    "node.k8s.io/v1": ("", "RuntimeClass"),
    "policy/v1": ("PodDisruptionBudget", ""),
    "rbac.authorization.k8s.io/v1": ("Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    "scheduling.k8s.io/v1": ("", "PriorityClass"),
    "storage.k8s.io/v1": ("", "CSIDriver StorageClass"),
}
BUILT_IN = {
    (api_version, kind): Resource(api_version, kind, _plural(kind), namespaced)
    for api_version, scopes in _STABLE_KINDS.items()
    for namespaced, kinds in zip((True, False), scopes)
    for kind in kinds.split()
}
_BUILT_IN_GROUPS = {resource.group for resource in BUILT_IN.values()}

WORKLOAD_KINDS = ("DaemonSet", "Deployment", "StatefulSet")

CLAIM = BUILT_IN["v1", "PersistentVolumeClaim"]
CONFIG_MAP = BUILT_IN["v1", "ConfigMap"]
CRD = BUILT_IN["apiextensions.k8s.io/v1", "CustomResourceDefinition"]
DAEMON_SET = BUILT_IN["apps/v1", "DaemonSet"]
EVENT = BUILT_IN["v1", "Event"]
JOB = BUILT_IN["batch/v1", "Job"]
NAMESPACE = BUILT_IN["v1", "Namespace"]
POD = BUILT_IN["v1", "Pod"]
SECRET = BUILT_IN["v1", "Secret"]
SERVICE = BUILT_IN["v1", "Service"]
SERVICE_ACCOUNT = BUILT_IN["v1", "ServiceAccount"]
PERSISTENT_VOLUME = BUILT_IN["v1", "PersistentVolume"]


def dig(value: Any, *path: str) -> Any:
    """Follow `path` through nested mappings. None if it leads nowhere."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def without_keys(mapping: Mapping[Key, Value], keys: Container[Key]) -> dict[Key, Value]:
    return {key: value for key, value in mapping.items() if key not in keys}


def labels_of(obj: Object | None) -> dict[str, str]:
    return dig(obj, "metadata", "labels") or {}


def annotations_of(obj: Object | None) -> dict[str, str]:
    return dig(obj, "metadata", "annotations") or {}


def is_selected(obj: Object, selector: str) -> bool:
    """Say whether a label selector, which the server has accepted, matches the object."""
    labels = labels_of(obj)

    def holds(absent: str, key: str, operator: str, values: str) -> bool:
        if not operator:
            return (key in labels) != bool(absent)
        return (labels.get(key) in {each.strip() for each in values.strip("()").split(",")}) != (
            operator in ("!=", "notin")
        )

    return all(holds(*requirement) for requirement in _REQUIREMENT.findall(selector))


def secret_data(secret: Object | None) -> dict[str, bytes]:
    return {key: from_base64(value or "") for key, value in (dig(secret, "data") or {}).items()}


def controller_of(obj: Object | None) -> dict[str, Any] | None:
    return next((owner for owner in dig(obj, "metadata", "ownerReferences") or () if owner.get("controller")), None)


def is_being_deleted(obj: Object | None) -> bool:
    return dig(obj, "metadata", "deletionTimestamp") is not None


def owns_its_claims(obj: Object) -> bool:
    return bool(dig(obj, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete")


def content_of(obj: Object) -> Object:
    """Return the object without what the server sets. Only the top level and the metadata are copies."""
    content = {key: value for key, value in obj.items() if key != "status"}
    content["metadata"] = {key: value for key, value in obj["metadata"].items() if key not in _SERVER_SET}
    return content


def server_set_in(obj: Object | None) -> Object:
    """Return the metadata that the server has set."""
    return {key: value for key, value in (dig(obj, "metadata") or {}).items() if key in _SERVER_SET}


def annotate(draft: Object, annotations: Mapping[str, str | None]) -> None:
    """Set these annotations on `draft`, and remove those that are None."""
    merged = {**annotations_of(draft), **annotations}
    draft["metadata"]["annotations"] = {key: value for key, value in merged.items() if value is not None}


def with_annotations(obj: Object, annotations: Mapping[str, str]) -> Object:
    """Return a shallow copy with these annotations added."""
    return with_metadata(obj, labels_of(obj), {**annotations_of(obj), **annotations})


def merge_patch(old: Object, new: Object) -> Object:
    """Return the JSON merge patch that turns `old` into `new`."""
    patch: Object = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if old.get(key) != value:
            are_mappings = isinstance(value, dict) and isinstance(old.get(key), dict)
            patch[key] = merge_patch(old[key], value) if are_mappings else value
    return patch


def with_metadata(obj: Object, labels: dict[str, str], annotations: dict[str, str]) -> Object:
    """Return a shallow copy with exactly these labels and annotations."""
    metadata = {**obj["metadata"], "labels": labels, "annotations": annotations}
    return {**obj, "metadata": {key: value for key, value in metadata.items() if value}}


def place_of(obj: Object) -> str:
    """Return NAMESPACE/NAME. In a mark, it tells an object from a copy of it that has all its marks."""
    return f"{obj['metadata'].get('namespace') or ''}/{obj['metadata']['name']}"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def age_of(live: Object) -> float:
    """Return the seconds since the object was created."""
    return (times.now() - times.from_text(live["metadata"]["creationTimestamp"])).total_seconds()


@dataclass(frozen=True)
class ObjectRule:
    """An entry of an option that applies to the objects of one kind, or to one of them by name."""

    kind: str
    name: str | None

    def covers(self, ref: Ref) -> bool:
        return ref.resource.kind == self.kind and self.name in (None, ref.name)
