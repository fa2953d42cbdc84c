"""The order in which a set's objects are written. They are removed in the opposite order."""

from __future__ import annotations

from .._objects.resources import WORKLOAD_KINDS, Ref

WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")

_OTHERS = "*"
_STAGES = (
    ("CustomResourceDefinition", "Namespace"),
    (
        *("ClusterRole", "Role", "ServiceAccount", "ConfigMap", "LimitRange", "ResourceQuota"),
        *("IngressClass", "PriorityClass", "RuntimeClass", "StorageClass"),
        # A claim that finds no volume is handed to the provisioner.
        "PersistentVolume",
    ),
    # Kubernetes deletes a token Secret whose account does not exist yet.
    ("ClusterRoleBinding", "RoleBinding", "Secret", "Service", "NetworkPolicy", "PersistentVolumeClaim"),
    WORKLOAD_KINDS,
    # Custom resources, Ingresses and the like, whose finalizers need their controller to outlast them.
    (_OTHERS,),
    # Last, or they would be asked before their pods exist.
    (*WEBHOOK_KINDS, "APIService", "ValidatingAdmissionPolicyBinding"),
)
LAST_STAGE = len(_STAGES) - 1
_STAGE_OF_KIND = {kind: stage for stage, kinds in enumerate(_STAGES) for kind in kinds}


def stage_of(ref: Ref) -> int:
    is_listed = ref.resource.kind in _STAGE_OF_KIND and not ref.resource.is_custom
    return _STAGE_OF_KIND[ref.resource.kind if is_listed else _OTHERS]
