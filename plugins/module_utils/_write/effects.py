"""Tells the changes that a reviewer has to see first from the ordinary ones, and from those that are only counted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from .._input.text import listed
from .._objects.marks import DOMAIN, JOB_RUNS, LOGIN_STATE, PART_OF, RECORD_LABEL, REPLACEMENTS, ROTATIONS, STAGE
from .._objects.resources import CONFIG_MAP, SECRET, Object, Ref, annotations_of, dig, labels_of
from .._objects.workloads import checksum_subject, checksums_in, is_workload

# In the order in which a summary has them. Only what is unknown has the last two.
Effect = Literal["delete", "recreate", "rotate", "replace", "roll", "run", "change", "prune"]

_POD_TEMPLATE = "spec.template."
_POD_ANNOTATIONS = f"{_POD_TEMPLATE}metadata.annotations."
_VERSION_LABEL = re.compile(r"(^|\.)metadata\.labels\.(helm\.sh/chart|app\.kubernetes\.io/version|chart|version)$")
_HASH = re.compile(r"(^|\.)metadata\.annotations\.(checksum[^/]*/.+|(.+[-./])?(checksum|hash))$")
# Ours, apart from those that users set.
_MARK = re.compile(
    rf"(^|\.)metadata\.(managedFields$|(labels|annotations)\.([\w.-]*{re.escape(DOMAIN)}/(?!keep$|ca-from$)|{re.escape(PART_OF)}$))"
)
_RECORD_TYPES = (f"{DOMAIN}/", "helm.sh/release")
_RECORD_LABELS = {"applyset.kubernetes.io/id", JOB_RUNS, *RECORD_LABEL}
_ROTATION_MARKS = (ROTATIONS, REPLACEMENTS, STAGE, LOGIN_STATE)


def effect_of_update(ref: Ref, before: Object, after: Object, fields: Sequence[str]) -> tuple[Effect, str] | None:
    """Return what an update does besides storing `fields`, and why."""
    if is_workload(ref):
        return _roll(before, after, [path for path in fields if path.startswith(_POD_TEMPLATE)])
    if ref.resource != SECRET or is_record(ref, after):
        return None
    replaced = [key for key, value in (before.get("data") or {}).items() if value and dig(after, "data", key) != value]
    marks = annotations_of(after)
    old_marks = annotations_of(before)
    has_rotated = any(marks.get(key) != old_marks.get(key) for key in _ROTATION_MARKS)
    loss = f"it loses the present value of {listed(replaced)}"
    if has_rotated and STAGE in marks:
        return "rotate", f"its rotation goes to the stage {marks[STAGE]}"
    if has_rotated and (replaced or STAGE in old_marks):
        return "rotate", loss if replaced else "its rotation ends"
    return ("replace", loss) if replaced else None


def _roll(before: Object, workload: Object, paths: Sequence[str]) -> tuple[Effect, str] | None:
    is_held = dig(workload, "spec", "paused") or dig(workload, "spec", "updateStrategy", "type") == "OnDelete"
    if is_held or dig(workload, "spec", "replicas") == 0:
        return None
    if not paths:
        has_old_pods = (dig(before, "status", "updatedReplicas") or 0) < (dig(before, "status", "replicas") or 0)
        return ("roll", "it is no longer paused") if dig(before, "spec", "paused") and has_old_pods else None
    inputs = {path: checksum_subject(path.removeprefix(_POD_ANNOTATIONS)) for path in paths}
    images = [path for path in paths if path.endswith("].image")]
    others = [path for path in paths if not (inputs[path] or path in images or _VERSION_LABEL.search(path))]
    causes = list(filter(None, inputs.values()))
    if images:
        causes.append("its image")
    if others:
        causes.append("other fields of its pod template" if causes else "its pod template")
    reason = f"a change to {listed(causes) or 'its version labels'}"
    if all(inputs.values()) and not any(path.removeprefix(_POD_ANNOTATIONS) in checksums_in(before) for path in paths):
        reason = f"it gets its first checksum of {listed(causes)}, which may have changed since its pods started"
    return "roll", reason


def is_record(ref: Ref, obj: Object | None) -> bool:
    """Say whether it is one of the objects in which we, or Helm, keep track of others."""
    if ref.resource == SECRET:
        return str(dig(obj, "type")).startswith(_RECORD_TYPES)
    return ref.resource == CONFIG_MAP and not _RECORD_LABELS.isdisjoint(labels_of(obj))


def is_minor(path: str) -> bool:
    """Say whether the field is a version label, a hash or a mark of ours."""
    return any(pattern.search(path) for pattern in (_VERSION_LABEL, _HASH, _MARK))
