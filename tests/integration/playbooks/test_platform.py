"""examples/platform, by the commands of its guide."""

import re
import shlex
import shutil

import pytest
import yaml

from tests.support.ansible import REPOSITORY
from tests.support.kube import Kube
from tests.support.kubelet import running_pods
from tests.support.recipes import yaml_blocks
from tools.cluster.binaries import helm_folder
from tools.cluster.control_plane import ControlPlane

GUIDE = REPOSITORY / "docs/guides/applications.md"


def kubeconfig_of(planes):
    merged = {"clusters": [], "users": [], "contexts": []}
    for name, plane in planes.items():
        own = yaml.safe_load(plane.kubeconfig.read_text())
        merged["clusters"].append({**own["clusters"][0], "name": name})
        merged["users"].append({**own["users"][0], "name": name})
        merged["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    return merged


@pytest.mark.exhaustive
def test_adding_running_and_removing_an_application(project, tmp_path):
    shutil.copytree(REPOSITORY / "examples/platform", project.folder, dirs_exist_ok=True)
    (block,) = yaml_blocks(GUIDE)
    added = project.write("inventory/group_vars/operatorless/search.yml", block)
    commands = map(shlex.split, re.findall(r"^ansible-playbook .*", GUIDE.read_text(), re.MULTILINE))
    site, one, status, teardown, by_name, everything, drift = commands

    with (
        ControlPlane(tmp_path / "a") as first,
        ControlPlane(tmp_path / "b") as second,
        running_pods(first),
        running_pods(second),
    ):
        project.environment.update(
            ANSIBLE_CONFIG=str(project.folder / "ansible.cfg"),
            KUBECONFIG=str(project.write("kubeconfig", kubeconfig_of({"staging": first, "production": second}))),
            PATH=f"{helm_folder('helm4')}:{project.environment['PATH']}",
        )
        staging, production = Kube(first, "shop"), Kube(second, "shop")
        project.command(*site)
        assert [each.get("Deployment", "shop")["spec"]["replicas"] for each in (staging, production)] == [1, 3]
        assert [bool(each.get("Deployment", "mail", "mail")) for each in (staging, production)] == [True, False]
        assert staging.secret("shop")["DATABASE_PASSWORD"] == staging.secret("postgres", "data")["password"]
        assert project.command(*one).recap("staging")["changed"] == 0

        shown = [line.split() for line in project.command(*status).summary]
        printed = re.search(r"^APPLICATION.*?(?=```)", GUIDE.read_text(), re.DOTALL | re.MULTILINE)[0].splitlines()
        assert [line for line in printed if line.split() not in shown] == ["..."]

        project.command(*teardown)
        added.unlink()
        assert "search/search: Secret search/search" in project.command(*drift, fails=True).words
        for command in by_name, everything, drift:
            project.command(*command)
        assert (staging.get("Deployment", "search", "search"), bool(staging.secret("search", "search"))) == (None, True)
