"""Writes a layout to the kubeconfig's Secret."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ..._input import names
from ..._objects.resources import Object, Ref
from ..._objects.stored import Stored
from ..._secrets.keep import Kept, KeptSecret, keep_each
from ..._secrets.values import Fields, Given
from ..._task.context import Task
from .formats import LOGIN_KEYS, Layout, have_same_meaning

KEEPER = "kubeconfig_secret"


def store(
    task: Task, ref: Ref, live: Object | None, layout_for: Callable[[Stored], Layout], marks: Mapping[str, str]
) -> Kept | None:
    """`layout_for` is asked again after each lost race. `marks` go with new data. None if it has failed."""
    layout = layout_for(Stored(None))
    secret = KeptSecret(
        ref.name,
        lambda stored: _fields(stored, layout_for(stored)),
        layout.type,
        labels=names.fitting_labels(layout.labels),
        annotations_when_generated=lambda: marks,
        may_change_type=True,
        keeper=KEEPER,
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
