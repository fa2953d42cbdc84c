"""All that a release offered is still there, and nothing more is required."""

import pytest

from tests.support.ansible import Project
from tests.upgrade.interface import read_interface
from tests.upgrade.python_api import read_python_api


@pytest.fixture(scope="module")
def with_release(release, tmp_path_factory):
    return release.install(Project(tmp_path_factory.mktemp("old"), linked=False))


@pytest.fixture(scope="module")
def with_working_tree(working_tree, tmp_path_factory):
    return working_tree.install(Project(tmp_path_factory.mktemp("new"), linked=False))


def assert_kept(released, present, samples):
    """The samples show that the release was read at all."""
    assert samples - released.offers == set()
    broken = released.broken_by(present)
    assert not broken, "\n".join(broken)


def test_plugins_roles_playbooks_variables_and_make_targets(release, with_release, working_tree, with_working_tree):
    samples = {
        "module operatorless.k8s.agent_token > restart > kind can be 'Deployment'",
        "the result of module operatorless.k8s.node_key_secret > nodes has the type list",
        "filter operatorless.k8s.peers takes name as argument 1",
        "role operatorless.k8s.installer, entry point teardown > installer_items defaults to []",
        "role operatorless.k8s.installer defines installer_report",
        "doc fragment common.NAMESPACE > namespace",
        "event source changes > resync",
        "playbook site",
        "rulebook repair",
        "variable operatorless_direct",
        "action group all has agent_token",
        "make target demo",
    }
    released = read_interface(release.source, with_release)
    assert_kept(released, read_interface(working_tree.source, with_working_tree), samples)


def test_the_python_api(release, with_release, with_working_tree, kube):
    samples = {
        "Failure",
        "apply > prune defaults to False",
        "KeptSecret takes owned by name",
        "Cluster.report.warn takes message as argument 1",
        "Kept.rotated",
    }
    # The page moved in release 1.2.0.
    pages = [release.source / page for page in ("docs/building-on-it.md", "docs/reference/python-api.md")]
    (guide,) = [page.read_text() for page in pages if page.exists()]
    assert_kept(read_python_api(guide, with_release, kube), read_python_api(guide, with_working_tree, kube), samples)
