"""Polling with a deadline."""

import time
from collections.abc import Callable


def wait_until(condition: Callable[[], object], what: str, *, timeout: float = 120, interval: float = 0.1) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
