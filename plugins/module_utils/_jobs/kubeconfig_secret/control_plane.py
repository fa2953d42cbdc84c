"""Cluster API's kubeadm control plane, which adopts its cluster's kubeconfig and from then on renews it."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone

from ..._objects.metadata import controller_of, dig
from ..._objects.resources import Object, Ref
from ..._task.context import Task
from ..._task.report import Action, Outcome

_KIND = "KubeadmControlPlane"
# It replaces a kubeconfig whose certificate has less than this left.
_RENEWAL_TIME = timedelta(days=365) / 2


def is_adopted(live: Object | None) -> bool:
    return bool(dig(controller_of(live), "kind") == _KIND)


def may_replace(task: Task, live: Object | None, not_after: datetime | None) -> bool:
    """Say whether the task may change the adopted Secret, and the control plane would let its certificate stand."""
    is_allowed = task.take_over or (task.owner is not None and task.owner.uid == dig(controller_of(live), "uid"))
    return is_allowed and (not_after is None or not_after - datetime.now(timezone.utc) > _RENEWAL_TIME)


def leave(task: Task, ref: Ref, live: Object | None, action: Action) -> None:
    task.report.record([Outcome(ref, action)])
    task.report.warn(
        f"{ref} stays as it is, because {_KIND} {dig(controller_of(live), 'name')} controls and renews it; "
        "for a kubeconfig of your own, set secret_name"
    )
