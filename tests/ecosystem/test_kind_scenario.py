"""The kind scenario needs a container engine, so these check only that it is well formed."""

import tomllib

import yaml

from plugins.module_utils._features.node_ca_daemonset import OPERATION
from tests.support.ansible import REPOSITORY
from tools.cluster.binaries import conda_tool

SCENARIO = REPOSITORY / "molecule/kind"


def test_molecule_accepts_the_scenario(project):
    project.folder = REPOSITORY
    output = project.command("molecule", "syntax", "--scenario-name=kind", env={"NO_COLOR": "1"}).output
    assert "syntax: Executed: Successful" in output


def test_its_playbooks_have_valid_syntax(project):
    playbooks = [SCENARIO / f"{step}.yml" for step in ("create", "prepare", "verify", "destroy")]
    inventory = f"--inventory={SCENARIO.parent}/shared/inventory"
    output = project.command("ansible-playbook", "--syntax-check", inventory, *playbooks).output
    assert output.split() == [word for playbook in playbooks for word in f"playbook: {playbook}".split()]


def test_containerd_reads_the_folder_that_the_daemon_set_writes():
    (patch,) = yaml.safe_load((SCENARIO / "files/cluster.yml").read_text())["containerdConfigPatches"]
    config_path = tomllib.loads(patch)["plugins"]["io.containerd.grpc.v1.cri"]["registry"]["config_path"]
    assert config_path in OPERATION.options["certs_dirs"]["default"]


def test_actionlint_passes_the_workflows(project):
    workflows = sorted((REPOSITORY / ".github/workflows").iterdir())
    output = project.command(conda_tool("actionlint=1.7.12") / "actionlint", "-verbose", *workflows).output
    assert "Found total 0 errors" in output
