"""Shows what changes in an object, without showing a Secret's values or anything made from them."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from .._input.documents import dump
from .marks import DOMAIN, MANAGED_BY, SET_LABEL_START
from .metadata import COUNTERS, LAST_APPLIED, NOT_YET_KNOWN, annotations_of, content_of, dig, labels_of, with_metadata
from .resources import SECRET, Object, Ref
from .workloads import pod_annotations, with_pod_annotations

HIDDEN = "(hidden)"
_SECRET_FIELDS = ("apiVersion", "kind", "metadata", "type", "immutable", "data")


def render(ref: Ref, before: Object | None, after: Object | None, declared: Container[str]) -> list[str]:
    """Return the two sides of a diff. `declared` holds the label and annotation keys that the task set."""
    return [
        dump(_masked(ref, obj, other, side, declared), sort_keys=True) if obj else ""
        for side, obj, other in (("before", before, after), ("after", after, before))
    ]


def differing_fields(before: Object, after: Object) -> list[str]:
    """Return the paths that a write changed, leaving out our marks and kubectl's unless there is nothing else."""
    paths = sorted(
        path for path in _differences(content_of(before), content_of(after), "") if not path.endswith(COUNTERS)
    )
    notable = [
        path for path in paths if not (path.startswith("metadata.") and (DOMAIN in path or LAST_APPLIED in path))
    ]
    return notable or paths or ["metadata.managedFields"]


def _differences(before: Any, after: Any, path: str) -> list[str]:
    if before == after:
        return []
    if _is_named_list(before) and _is_named_list(after):
        return _item_differences(before, after, path) or [path]
    if _is_compared_by_key(before, after, path):
        keys = {**(before or {}), **(after or {})}
        places = ((key, f"{path}.{key}".lstrip(".")) for key in keys)
        return [each for key, place in places for each in _differences(dig(before, key), dig(after, key), place)]
    return [path]


def _item_differences(before: list[Object], after: list[Object], path: str) -> list[str]:
    old, new = ({item["name"]: item for item in items} for items in (before, after))
    return [each for name in {**old, **new} for each in _differences(old.get(name), new.get(name), f"{path}[{name}]")]


def _is_compared_by_key(before: Any, after: Any, path: str) -> bool:
    """Say whether these are mappings with keys to name. A list's item that comes or goes is named as a whole."""
    are_mappings = isinstance(before or {}, dict) and isinstance(after or {}, dict)
    is_whole_item = path.endswith("]") and None in (before, after)
    return are_mappings and bool(before or after) and not is_whole_item


def _is_named_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(dig(item, "name"), str) for item in value)


def _masked(ref: Ref, obj: Object, other: Object | None, side: str, declared: Container[str]) -> Object:
    """Return `obj` with what may be secret hidden. A value that differs in `other` is marked with its `side`."""
    # By kind alone, in case the apiVersion is mistyped.
    is_secret = ref.resource.kind == SECRET.kind

    def mask(key: str, values: dict[str, str], others: dict[str, str]) -> str:
        return f"(hidden, {side})" if others.get(key, values[key]) != values[key] else HIDDEN

    def is_safe(key: str) -> bool:
        # Other tools put a Secret's data, or a plain hash of it, into labels and annotations.
        return key != LAST_APPLIED and (
            not is_secret or key in declared or key == MANAGED_BY or key.startswith((f"{DOMAIN}/", SET_LABEL_START))
        )

    labels, annotations = (
        {key: value if is_safe(key) else mask(key, read(obj), read(other)) for key, value in read(obj).items()}
        for read in (labels_of, annotations_of)
    )
    unknown = {key: NOT_YET_KNOWN for key, each in pod_annotations(obj).items() if str(each).startswith(NOT_YET_KNOWN)}
    view = with_pod_annotations(with_metadata(content_of(obj), labels, annotations), unknown)
    if is_secret and view.get("data"):
        view["data"] = {key: mask(key, obj["data"], dig(other, "data") or {}) for key in obj["data"]}
    if is_secret:
        view = {key: value if key in _SECRET_FIELDS else HIDDEN for key, value in view.items()}
    return view
