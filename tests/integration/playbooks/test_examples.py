"""examples/vars.yml and the examples in the manual and in ansible-doc run as they stand."""

import importlib
import re
import shlex
import shutil

import pytest
import yaml

from tests.ecosystem.source import copy_checkout
from tests.support.ansible import REPOSITORY, Project
from tests.support.kube import Kube
from tests.support.objects import config_map, crd
from tests.support.recipes import yaml_blocks
from tests.support.runners import MODULES
from tools.cluster.control_plane import ControlPlane

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
# These have tests of their own, under the tools that they are about.
ELSEWHERE = (
    *("awx", "backup", "charts", "event-source", "fleet", "own-tasks", "python-api", "recipes"),
    *("applications", "schedule", "stack"),
)
EXAMPLES = {
    str(page.relative_to(REPOSITORY)): blocks
    for page in PAGES
    if page.stem not in ELSEWHERE and (blocks := yaml_blocks(page))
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


def readme_commands(program):
    lines = re.findall(rf"^{program} .*", (REPOSITORY / "README.md").read_text(), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("folder", "variables"),
    [pytest.param("examples", "@vars.yml", marks=pytest.mark.rerun), (".", "@examples/vars.yml")],
)
def test_the_example_runs_as_shipped_by_the_readmes_commands(tmp_path, folder, variables):
    # No deeper: on Python 3.13, ansible-core 2.22 does not start with a TMPDIR of 76 to 79 characters.
    user = Project(tmp_path, linked=False)
    clone = copy_checkout(user.folder)
    (install,) = readme_commands("ansible-galaxy")
    user.command(*install)
    user.folder = clone / folder
    check, site = (
        [word.replace("@vars.yml", variables) for word in command] for command in readme_commands("ansible-playbook")
    )

    with ControlPlane(tmp_path / "cluster") as plane:
        user.environment.update(KUBECONFIG=str(plane.kubeconfig), PWD=str(user.folder))
        kube = Kube(plane, "demo")
        user.command(*check)
        assert user.command(*site).report["localhost"].keys() == {role.name for role in (clone / "roles").iterdir()}
        assert kube.get("ConfigMap", "settings")["data"] == {"greeting": "hello", "home": "demo"}
        assert kube.get("DaemonSet", "node-ca", "node-ca")

        mark = plane.audit_mark()
        user.command(*site)
        assert kube.writes_since(mark) == []


def pages_with_java_stores_apart():
    """The oldest cryptography cannot make the stores, and still runs the page's other blocks."""
    for page, blocks in EXAMPLES.items():
        with_stores = [block for block in blocks if "pkcs12" in block]
        yield pytest.param([block for block in blocks if block not in with_stores], id=page)
        if with_stores:
            yield pytest.param(with_stores, id=f"{page}-stores", marks=pytest.mark.java_stores)


@pytest.mark.exhaustive
@pytest.mark.parametrize("blocks", list(pages_with_java_stores_apart()))
def test_a_pages_variables(user, blocks):
    user.write("crds/gadgets.yml", crd("Gadget", "shop.example"))
    user.write("overlays/production/hours.yml", config_map("hours"))
    for block in blocks:
        user.write("vars.yml", block)
        report = user.playbook("site").report["localhost"]
        roles = {name.removesuffix("_items") for name in yaml.safe_load(block) if not name.startswith("operatorless_")}
        assert report.keys() - {"older"} == roles


@pytest.mark.exhaustive
def test_the_readme_shows_what_its_variables_give(user):
    def general(lines):
        return [re.sub(r"https://\S+|[0-9a-f]{8}(\.{3}|[0-9a-f]{56})|\d{4}-\d\d-\d\d", "X", line) for line in lines]

    (shown,) = re.findall(r"^```text\n(.*?)^```", PAGES[0].read_text(), re.DOTALL | re.MULTILINE)
    user.write("vars.yml", EXAMPLES["README.md"][0].replace("store", "readme"))
    assert general(user.playbook("site").summary) == general(shown.replace("store", "readme").splitlines())


@pytest.mark.exhaustive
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


@pytest.mark.parametrize(
    ("page", "example"),
    [("stack", "charts/vars.yml"), ("schedule", "cronjob/vars.yml"), ("awx", "awx/inventory.yml")],
)
def test_a_guide_quotes_its_example(page, example):
    def is_part(part, whole):
        if isinstance(part, dict):
            return all(key in whole and is_part(value, whole[key]) for key, value in part.items())
        return part == whole

    (block,) = yaml_blocks(REPOSITORY / f"docs/guides/{page}.md")
    assert is_part(yaml.safe_load(block), yaml.safe_load((REPOSITORY / "examples" / example).read_text()))
