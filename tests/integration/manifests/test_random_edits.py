"""Random edits by someone else. OPERATORLESS_EDITS sets how many in all, and OPERATORLESS_SEED which."""

import os
import random
from collections import Counter

import pytest

from tests.support.edits import SUBJECTS, gizmo_crd, random_edit

pytestmark = pytest.mark.exhaustive

MODULE = "backing_resources"
EDITS = int(os.environ.get("OPERATORLESS_EDITS", "105")) // len(SUBJECTS)
SEED = os.environ.get("OPERATORLESS_SEED", "0")
# What Kubernetes's API reference says of these lists and maps. The judge below shares nothing with the collection.
KEYS = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes", "imagePullSecrets", "members"), ("name",)),
    "ports": ("containerPort", "port", "protocol"),
    "volumeMounts": ("mountPath",),
}
SETS = ("zones",)
ATOMIC_MAPS = ("selector", "nodeSelector", "secretKeyRef", "resourceFieldRef")


def is_intact(declared, applied, now, name=None):
    """Say whether each declared field is `now` as it was just after it was applied."""
    if now is None:
        return False
    if isinstance(declared, dict) and name not in ATOMIC_MAPS:
        return all(is_intact(value, applied[key], now.get(key), key) for key, value in declared.items())
    if name in SETS:
        return set(declared) <= set(now)
    if name not in KEYS:
        return applied == now

    def by_key(items):
        return {tuple(item.get(key) for key in KEYS[name]): item for item in items}

    first, present = by_key(applied), by_key(now)
    is_in_order = [key for key in present if key in first] == list(first)
    return is_in_order and all(
        is_intact(item, first[key], present[key]) for item, key in zip(declared, first, strict=True)
    )


def trial(operate, kube, manifest, edit, applied):
    """Return what became of the edit, or None if the server does not accept it."""
    kind, name = manifest["kind"], manifest["metadata"]["name"]
    try:
        edited = kube.patch(kind, name, edit.patch)
    except AssertionError:
        return None
    if is_intact(manifest, applied, edited):
        mark = kube.plane.audit_mark()
        result = operate.attempt(MODULE, manifests=[manifest])
        return "needless write" if result.changed or kube.writes_since(mark) else "left alone"
    predicted = operate.attempt(MODULE, manifests=[manifest], check_mode=True)
    result = operate.attempt(MODULE, manifests=[manifest])
    if result.get("failed") or predicted.get("failed"):
        return f"beyond repair: {result.get('msg') or predicted.msg}"
    if not (predicted.changed and is_intact(manifest, applied, kube.get(kind, name))):
        return "missed"
    operate.only_reads(MODULE, manifests=[manifest])
    is_predicted = (predicted.resources, predicted.differences) == (result.resources, result.differences)
    return "repaired" if is_predicted else f"mispredicted: {predicted.differences} for {result.differences}"


@pytest.mark.parametrize("subject", SUBJECTS)
def test_an_edit_of_a_declared_field_is_repaired_and_any_other_is_left_alone(operate, kube, subject):
    operate(MODULE, manifests=[gizmo_crd()])
    generator, counts, faults = random.Random(f"{SEED}/{subject}"), Counter(), []
    while counts.total() < EDITS:
        manifest = {**SUBJECTS[subject], "metadata": {**SUBJECTS[subject]["metadata"], "name": f"app-{counts.total()}"}}
        operate(MODULE, manifests=[manifest])
        applied, verdict = kube.get(manifest["kind"], manifest["metadata"]["name"]), None
        while verdict is None:
            edit = random_edit(generator, applied)
            verdict = trial(operate, kube, manifest, edit, applied)
        counts[verdict.partition(":")[0]] += 1
        faults += [] if verdict in ("repaired", "left alone") else [f"{edit.patch}: {verdict}"]
        kube.delete(manifest["kind"], manifest["metadata"]["name"])
    print(subject, dict(counts))
    assert faults == [], "\n".join(faults)
    assert counts["repaired"]
