"""Waits for a Secret that another host of the run may be about to make."""

from __future__ import annotations

import time
from collections.abc import Collection

from .._client import shared_memory
from .._objects.metadata import dig
from .._objects.resources import Object, Ref
from .._task.context import Task

IF_ANOTHER_HOST_MAKES_IT = "If another host makes it, see that host's errors, and run again"


def await_secret(task: Task, ref: Ref, keys: Collection[str], timeout: float) -> Object | None:
    """Return the Secret once it has these keys, or as it is when the time is up. Check mode does not wait.

    After one timeout the other hosts stop waiting, so the host that creates the Secret gets a fork.
    """
    no_wait_until = ("no wait until", task.api.url)
    for _ in task.api.progress.polls(f"waiting for {ref} in {task.api.url}", timeout):
        live = task.api.fresh(ref)
        has_keys = set(keys) <= set(dig(live, "data") or ())
        if has_keys or task.check_mode or time.monotonic() < (shared_memory.get(no_wait_until) or 0):
            return live
    shared_memory.put(no_wait_until, time.monotonic() + timeout)
    return live
