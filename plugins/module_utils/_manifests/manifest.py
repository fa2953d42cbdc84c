"""One object to apply: checking it, putting it in the form that server-side apply handles well, and its turn."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._input import names
from .._input.failure import Failure, about
from .._input.text import encode, from_base64, to_base64
from .._objects.fieldsets import Path
from .._objects.marks import MANAGED_BY, MANAGER, PART_OF, SET_PREFIXES
from .._objects.resources import (
    BOOKKEEPING,
    BUILT_IN,
    WORKLOAD_KINDS,
    Object,
    Ref,
    content_of,
    dig,
    with_metadata,
    without_keys,
)
from .._write.change import Change
from .._write.context import Context

RBAC = "rbac.authorization.k8s.io"

# The second is a line break, which scaffolding tools leave for a CA injector to replace.
_NO_CA = ("", "Cg==")

# Given a way to get each CA's bundle, returns the values of a manifest that follow from them.
Fill = Callable[[Callable[[Ref], str]], Mapping[Path, str]]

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


@dataclass(frozen=True)
class Manifest:
    """One object to apply. `origin` says where it came from, for error messages."""

    body: Object
    origin: str = ""
    # Whoever made the object, the set may delete it.
    is_always_own: bool = False
    owns_whole_spec: bool = False
    # Its values stay out of the set's hash, so that a CA's rotation can renew them.
    fill: Fill | None = None
    # Writes the object, as it was read, in the place of an apply. It is then no member of the set.
    change: Callable[[Context, Object | None], Change] | None = None
    # They go on the object, and are no reason to run a Job again.
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    # Whether `body` is what `normalize` has returned, which takes a while for a large one.
    is_normalized: bool = False


def is_bookkeeping(key: str) -> bool:
    """Say whether a label or an annotation is one that tools, ours too, keep for themselves."""
    return key.partition("/")[0] in SET_PREFIXES.values() or key == PART_OF or key in BOOKKEEPING


def normalize(manifest: object) -> Object:
    if not isinstance(manifest, dict):
        raise Failure("a document is not a Kubernetes object")
    for path, value in (
        *((key, manifest.get(key)) for key in ("apiVersion", "kind")),
        ("metadata.name", dig(manifest, "metadata", "name")),
    ):
        if value is None:
            raise Failure(
                f"{manifest['kind'] if names.KIND.accepts(manifest.get('kind')) else 'a document'} has no {path}"
            )
    api_version = names.API_VERSION.check(manifest["apiVersion"], "the apiVersion")
    kind = names.KIND.check(manifest["kind"], "the kind")
    name = names.ANY_NAME.check(manifest["metadata"]["name"], f"the {kind}'s name")
    with about(f"{kind} {name}"):
        body = _with_clean_metadata(content_of(manifest))
        if "uid" in manifest["metadata"] or "resourceVersion" in manifest["metadata"]:
            # An export's owners have other uids here, or none, which would get the object garbage-collected.
            body["metadata"].pop("ownerReferences", None)
        if (api_version, kind) in (("v1", "Secret"), ("v1", "ConfigMap")):
            body = _with_clean_data(body)
        if (api_version, kind) in BUILT_IN:
            body = _without_nulls(_without_placeholders(body))
            # These have no ports, and may be large.
            if kind not in ("Secret", "ConfigMap", "CustomResourceDefinition"):
                body = _without_empty_protocols(body)
        if api_version.startswith(RBAC):
            body = _with_rbac_defaults(body)
    return body


def _with_clean_metadata(body: Object) -> Object:
    metadata = body["metadata"]
    if metadata.get("namespace"):
        names.NAMESPACE.check(metadata["namespace"], "the namespace")

    def is_mark(key: str, value: str) -> bool:
        return is_bookkeeping(key) or (key, value) == (MANAGED_BY, MANAGER)

    labels, annotations = (
        {key: value for key, value in mapping.items() if not is_mark(key, value)}
        for mapping in (
            names.check_labels(metadata.get("labels")),
            names.check_annotations(metadata.get("annotations")),
        )
    )
    return with_metadata(body, labels, annotations)


def _with_clean_data(body: Object) -> Object:
    """Fold a Secret's `stringData` into `data`: the server tracks no ownership for it, and never prunes its keys."""
    sections = {}
    for section in ("data", "stringData", "binaryData"):
        values = body.get(section) or {}
        if not isinstance(values, dict):
            raise Failure(f"{section} must be a mapping")
        for key, value in values.items():
            if not names.DATA_KEY.accepts(key):
                raise Failure(f"a key of {section} is not valid: use only {names.DATA_KEY.allowed}")
            if not isinstance(value, (str, type(None))):
                raise Failure(f"{section}.{key} is not text; quote it")
        sections[section] = {key: value or "" for key, value in values.items()}
    if body["kind"] == "Secret":
        for key, value in sections["data"].items():
            with about(f"data.{key}"):
                sections["data"][key] = to_base64(from_base64(value))
        sections["data"].update((key, to_base64(encode(text))) for key, text in sections.pop("stringData").items())
    rest = without_keys(body, ("data", "stringData", "binaryData"))
    return {**rest, **{section: values for section, values in sections.items() if values}}


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _without_empty_protocols(value: Any) -> Any:
    """Drop each empty protocol.

    A port's protocol is part of its key, so an apply would take `""` for another port than the stored TCP one.
    """
    if isinstance(value, dict):
        is_port = value.get("protocol") == "" and ("port" in value or "containerPort" in value)
        return {key: _without_empty_protocols(item) for key, item in value.items() if not is_port or key != "protocol"}
    return [_without_empty_protocols(item) for item in value] if isinstance(value, list) else value


def _without_placeholders(body: Object) -> Object:
    """Leave out the empty values that controllers fill in, or each apply would empty them again."""
    if body.get("aggregationRule") and not body.get("rules"):
        return {**body, "rules": None}
    if body["kind"] == "APIService":
        return _without_empty_ca(body, "spec")
    if body["kind"] == "CustomResourceDefinition":
        return _without_empty_ca(body, "spec", "conversion", "webhook", "clientConfig")
    if isinstance(body.get("webhooks"), list):
        return {**body, "webhooks": [_without_empty_ca(webhook, "clientConfig") for webhook in body["webhooks"]]}
    return body


def _without_empty_ca(value: Object, *path: str) -> Object:
    if dig(value, *path, "caBundle") not in _NO_CA:
        return value
    return {**value, path[0]: _without_empty_ca(value[path[0]], *path[1:])} if path else {**value, "caBundle": None}


def _with_rbac_defaults(body: Object) -> Object:
    """Add the server's defaults to a binding.

    These fields are owned whole, so they are compared whole, defaults included.
    """
    if isinstance(body.get("roleRef"), dict):
        body["roleRef"] = {**body["roleRef"], "apiGroup": body["roleRef"].get("apiGroup") or RBAC}
    if isinstance(body.get("subjects"), list):
        body["subjects"] = [
            {"apiGroup": RBAC, **subject} if dig(subject, "kind") in ("User", "Group") else subject
            for subject in body["subjects"]
        ]
    return body


def stage_of(ref: Ref) -> int:
    is_listed = ref.resource.kind in _STAGE_OF_KIND and not ref.resource.is_custom
    return _STAGE_OF_KIND[ref.resource.kind if is_listed else _OTHERS]
