"""The modules over real SSH, on the oldest Python that they declare, from a controller without their libraries."""

import re
import subprocess

import pytest

from tests.ecosystem.sshd import sshd
from tests.ecosystem.tools import ANSIBLE_CORE, virtual_environment
from tests.support.example import issue_certificate, set_up_example
from tests.support.leaks import assert_no_leak, secret_values
from tests.support.runners import MODULES
from tools.cluster.binaries import conda_tool

OLDEST_PYTHON = "python=3.9.23"
LIBRARIES = "cryptography==51.0.1", "kubernetes==35.0.0", "PyYAML==6.0.3", "urllib3==2.6.3"


@pytest.fixture(scope="module")
def controller():
    programs = virtual_environment(ANSIBLE_CORE)
    for library in "kubernetes", "urllib3":
        attempt = subprocess.run([programs / "python", "-c", f"import {library}"], capture_output=True, check=False)
        assert b"ModuleNotFoundError" in attempt.stderr
    return programs


@pytest.fixture
def over_ssh(project, controller, tmp_path_factory):
    """Runs one of the collection's playbooks on a bastion that has `libraries`."""
    with sshd(tmp_path_factory.mktemp("bastion")) as host:

        def run(playbook, *arguments, libraries=LIBRARIES, **options):
            python = virtual_environment(*libraries, python=conda_tool(OLDEST_PYTHON) / "python") / "python"
            hosts = {"bastion": {**host, "ansible_python_interpreter": str(python)}}
            project.write("hosts.yml", {"operatorless": {"hosts": hosts}})
            command = [controller / "ansible-playbook", f"operatorless.k8s.{playbook}", "-ihosts.yml", "-e@vars.yml"]
            return project.command(*command, *arguments, **options)

        yield run


def test_every_module_works_from_a_bastion(project, empty, over_ssh):
    set_up_example(project, empty)
    issue_certificate(empty)
    project.write("password", "a password for the tests")
    verbose = "-vvvv", "--diff", "--vault-password-file=password"

    runs = [over_ssh(playbook, *verbose) for playbook in ("site", "backup", "credentials")]
    secrets, values = empty.secrets(), secret_values(empty)
    assert {"juno-node-key-2", "events-auth-token", "workload-kubeconfig", "database"} < secrets.keys()
    assert empty.get("ConfigMap", "settings")["data"] == {"greeting": "hello", "home": empty.namespace}
    assert empty.get("DaemonSet", "node-ca", f"{empty.namespace}-ca")

    # No workload uses these. One that did would roll at the next `site`.
    for name in "juno-node-key-0", "events-auth-token", "internal":
        empty.delete("Secret", name)
    runs.append(over_ssh("restore", *verbose))
    assert empty.secrets() == secrets

    mark = empty.plane.audit_mark()
    converged = over_ssh("site", "-eansible_pipelining=true")
    assert (empty.writes_since(mark), converged.recap("bastion")["changed"]) == ([], 0)

    runs.append(over_ssh("teardown", *verbose))
    assert empty.get("ConfigMap", "settings") is None

    output = "".join(run.output for run in runs)
    sent = set(re.findall(r"Using module file \S*/(\w+)\.py\n(?:Pipelining .*\n)?<127\.0\.0\.1> ESTABLISH SSH", output))
    assert sent == set(MODULES)
    assert_no_leak(output, values)


def test_a_bastion_without_the_libraries_gets_the_usual_message(project, empty, over_ssh):
    set_up_example(project, empty)
    output = over_ssh("site", libraries=(), fails=True).output
    assert re.search(r"Failed to import the required Python library \([^)]*urllib3[^)]*\) on .*'s Python", output)
    assert "Traceback" not in output
    assert empty.get("Namespace", empty.namespace) is None
