"""Runs a task in many threads that start at the same moment."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor


def race(task, racers=16):
    start = threading.Barrier(racers)

    def racer(number):
        start.wait()
        return task(number)

    with ThreadPoolExecutor(racers) as pool:
        return list(pool.map(racer, range(racers)))


def writes(results):
    """Count the racers that wrote each object. One that loses the race for a Secret may still write its record."""
    actions = (each for result in results for each in result.actions.items())
    return Counter(name for name, action in actions if action != "unchanged")
