"""Runs independent requests at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

PARALLEL_REQUESTS = 8

Item = TypeVar("Item")

Answer = TypeVar("Answer")


def in_parallel(work: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    if len(items) <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        return list(pool.map(work, items))
