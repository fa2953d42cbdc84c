"""Running requests in parallel, polling, and telling the user what a task is waiting for."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

_FIRST_SECONDS = 3
_REPEAT_SECONDS = 10
_TICK_SECONDS = 0.5

PARALLEL_REQUESTS = 8

Item = TypeVar("Item")

Answer = TypeVar("Answer")


@dataclass(eq=False)
class Wait:
    # The waiter keeps this up to date.
    description: str
    limit: float
    start: float


class Progress:
    """Shows the oldest wait, if given `show`. It has a thread of its own, as the waiter may be stuck in a request."""

    def __init__(self, show: Callable[[str], None] | None = None) -> None:
        # A dictionary keeps the oldest first.
        self._waits: dict[Wait, None] = {}
        self._closed = threading.Event()
        self._speaker = threading.Thread(target=self._speak, args=[show], daemon=True) if show else None
        if self._speaker:
            self._speaker.start()

    def close(self) -> None:
        self._closed.set()
        if self._speaker:
            self._speaker.join()

    @contextmanager
    def waiting(self, description: str, limit: float) -> Iterator[Wait]:
        wait = Wait(description, limit, time.monotonic())
        self._waits[wait] = None
        try:
            yield wait
        finally:
            del self._waits[wait]

    def polls(self, description: str, timeout: float) -> Iterator[Wait]:
        """Yield at once, and again after each pause, until the time is up. This is the loop behind every wait."""
        backoff = pauses(0.1, 1.5)
        with self.waiting(description, timeout) as wait:
            yield wait
            while time.monotonic() < wait.start + timeout:
                time.sleep(next(backoff))
                yield wait

    def _speak(self, show: Callable[[str], None]) -> None:
        quiet_until = 0.0
        while not self._closed.wait(_TICK_SECONDS):
            now = time.monotonic()
            oldest = next(iter(self._waits.copy()), None)
            if oldest and now >= max(quiet_until, oldest.start + _FIRST_SECONDS):
                show(f"{oldest.description} ({now - oldest.start:.0f} of {oldest.limit:g} s)")
                quiet_until = now + _REPEAT_SECONDS


def pauses(first: float = 0.05, longest: float = 4.0) -> Iterator[float]:
    """Yield the seconds to sleep between attempts: doubling up to `longest`, with jitter."""
    while True:
        yield random.uniform(first / 2, first)
        first = min(first * 2, longest)


def in_parallel(work: Callable[[Item], Answer], items: Sequence[Item], most: int = PARALLEL_REQUESTS) -> list[Answer]:
    """Call `work` for each item, in at most this many threads. Return the answers in the order of the items."""
    if len(items) <= 1:
        return [work(item) for item in items]
    # Each thread takes the next item itself. A future for each would cost as much as a converged item does.
    waiting, answers = enumerate(items), {}

    def take_turns(_thread: int) -> None:
        for position, item in waiting:
            answers[position] = work(item)

    with ThreadPoolExecutor(most) as pool:
        list(pool.map(take_turns, range(min(len(items), most))))
    return [answers[position] for position in range(len(items))]
