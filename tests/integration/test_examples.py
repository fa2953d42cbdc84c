"""The examples in the manual and in ansible-doc run as they stand."""

import importlib
import re
import shutil

import pytest
import yaml

from tests.cluster.control_plane import ControlPlane
from tests.support.ansible import REPOSITORY
from tests.support.objects import config_map
from tests.support.runners import MODULES

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
# These have tests of their own, under the tools that they are about.
ELSEWHERE = ("awx.md", "building-on-it.md", "continuous-repair.md")
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if page.name not in ELSEWHERE
    and (blocks := re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
}


@pytest.fixture(scope="module")
def own_plane(tmp_path_factory):
    """The examples choose their own namespaces."""
    with ControlPlane(tmp_path_factory.mktemp("examples")) as plane:
        yield plane


@pytest.fixture
def user(project, own_plane):
    shutil.copytree(REPOSITORY / "examples/templates", project.folder / "templates")
    project.write("registry-ca.crt", own_plane.authority.cert_pem)
    project.environment["KUBECONFIG"] = str(own_plane.kubeconfig)
    return project


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_variables(user, page):
    for block in EXAMPLES[page]:
        user.write("vars.yml", block)
        report = user.playbook("site").report["localhost"]
        assert {f"{role}_items" for role in report} == yaml.safe_load(block).keys()


def test_the_modules_examples(user):
    user.write("manifests/one.yml", config_map("one"))
    user.write("password", "password")
    in_order = sorted(MODULES, key=lambda module: module.endswith("_secrets"))
    tasks = [
        task
        for name in in_order
        for task in yaml.safe_load(importlib.import_module(f"plugins.modules.{name}").EXAMPLES)
    ]
    assert user.tasks(tasks, "--vault-password-file=password").recap()["ok"] == len(tasks)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
