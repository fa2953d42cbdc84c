"""Which of other managers' fields an apply takes over, so that it can remove them. Forcing alone cannot."""

from __future__ import annotations

from typing import Any

from .._client.resources import Object
from .fieldsets import FieldSet, is_in_a_set, transfer, without
from .objects import LAST_APPLIED, dig

# The managers of `kubectl apply` and of kubernetes.core, which wrote a manifest that ours succeeds.
_PREDECESSORS = ("kubectl-client-side-apply", "OpenAPI-Generator")
_ROLLOUT_RESTART: FieldSet = {
    "f:spec": {"f:template": {"f:metadata": {"f:annotations": {".": {}, "f:kubectl.kubernetes.io/restartedAt": {}}}}}
}


def with_inheritance(live: Object, declared: Object, manager: str, *, whole_spec: bool) -> Object | None:
    """Return `live` as it will be once `manager` has inherited, or None if there is nothing to inherit."""
    is_first_contact = not is_in_a_set(live)
    if not (whole_spec or is_first_contact):
        return None

    def claim(entry: dict[str, Any]) -> FieldSet:
        fields = entry.get("fieldsV1", {})
        is_predecessor = is_first_contact and entry["manager"] in _PREDECESSORS
        claimed = _succeeded(fields, declared) if is_predecessor else {}
        if whole_spec and "f:spec" in fields:
            claimed.update(without({"f:spec": fields["f:spec"]}, _ROLLOUT_RESTART))
        return claimed

    entries = transfer(live, manager, claim)
    return {**live, "metadata": {**live["metadata"], "managedFields": entries}} if entries else None


def _succeeded(fields: FieldSet, declared: Object) -> FieldSet:
    """Pick the sections that the manifest speaks of. A Secret's data is never among them."""
    spared = ("metadata", "data") if declared["kind"] == "Secret" else ("metadata",)
    claimed = {step: node for step, node in fields.items() if step[2:] in declared and step[2:] not in spared}
    metadata = {
        step: node
        for step, node in fields.get("f:metadata", {}).items()
        if step in ("f:labels", "f:annotations") and step[2:] in declared["metadata"]
    }
    # It is stale from now on, and for a Secret it holds the old values.
    if dig(fields, "f:metadata", "f:annotations", f"f:{LAST_APPLIED}") is not None:
        metadata.setdefault("f:annotations", {f"f:{LAST_APPLIED}": {}})
    return {**claimed, "f:metadata": metadata} if metadata else claimed
