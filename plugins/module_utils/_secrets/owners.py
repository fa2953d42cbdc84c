"""Warns of a Secret that Kubernetes would delete along with its owner."""

from __future__ import annotations

from collections.abc import Mapping

from .._objects.metadata import dig
from .._objects.resources import Object, Ref
from .._task.context import Task

SET_DELETE_WITH_OWNER = "set delete_with_owner to false to prevent that, or to true to accept it"
REMOVE_THE_REFERENCE = "to prevent that, stop its controller and remove its ownerReferences"


def warn_if_collectable(task: Task, secrets: Mapping[Ref, Object | None], advice: str) -> None:
    """Warn once for all of them."""
    owners = {ref: found[0] for ref, live in secrets.items() if (found := dig(live, "metadata", "ownerReferences"))}
    if owners:
        ref, owner = next(iter(owners.items()))
        more = f" and {len(owners) - 1} more" if len(owners) > 1 else ""
        task.report.warn(f"{ref}{more} will be deleted along with {owner['kind']} {owner['name']}; {advice}")
