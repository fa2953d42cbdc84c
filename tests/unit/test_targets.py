"""No test falls between `make test`, `make test-exhaustive` and `make test-reruns`."""

import shlex
import subprocess
import sys

import pytest

from tests.support.ansible import REPOSITORY

pytestmark = pytest.mark.exhaustive

IN_CI = ("test", "test-exhaustive")
TARGETS = (*IN_CI, "test-reruns")


def output_of(*command):
    return subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


def collected(*arguments):
    lines = output_of(sys.executable, "-m", "pytest", *arguments, "--collect-only", "--quiet")
    return [line.split("/", 2)[2] for line in lines if line.startswith("tests/") and "::" in line]


def collected_by(target):
    (command,) = [line for line in output_of("make", "--dry-run", target) if " -m pytest " in line]
    return collected(*shlex.split(command.partition(" -m pytest ")[2]))


@pytest.fixture(scope="module")
def every_test():
    return collected("tests/unit", "tests/integration")


def test_the_targets_run_each_test_once(every_test):
    assert sorted(test for target in TARGETS for test in collected_by(target)) == sorted(every_test) != []


def test_ci_runs_all_but_the_reruns():
    assert {f"make {target}" for target in IN_CI} <= set((REPOSITORY / ".ci/run").read_text().splitlines())
