"""Waits for a Secret that another host of the run may be about to make."""

from __future__ import annotations

import time
from collections.abc import Collection

from .._client import shared_memory
from .._client.transport import pauses
from .._objects.metadata import dig
from .._objects.resources import Object, Ref
from .._task.context import Task

IF_ANOTHER_HOST_MAKES_IT = "If another host makes it, see that host's errors, and run again"


def await_secret(task: Task, ref: Ref, keys: Collection[str], timeout: float) -> Object | None:
    """Return it once it has these keys, or as it is when the time is up. Check mode does not wait.

    A wait in vain ends those of the other hosts too, which may hold all the forks and so keep its maker from its turn.
    """
    live, deadline, backoff = task.api.fresh(ref), time.monotonic() + timeout, pauses(0.1, 1.5)
    spared_until = ("awaited in vain", task.api.url)
    with task.api.progress.waiting(f"waiting for {ref} in {task.api.url}", timeout):
        while not (task.check_mode or set(keys) <= set(dig(live, "data") or ())):
            if time.monotonic() < (shared_memory.get(spared_until) or 0):
                break
            if time.monotonic() >= deadline:
                shared_memory.put(spared_until, time.monotonic() + timeout)
                break
            time.sleep(next(backoff))
            live = task.api.fresh(ref)
    return live
