"""`make bench`: whole processes against a local cluster, interleaved with their peers. ONLY=NAME picks scenarios."""

import signal
import sys
import tempfile
from pathlib import Path

from tools.benchmarks.bench import Bench
from tools.benchmarks.scenarios import SCENARIOS
from tools.cluster.control_plane import ControlPlane


def main(names):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    if set(names) - SCENARIOS.keys():
        sys.exit(f"The scenarios are: {', '.join(SCENARIOS)}")
    for name in names or SCENARIOS:
        print(f"\n## {name}: {SCENARIOS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder, "cluster")) as plane:
            SCENARIOS[name](Bench(Path(folder), plane))


if __name__ == "__main__":
    main(sys.argv[1:])
