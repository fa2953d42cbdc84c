"""`state: absent` and `teardown` for the modules that keep a Secret."""

from __future__ import annotations

from collections.abc import Callable, Collection

from .._input import names
from .._objects.resources import SECRET, Object, Ref
from .._objects.stored import Stored
from .._task.context import Task
from .._task.report import Outcome
from .._write.change import Removal, run_or_stop
from .._write.guards import Act, Threat
from .._write.read import read

OwnKeys = Callable[[Stored], Collection[str]]


def discard(task: Task, name: str, keeper: str, own_keys: OwnKeys) -> Outcome:
    """Delete a Secret that holds nothing but `own_keys`, or end the task."""
    ref = SECRET.named(names.NAME.check(name, "the Secret's name"), task.namespace)
    return run_or_stop(task, Discard(task, ref, read(task, ref), keeper, own_keys))


def discarding(task: Task) -> Act:
    return Act.TEAR_DOWN if task.is_teardown else Act.DISCARD


class Discard(Removal):
    def __init__(self, task: Task, ref: Ref, live: Object | None, keeper: str, own_keys: OwnKeys) -> None:
        super().__init__(task, ref, live)
        self._keeper = keeper
        self._own_keys = own_keys

    def threat(self, live: Object) -> Threat:
        own_keys = self._own_keys(Stored(live))
        return Threat(discarding(self.task), self.task, self.ref, live, own_keys=own_keys, keeper=self._keeper)
