"""Runs a task in many threads that start at the same moment."""

import threading
from concurrent.futures import ThreadPoolExecutor


def race(task, racers=16):
    start = threading.Barrier(racers)

    def racer(number):
        start.wait()
        return task(number)

    with ThreadPoolExecutor(racers) as pool:
        return list(pool.map(racer, range(racers)))
