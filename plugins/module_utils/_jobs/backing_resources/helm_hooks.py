"""Recognises the objects in rendered Helm output that Helm would not create at an install or an upgrade."""

from __future__ import annotations

from ..._objects.metadata import dig

_APPLIED = {"pre-install", "post-install", "pre-upgrade", "post-upgrade"}
_SKIPPED = {"pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success", "test-failure"}


def skipped_hooks(body: object) -> list[str]:
    """Return the hooks for which the object is left out; none if it is to be applied."""
    annotation = dig(body, "metadata", "annotations", "helm.sh/hook")
    hooks = {hook.strip().lower() for hook in annotation.split(",")} if isinstance(annotation, str) else set()
    return [] if hooks & _APPLIED else sorted(hooks & _SKIPPED)
