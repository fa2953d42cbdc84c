"""Times commands, and prints medians, peak memory, API requests and ratios."""

import itertools
from statistics import median
from typing import NamedTuple

from tests.support.ansible import BIN, Project
from tests.support.kube import Kube
from tests.support.peers import peer_collections

# A child starts out with its parent's peak memory, so the parent has to be small.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss / 1024} {usage.ru_utime + usage.ru_stime}")
sys.exit(status != 0)
"""


class Sample(NamedTuple):
    seconds: float
    megabytes: float
    processor_seconds: float
    requests: float


class Bench:
    def __init__(self, folder, plane):
        self.folder, self.plane, self.kube = folder, plane, Kube(plane, "bench")
        self.planes = [plane]
        self.project = Project(folder / "user")
        self.project.environment.update(
            KUBECONFIG=str(plane.kubeconfig),
            ANSIBLE_COLLECTIONS_PATH=f"{self.project.collections}:{peer_collections()}",
            ANSIBLE_PIPELINING="true",
            ANSIBLE_SHOW_CUSTOM_STATS="false",
        )
        self._numbers = itertools.count()
        # The medians of the last comparison.
        self.samples = []

    def namespace(self):
        name = f"bench-{next(self._numbers)}"
        self.kube.create("Namespace", name)
        return name

    def playbook(self, *arguments):
        return [BIN / "ansible-playbook", *arguments]

    def tasks(self, tasks, *arguments):
        play = {"hosts": "localhost", "gather_facts": False, "tasks": tasks}
        return self.playbook(self.project.write(f"play-{next(self._numbers)}.yml", [play]), *arguments)

    def run(self, command):
        marks = [plane.audit_mark() for plane in self.planes]
        output = self.project.command("python", "-Sc", _STOPWATCH, *command).output
        requests = sum(len(Kube(plane).requests_since(mark)) for plane, mark in zip(self.planes, marks, strict=True))
        return Sample(*map(float, output.split()[-3:]), requests)

    def compare(self, commands, rounds=5, *, warm_up=True):
        """Run each in turn, `rounds` times. A callable gives a fresh command for each round. Return the seconds."""
        samples = {name: [] for name in commands}
        for _, name in itertools.product(range(rounds + warm_up), commands):
            samples[name].append(self.run(commands[name]() if callable(commands[name]) else commands[name]))
        medians = {name: Sample(*map(median, zip(*taken[warm_up:], strict=True))) for name, taken in samples.items()}
        for name, sample in medians.items():
            print(
                f"{name:<52}{sample.seconds:8.2f} s{sample.megabytes:6.0f} MB{sample.requests:7.0f} requests",
                flush=True,
            )
        self.samples = list(medians.values())
        return [sample.seconds for sample in self.samples]


def ratio(what, value, target=None):
    verdict = f"  (target {target:.3g}: {'met' if value <= target else 'MISSED'})" if target else ""
    print(f"  {what}: {value:.3f}{verdict}", flush=True)
