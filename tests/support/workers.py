"""Runs tasks as Ansible does: each in a process that is forked from one that has imported the collection."""

import json
import multiprocessing
import subprocess
import sys

from tests.support.ansible import REPOSITORY
from tests.support.runners import operation_of, run_operation

_MODULE = "agent_token"


def in_workers(*waves):
    """Run the tasks of each wave at once. Return each one's message: empty if it passed, None if it was killed."""
    command = [sys.executable, "-m", __name__]
    output = subprocess.check_output(command, input=json.dumps(waves), cwd=REPOSITORY, text=True, timeout=120)
    return json.loads(output)


def _run_wave(tasks):
    forking = multiprocessing.get_context("fork")
    barrier, queues = forking.Barrier(len(tasks)), [forking.SimpleQueue() for _ in tasks]

    def work(task, queue):
        barrier.wait()
        queue.put(run_operation(_MODULE, task).get("msg", ""))

    workers = [forking.Process(target=work, args=pair) for pair in zip(tasks, queues, strict=True)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return [None if queue.empty() else queue.get() for queue in queues]


if __name__ == "__main__":
    operation_of(_MODULE)
    print(json.dumps([message for wave in json.load(sys.stdin) for message in _run_wave(wave)]))
