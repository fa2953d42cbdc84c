"""Kinds of object and references to objects, with the kinds that every cluster serves."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import quote

Object = dict[str, Any]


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
