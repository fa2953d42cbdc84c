"""Writes a layout to the kubeconfig's Secret, or leaves that to a control plane which has adopted it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta

from ..._input import names, times
from ..._objects.metadata import controller_of, dig
from ..._objects.resources import Object, Ref
from ..._objects.stored import Stored
from ..._secrets.keep import Kept, KeptSecret, keep_each
from ..._secrets.values import Fields, Given
from ..._task.context import Task
from ..._task.report import Action, Outcome
from .formats import LOGIN_KEYS, Layout, have_same_meaning

MODULE = "kubeconfig_secret"
# Cluster API's, which adopts its cluster's kubeconfig and from then on renews it.
_CONTROL_PLANE = "KubeadmControlPlane"
# It replaces a kubeconfig whose certificate has less than this left.
_RENEWAL_TIME = timedelta(days=365) / 2


def store(
    task: Task, ref: Ref, live: Object | None, layout_for: Callable[[Stored], Layout], marks: Mapping[str, str]
) -> Kept | None:
    """Write the layout, with `marks` if the data is new. None if that fails. `layout_for` is asked after each race."""
    layout = layout_for(Stored(None))
    secret = KeptSecret(
        ref.name,
        lambda stored: _fields(stored, layout_for(stored)),
        layout.type,
        labels=names.fitting_labels(layout.labels),
        annotations_when_generated=lambda: marks,
        may_change_type=True,
        keeper=MODULE,
    )
    return keep_each(task, [(secret, live)]).get(ref.name)


def _fields(stored: Stored, layout: Layout) -> Fields:
    """Return the layout's data. A stored value that means the same stays, and another format's kubeconfig goes."""
    wanted = {key: text.encode() for key, text in layout.data.items()}
    # Giant Swarm's later releases keep a second copy there, which must not go stale.
    if "kubeConfig" in wanted and "value" in stored.data:
        wanted["value"] = wanted["kubeConfig"]
    right = {key: stored.data[key] for key in wanted if have_same_meaning(stored.data.get(key, b""), wanted[key])}
    given = {key: Given(value, saves_old=key in LOGIN_KEYS) for key, value in {**wanted, **right}.items()}
    return {"kubeConfig": None, "value": None, **given}


def is_adopted(live: Object | None) -> bool:
    return bool(dig(controller_of(live), "kind") == _CONTROL_PLANE)


def may_replace_adopted(task: Task, live: Object | None, not_after: datetime | None) -> bool:
    """Say whether the task may change the adopted Secret, and the control plane would let its certificate stand."""
    is_allowed = task.take_over or (task.owner is not None and task.owner.uid == dig(controller_of(live), "uid"))
    return is_allowed and (not_after is None or not_after - times.now() > _RENEWAL_TIME)


def leave_adopted(task: Task, ref: Ref, live: Object | None, action: Action) -> None:
    task.report.record([Outcome(ref, action)])
    task.report.warn(
        f"{ref} stays as it is, because {_CONTROL_PLANE} {dig(controller_of(live), 'name')} controls and renews it; "
        "for a kubeconfig of your own, set secret_name"
    )
