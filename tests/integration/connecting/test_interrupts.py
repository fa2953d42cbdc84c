"""The programs that a run starts, their own children and their temporary folders end with the run."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.ecosystem.sshd import sshd
from tests.integration.backup.test_backup import OPEN
from tests.support.ansible import BIN
from tests.support.backups import VAULT_PASSWORD
from tests.support.charts import SETTINGS, write_chart
from tests.support.login_plugin import VERSION, with_user
from tools.cluster.waiting import wait_until

pytestmark = [pytest.mark.exhaustive, pytest.mark.in_ci_as_a_module]

DIRECT, MODULE = "-eoperatorless_direct=true", "-eoperatorless_direct=false"


def signal_a_thread_of_the_worker(main, number):
    """The kernel does this when a second signal arrives before the worker's main thread has taken the first."""
    children = Path(f"/proc/{main}/task/{main}/children").read_text().split()
    threads = [int(each.name) for child in children for each in Path(f"/proc/{child}/task").iterdir()]
    thread = max(each for each in threads if str(each) not in children)
    os.kill(thread, number)
    wait_until(lambda: not Path(f"/proc/{thread}").exists(), "the worker to end", timeout=15)
    os.kill(main, number)


ENDINGS = {
    "a signal that a thread takes": (signal_a_thread_of_the_worker, signal.SIGINT),
    "Ctrl-C": (os.killpg, signal.SIGINT),
    "SIGINT": (os.kill, signal.SIGINT),
    "SIGTERM": (os.kill, signal.SIGTERM),
    "SIGTERM to the group": (os.killpg, signal.SIGTERM),
    "SIGKILL": (os.kill, signal.SIGKILL),
}
ENDINGS_OF_A_MODULE = ("a signal that a thread takes", "Ctrl-C", "SIGTERM")


class Hanging:
    """A shell script that never ends by itself. It has a child that only SIGKILL ends."""

    def __init__(self, project):
        # A shell starts a background job with SIGINT ignored, which the run would inherit.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self._project = project
        self._log = project.root / "started"
        self._log.touch()
        self.script = f"(trap '' INT TERM HUP; exec sleep 100) &\necho $$ $! >>{self._log}\nwait"

    def install(self, name, before=""):
        program = self._project.write(f"bin/{name}", f"#!/bin/sh\n{before}\n{self.script}\n")
        program.chmod(0o755)
        self._project.environment["PATH"] = f"{program.parent}{os.pathsep}{self._project.environment['PATH']}"
        return program

    def as_login_plugin(self):
        home = [{"name": "HOME", "value": str(self._project.home)}]
        return {"apiVersion": VERSION, "command": str(self.install("test-login")), "env": home}

    def assert_ends_on(self, ending, *arguments, count=1):
        """End `site` once the script runs `count` times. No process or temporary file of the run may stay."""
        with (self._project.root / "output").open("w+") as output:
            command = "ansible-playbook", "operatorless.k8s.site", "-e@vars.yml", *arguments
            run = self._project.start(*command, output=output)
            wait_until(lambda: self._count == count or run.poll() is not None, "the program to start")
            assert run.poll() is None, Path(output.name).read_text()
        assert {int(each) for each in self._log.read_text().split()} <= self.processes
        send, number = ENDINGS[ending]
        send(run.pid, number)
        wait_until(lambda: not self.processes, "the run's processes to end", timeout=15)
        wait_until(lambda: not self._temporary_files, "the temporary files to go", timeout=15)
        assert run.wait()

    @property
    def _count(self):
        return len(self._log.read_text().splitlines())

    @property
    def _temporary_files(self):
        """What is in TMPDIR, but for Ansible's own folders. In 2.22, `pymp-` has the socket of its main process."""
        ansibles = ("ansible", "remote", "pymp-")
        return [each for each in self._project.temporary.iterdir() if not each.name.startswith(ansibles)]

    @property
    def processes(self):
        """Those that have this project's home in their environment. One that has ended has no environment."""
        found = set()
        for file in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if f"HOME={self._project.home}".encode() in file.read_bytes().split(b"\0"):
                    found.add(int(file.parent.name))
        return found


