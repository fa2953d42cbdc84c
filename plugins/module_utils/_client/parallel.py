"""Runs independent requests at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

PARALLEL_REQUESTS = 8

Item = TypeVar("Item")

Answer = TypeVar("Answer")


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
