"""The state of one host's run of a playbook, which its tasks share through the controller's memory.

Ansible imports this before it forks a worker for each task, so all of them have the same file. It has no name.
"""

from __future__ import annotations

import mmap
import os
import pickle
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..module_utils._client import shared_memory
from ..module_utils._client.nameless_file import nameless_file
from ..module_utils._client.view import Overlay

if TYPE_CHECKING:
    from ..module_utils._task.neighbours import Neighbour
    from ._preparation import PreparedRole

_MEMORY = nameless_file()
# Where a slot's value starts, and its length.
_PLACE = struct.Struct("QQ")

Value = TypeVar("Value")


@dataclass(frozen=True)
class Slot(Generic[Value]):
    """Holds one value of any size. Only this host's own tasks, which run one after another, know where it is."""

    start: int

    @classmethod
    def holding(cls, value: Value) -> Slot[Value]:
        slot = cls(_allocate(_PLACE.size))
        slot.put(value)
        return slot

    def get(self) -> Value:
        start, length = self._place()
        return pickle.loads(os.pread(_MEMORY.fileno(), length, start))  # type: ignore[no-any-return]

    def put(self, value: Value) -> None:
        content, earlier = pickle.dumps(value, pickle.HIGHEST_PROTOCOL), self._place()
        start = _allocate(len(content))
        _write(start, content)
        _write(self.start, _PLACE.pack(start, len(content)))
        _release(*earlier)

    def free(self) -> None:
        _release(*self._place())
        _release(self.start, _PLACE.size)

    def _place(self) -> tuple[int, int]:
        return _PLACE.unpack(os.pread(_MEMORY.fileno(), _PLACE.size, self.start))


@dataclass
class Step:
    """What has come of a role, or of another task of the playbook. None of it is secret."""

    lines: Sequence[str] = ()
    clusters: Sequence[str] = ()
    # The names of the objects that it has changed, or for a backup saved.
    objects: Sequence[str] = ()
    has_changed: bool = False
    has_failed: bool = False
    is_expiring: bool = False
    # Of a role that may be repeated, its report so far.
    report: Sequence[Mapping[str, Any]] = ()


@dataclass
class RunState:
    playbook: str
    started: float = field(default_factory=time.monotonic)
    # The roles whose kept Secrets are saved, restored, listed or freed from their owners.
    keeping: Sequence[str] = ()
    # A task loads only the items that it needs.
    roles: dict[str, Slot[PreparedRole]] = field(default_factory=dict)
    neighbours: Slot[Sequence[Neighbour]] | None = None
    overlay: Overlay = field(default_factory=Overlay)
    # In the order in which they have ended.
    steps: dict[str, Step] = field(default_factory=dict)
    fails_on_expiry: bool = False
    # The roles that `site` runs again for each stage of a login's rotation, and whether one is due.
    repeated: Sequence[str] = ()
    is_advancing: bool = False
    turns: int = 0
    # The steps of `site` that wait for a later round, because the host reads from other hosts' clusters.
    postponed_steps: Sequence[Mapping[str, str]] = ()
    # Its Secrets that other hosts read in the same round, and for the last time.
    read_meanwhile: set[str] = field(default_factory=set)
    # Set by the task after which nothing needs the state.
    is_over: bool = False

    @property
    def has_changed(self) -> bool:
        return any(step.has_changed for step in self.steps.values())

    @property
    def has_failed(self) -> bool:
        return any(step.has_failed for step in self.steps.values())


@contextmanager
def state_of_the_run(variables: Mapping[str, Any]) -> Iterator[RunState | None]:
    """Give the state, and keep what the task does to it. None outside our playbooks."""
    if not variables.get("__operatorless_playbook"):
        yield None
        return
    slot: Slot[RunState] = Slot(int(variables["__operatorless_plan"]["state"]))
    state = slot.get()
    try:
        yield state
    except BaseException:
        state.is_over = True
        raise
    finally:
        if state.is_over:
            for each in filter(None, (*state.roles.values(), state.neighbours, slot)):
                each.free()
        else:
            slot.put(state)


def _allocate(length: int) -> int:
    """Return the start of pages that nothing has had. The file only grows, but takes memory only where it has data."""
    with shared_memory.locked("the runs' states"):
        start = os.fstat(_MEMORY.fileno()).st_size
        os.ftruncate(_MEMORY.fileno(), start + _in_whole_pages(length))
    return start


def _write(start: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[os.pwrite(_MEMORY.fileno(), rest, start + len(content) - len(rest)) :]


def _release(start: int, length: int) -> None:
    if not length:
        return
    # Only Linux takes the pages back.
    with suppress(AttributeError, OSError), mmap.mmap(_MEMORY.fileno(), _in_whole_pages(length), offset=start) as pages:
        pages.madvise(mmap.MADV_REMOVE)
        return
    _write(start, bytes(length))


def _in_whole_pages(length: int) -> int:
    return -(-length // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