@pytest.fixture
def hanging(project):
    script = Hanging(project)
    yield script
    for each in script.processes:
        with suppress(ProcessLookupError):
            os.kill(each, signal.SIGKILL)


def write_variables(project, kube, kubeconfig=None, **variables):
    connection = {"kubeconfig": kubeconfig or str(kube.plane.kubeconfig)}
    project.write("vars.yml", {"operatorless_connection": connection, **variables})


@pytest.mark.parametrize(
    ("ending", "way"),
    [*((ending, DIRECT) for ending in ENDINGS), *((ending, MODULE) for ending in ENDINGS_OF_A_MODULE)],
)
def test_helm_ends_in_each_thread(project, kube, hanging, ending, way):
    hanging.install("helm", '[ "$1" = version ] && exec echo v4.0.0\nmktemp -d')
    write_chart(project.folder / "shop", SETTINGS)
    items = [{"name": name, "namespace": kube.namespace, "after": [], "chart": {"ref": "shop"}} for name in "ab"]
    write_variables(project, kube, workloads_items=items)
    hanging.assert_ends_on(ending, way, count=2)


@pytest.mark.parametrize("ending", ["Ctrl-C", "SIGTERM"])
def test_a_push_does_not_complete_after_the_run(project, kube, repository, hanging, ending):
    # git runs this hook while it has locked the branch.
    repository.hook(f'[ "$1" = prepared ] || exit 0\n{hanging.script}', "reference-transaction")
    project.write("password", VAULT_PASSWORD)
    item = {"name": "app", "namespace": kube.namespace, "fields": {"password": {"generate": "password"}}}
    backups = {"operatorless_auto_backup": True, "operatorless_backup_repository": str(repository.path)}
    write_variables(project, kube, generated_secrets_items=[item], **backups)
    hanging.assert_ends_on(ending, OPEN)
    assert (repository.commits, list(repository.path.rglob("*.lock"))) == ([], [])


def test_kustomize_ends(project, kube, hanging):
    hanging.install("kustomize", "mktemp -d")
    project.write("app/kustomization.yaml", {"resources": []})
    write_variables(project, kube, workloads_items=[{"name": "app", "namespace": kube.namespace, "src": "app"}])
    hanging.assert_ends_on("SIGTERM")


def test_a_login_plugin_ends(project, kube, hanging):
    kubeconfig = with_user(kube, exec=hanging.as_login_plugin())
    write_variables(project, kube, kubeconfig, scylla_agent_items=[{"name": "app", "namespace": kube.namespace}])
    hanging.assert_ends_on("SIGTERM", MODULE)


def test_a_module_on_a_bastion_ends(project, kube, hanging, tmp_path_factory):
    plugin = hanging.as_login_plugin()
    items = [{"name": "app", "namespace": kube.namespace}]
    write_variables(project, kube, with_user(kube, exec=plugin), scylla_agent_items=items)
    with sshd(tmp_path_factory.mktemp("bastion")) as host:
        hosts = {"bastion": {**host, "ansible_python_interpreter": str(BIN / "python")}}
        hanging.assert_ends_on("Ctrl-C", f"-i{project.write('hosts.yml', {'operatorless': {'hosts': hosts}})}")


def test_a_timeout_ends_the_programs_children_too(project, operate, kube, hanging):
    plugin = hanging.as_login_plugin()
    limits = {"request_timeout": 0.3, "retry_timeout": 0.3}
    operate.fails("agent_token", "did not finish", name="app", kubeconfig=with_user(kube, exec=plugin), **limits)
    wait_until(lambda: not hanging.processes, "the plugin's child to end", timeout=15)
    assert (project.root / "started").read_text()
