"""Reading Kubernetes objects."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from .._input import times
from .._input.text import from_base64
from .resources import Object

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


def dig(value: Any, *path: str) -> Any:
    """Follow `path` through nested mappings. None if it leads nowhere."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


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
