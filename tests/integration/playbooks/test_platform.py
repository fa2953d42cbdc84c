"""examples/platform, by the commands of its guide and of its workflow."""

import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from tests.support.ansible import REPOSITORY
from tests.support.kube import Kube
from tests.support.kubelet import running_pods
from tests.support.leaks import assert_no_leak
from tests.support.plans import kubeconfig_of_planner
from tests.support.recipes import yaml_blocks
from tools.cluster.binaries import conda_tool, helm_folder
from tools.cluster.control_plane import ControlPlane

PULL_REQUESTS = REPOSITORY / "docs/guides/pull-requests.md"
WORKFLOW = REPOSITORY / "examples/platform/.github/workflows/deploy.yml"
GUIDE = REPOSITORY / "docs/guides/applications.md"


def kubeconfig_of(kubeconfigs):
    merged = {"clusters": [], "users": [], "contexts": []}
    for name, own in kubeconfigs.items():
        merged["clusters"].append({**own["clusters"][0], "name": name})
        merged["users"].append({**own["users"][0], "name": name})
        merged["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    return merged


def as_admin(planes):
    return kubeconfig_of({name: yaml.safe_load(plane.kubeconfig.read_text()) for name, plane in planes.items()})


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
            KUBECONFIG=str(project.write("kubeconfig", as_admin({"staging": first, "production": second}))),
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


@pytest.mark.exhaustive
def test_actionlint_accepts_the_workflow():
    done = subprocess.run(
        [conda_tool("actionlint=1.7.12") / "actionlint", WORKFLOW], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.exhaustive
def test_the_workflows_commands_with_its_least_rights(project, tmp_path):
    shutil.copytree(REPOSITORY / "examples/platform", project.folder, dirs_exist_ok=True)
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"]
    scripts = {step.get("name"): step.get("run") for each in jobs.values() for step in each["steps"]}
    # It stands in for GitHub's program, and prints the comment.
    project.write("bin/gh", '#!/bin/sh\ncat "$5"').chmod(0o755)
    project.environment.update(
        ANSIBLE_CONFIG=str(project.folder / "ansible.cfg"),
        KUBECONFIG=str(tmp_path / "kubeconfig"),
        PATH=f"{project.folder / 'bin'}:{helm_folder('helm4')}:{project.environment['PATH']}",
    )

    def step(name, kubeconfig=None):
        return project.command(
            "/bin/bash", "-ec", scripts[name], env={"CONFIG": yaml.safe_dump(kubeconfig), "NUMBER": "1"}
        )

    with (
        ControlPlane(tmp_path / "a") as first,
        ControlPlane(tmp_path / "b") as second,
        running_pods(first),
        running_pods(second),
    ):
        planes = {"staging": first, "production": second}
        planner = kubeconfig_of({name: kubeconfig_of_planner(plane) for name, plane in planes.items()})
        step("Validate")
        assert "would create StatefulSet data/postgres" in step("Plan", planner).output
        step("Site", as_admin(planes))

        shop = project.folder / "inventory/group_vars/operatorless/shop.yml"
        shop.write_text(shop.read_text().replace("nginx:1.27", "nginx:1.28"))
        gateway = project.folder / "applications/gateway.yml.j2"
        gateway.write_text(gateway.read_text().rpartition("---")[0])
        log, comments = step("Plan", planner).output, step("Comment").output
        for shown in re.findall(r"^```text\n(.*?)^(?:\.\.\.|```)", PULL_REQUESTS.read_text(), re.DOTALL | re.MULTILINE):
            assert log.count(shown) == len(planes)
        assert comments.count("- may delete Service gateway/gateway") == len(planes)
        passwords = [
            Kube(plane, "data").secret(name)["password"] for plane in planes.values() for name in ("postgres", "cache")
        ]
        assert_no_leak(log + comments, passwords)
