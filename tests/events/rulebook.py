"""Runs the collection's rulebook on examples/events under ansible-rulebook, with a pinned Java."""

import os
import re
import shutil
import signal
import time
from contextlib import contextmanager, suppress

import yaml

from tests.support.ansible import REPOSITORY
from tools.cluster.binaries import conda_tool
from tools.cluster.waiting import wait_until

JAVA = "openjdk=21.0.6"
VARIABLES = "inventory/group_vars/operatorless.yml"
# Twice the default quiet period: any change made before it has asked for a run by then.
_IDLE_SECONDS = 4
_STEP = re.compile(
    r"Run requested by (\w+)|^(PLAY) \[|^production +: ok=\d+ +changed=(\d+).*failed=(\d+)", re.MULTILINE
)


def copy_example(project):
    shutil.copytree(REPOSITORY / "examples/events", project.folder, dirs_exist_ok=True)


def amend(project, file, edit):
    content = yaml.safe_load((project.folder / file).read_text())
    edit(content)
    project.write(file, content)


class Rulebook:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def output(self):
        return re.sub(r"\x1b\[[\d;]*m", "", self._log.read_text())

    @property
    def steps(self):
        """Each request's reason, `run` where a run begins, and `failed`, `changed` or `converged` where it ends."""
        return [
            reason or ("run" if play else "failed" if int(failed) else "changed" if int(changed) else "converged")
            for reason, play, changed, failed in _STEP.findall(self.output)
        ]

    def wait_until(self, condition, what):
        try:
            wait_until(lambda: self.process.poll() is not None or condition(), what)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.output[-6000:]}") from None
        assert self.process.poll() is None, self.output[-6000:]

    def wait_until_idle(self):
        def is_idle():
            return self.steps[-1:] == ["converged"] and time.time() > self._log.stat().st_mtime + _IDLE_SECONDS

        self.wait_until(is_idle, "the runs to stop")


@contextmanager
def running_rulebook(project, plane):
    java_home = (conda_tool(JAVA) / "java").resolve().parents[1]
    log = project.root / "rulebook.log"
    with log.open("w") as output:
        process = project.start(
            "ansible-rulebook",
            *("--rulebook", "operatorless.k8s.repair", "--inventory", "inventory", "--vars", "watch.yml"),
            env={"JAVA_HOME": str(java_home), "KUBECONFIG": str(plane.kubeconfig), "PYTHONUNBUFFERED": "1"},
            output=output,
        )
    try:
        yield Rulebook(process, log)
    finally:
        # A playbook that is running is hung up on when its terminal goes with this process.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
