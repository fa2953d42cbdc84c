"""docs/guides/recipes.md. tests/node/test_formats.py has the recipes that need real pods."""

import os
import subprocess

import bcrypt
import pytest

from tests.support.leaks import assert_no_leak
from tests.support.peers import peer_collections
from tests.support.recipes import RECIPES
from tools.cluster.binaries import conda_tool

pytestmark = pytest.mark.exhaustive


@pytest.fixture
def site(project, kube):
    def run(heading, namespace):
        project.write("vars.yml", RECIPES[heading].replace(f"namespace: {namespace}", f"namespace: {kube.namespace}"))
        project.environment["KUBECONFIG"] = str(kube.plane.kubeconfig)
        output = "".join(project.playbook("site", "--diff", "-vvv", *more).output for more in (["--check"], []))
        assert project.playbook("site").recap()["changed"] == 0
        return output

    return run


def test_traefik(site, kube):
    output = site("Traefik's Secret with one key", "traefik")

    passwords, (users,) = kube.secret("dashboard-passwords"), kube.secret("dashboard-users").values()
    hashes = dict(line.split(":") for line in users.splitlines())
    assert [bcrypt.checkpw(passwords[user].encode(), hashes[user].encode()) for user in passwords] == [True, True]
    assert_no_leak(output, [*passwords.values(), *hashes.values()])


def test_sops(site, project, kube):
    def call(*command):
        return subprocess.check_output(command, cwd=project.folder, env=project.environment, text=True)

    tools = [conda_tool("go-sops=3.13.1"), conda_tool("age=1.3.1")]
    project.environment.update(
        PATH=os.pathsep.join([*map(str, tools), project.environment["PATH"]]),
        ANSIBLE_COLLECTIONS_PATH=f"{project.collections}:{peer_collections()}",
        SOPS_AGE_KEY_FILE=str(project.folder / "age.key"),
    )
    value = "0123 {{ stays text }} and secret"
    project.write("age.key", call("age-keygen"))
    project.write("secrets.sops.yml", {"payments_key": value})
    call("sops", "encrypt", "--in-place", f"--age={call('age-keygen', '-y', 'age.key').strip()}", "secrets.sops.yml")

    output = site("A value from SOPS", "shop")

    assert kube.secret("payments") == {"api-key": value}
    assert_no_leak(output, [value])
