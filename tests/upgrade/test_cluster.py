"""The working tree takes over a cluster, a backup and a consumer collection from a release.

The tests share one upgraded cluster. Each changes only its own part of it, so they pass in any order.
"""

import copy
import json
import shutil
from dataclasses import dataclass

import pytest

from tests.ecosystem.source import build
from tests.support.ansible import Project, Run
from tests.support.kube import Kube
from tests.support.objects import install_widgets
from tests.upgrade import scenario
from tests.upgrade.releases import in_full
from tests.upgrade.scenario import NAMESPACE, SHOP
from tests.upgrade.user import User
from tools.cluster.control_plane import ControlPlane

NODE_CA = "DaemonSet", "node-ca", "node-ca"
# Items, each with its Secrets.
STEADY = {
    "juno": [f"juno-node-key-{ordinal}" for ordinal in range(3)],
    "events": ["events-auth-token"],
    "configured": ["configured-auth-token"],
    "database": ["database"],
    "by-hand": ["by-hand"],
}
ROTATED = {"rotated": ["rotated-auth-token"], "session": ["session"]}


def observe(user, name, *arguments):
    mark = user.kube.plane.audit_mark()
    run = user.playbook(name, *arguments)
    return Observed(run, writes_since(user.kube, mark), user.kube.get(*NODE_CA), user.kube.secrets())


def writes_since(kube, mark):
    events = [each for each in kube.requests_since(mark) if each["verb"] not in ("get", "list", "watch")]
    return [f"{each['verb']} {each['objectRef']['resource']}/{each['objectRef'].get('name')}" for each in events]


@dataclass(frozen=True)
class Observed:
    """A playbook's run, and the cluster after it."""

    run: Run
    writes: list
    node_ca: dict
    secrets: dict


@dataclass(frozen=True)
class Upgrade:
    last_site: Observed
    drift_before: Observed
    first_site: Observed
    drift: Observed
    second_site: Observed


@pytest.fixture(scope="module")
def user_of_release(release, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as plane:
        kube = Kube(plane, NAMESPACE)
        install_widgets(kube)
        scenario.prepare_cluster(kube)
        project = release.install(Project(tmp_path_factory.mktemp("user"), linked=False))
        variables = scenario.set_up_project(project, release, kube)
        user = User(project, kube, scenario.with_rotation(variables, 1))
        user.playbook("site", variables=variables)
        user.playbook("backup", variables=variables)
        user.playbook("site")
        user.playbook("backup")

        consumer = build(project, release.source / "tests/ecosystem/consumer")
        project.command("ansible-galaxy", "collection", "install", "--offline", consumer)
        project.tasks(scenario.consumer_tasks("old-cache", "retired-cache"))
        yield user


@pytest.fixture(scope="module")
def upgrade(user_of_release, working_tree):
    user = user_of_release
    last_site = observe(user, "site")
    assert last_site.writes == []
    working_tree.install(user.project)
    drift_before = observe(user, "drift", "--skip-tags=registry_trust")
    first_site = observe(user, "site")
    drift = observe(user, "drift")
    return Upgrade(last_site, drift_before, first_site, drift, observe(user, "site", "-eoperatorless_direct=false"))


@pytest.fixture
def user(user_of_release, upgrade):
    return user_of_release


def secrets_of(items, secrets):
    return {name: secrets[name] for names in items.values() for name in names}


def only(variables, names):
    """Keep the items of these names. None stands for those without one."""
    return {role: [each for each in items if each.get("name") in names] for role, items in variables.items()}


def without_script(daemon_set):
    spec = copy.deepcopy(daemon_set["spec"])
    container = spec["template"]["spec"]["containers"][0]
    del container["command"]
    container["image"] = in_full(container["image"])
    return spec


def leaves(value, path=""):
    if value and isinstance(value, (dict, list)):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, f"{path}/{step}")
    else:
        yield path, value


def test_the_first_site_writes_nothing_but_records_and_a_new_script_for_the_nodes(upgrade):
    before, after, writes = upgrade.last_site.node_ca, upgrade.first_site.node_ca, upgrade.first_site.writes
    assert without_script(after) == without_script(before)
    rolls = int(after["spec"] != before["spec"])
    records = [f"create configmaps/{name}-generated" for name in ("by-hand", "database", "session")]
    assert sorted(writes) == records + ["patch daemonsets/node-ca"] * rolls
    assert upgrade.first_site.run.recap()["changed"] == 1 + rolls


def test_the_second_site_only_reads_as_a_module_too(upgrade):
    assert (upgrade.second_site.writes, upgrade.second_site.run.recap()["changed"]) == ([], 0)


def test_drift_passes_before_and_after_the_first_site(upgrade):
    for drift in upgrade.drift_before, upgrade.drift:
        assert (drift.writes, drift.run.report["localhost"]["drift"]["drifted"]) == ([], False)


def test_the_report_says_what_it_said(upgrade):
    released, present = (dict(leaves(each.run.report)) for each in (upgrade.last_site, upgrade.second_site))
    # Release 1.0.0 left some items without a name.
    released = {path: value for path, value in released.items() if value is not None or not path.endswith("/name")}
    # The new script rolls the DaemonSet.
    rolls = int(upgrade.first_site.node_ca["spec"] != upgrade.last_site.node_ca["spec"])
    released["/localhost/registry_trust/0/generation"] += rolls
    assert {path: value for path, value in present.items() if path in released} == released


def test_the_backup_restores_lost_secrets(user, upgrade):
    saved, variables = secrets_of(STEADY, upgrade.last_site.secrets), only(user.variables, STEADY)
    for name in saved:
        user.kube.delete("Secret", name)
    user.kube.delete("ConfigMap", "juno-node-ids")

    user.playbook("restore", variables=variables)
    assert user.kube.get("ConfigMap", "juno-node-ids")
    assert user.playbook("site", variables=variables).recap()["changed"] == 0
    assert secrets_of(STEADY, user.kube.secrets()) == saved


def test_the_backup_restores_a_rebuilt_cluster_with_its_rotations(user, upgrade, tmp_path):
    saved = secrets_of(STEADY | ROTATED, upgrade.last_site.secrets)
    with ControlPlane(tmp_path) as plane:
        rebuilt, there = Kube(plane, NAMESPACE), {"KUBECONFIG": str(plane.kubeconfig)}
        user.playbook("restore", env=there)
        assert secrets_of(STEADY | ROTATED, rebuilt.secrets()) == saved
        user.playbook("site", variables=only(user.variables, ROTATED), env=there)
        assert secrets_of(STEADY | ROTATED, rebuilt.secrets()) == saved


def test_a_backup_of_the_same_values_adds_no_version(user, tmp_path):
    def versions(folder):
        stored = json.loads(user.project.command("ansible-vault", "view", folder / "localhost.vault").output)
        return {name: [version["data"] for version in each] for name, each in stored["secrets"].items()}

    original = user.project.folder / "backups"
    continued = shutil.copytree(original, tmp_path / "backups")
    variables = only(user.variables, STEADY)
    user.playbook("backup", f"-eoperatorless_backup_dir={continued}", variables=variables)
    assert versions(continued) == versions(original)


def test_a_higher_rotation_replaces_each_value_and_restarts_its_consumer(user):
    def state():
        checksums = user.kube.get("Deployment", "consumer")["spec"]["template"]["metadata"]["annotations"]
        return {**user.kube.secrets(), **checksums}

    before = state()
    user.playbook("site", variables=only(scenario.with_rotation(user.variables, 2), ROTATED))
    assert {name for name, value in state().items() if value != before.get(name)} == {
        *("rotated-auth-token", "checksum.operatorless.k8s/rotated-auth-token"),
        *("session", "session-replaced", "checksum.operatorless.k8s/session"),
    }


def test_the_applyset_prunes_what_the_release_applied(user):
    def existing():
        return [each["kind"] for each in SHOP if user.kube.get(each["kind"], "shop")]

    assert len(existing()) == len(SHOP)
    variables = copy.deepcopy(only(user.variables, ["shop"]))
    variables["installer_items"][0]["manifests"] = [scenario.CONSUMER]
    user.playbook("site", variables=variables)
    assert existing() == []
    assert user.kube.get("Deployment", "consumer")


def test_teardown_removes_what_the_release_applied(user):
    applied = [
        ("ConfigMap", "settings"),
        ("ConfigMap", "platform-applyset"),
        ("ConfigMap", "unnamed"),
        ("ServiceAccount", "installer-sa"),
        ("ClusterRoleBinding", f"system:openshift:operator:{NAMESPACE}-installer"),
        ("Secret", "workload-kubeconfig"),
        NODE_CA,
    ]
    assert [each for each in applied if user.kube.get(*each)] == applied
    user.playbook("teardown", variables=only(user.variables, ["platform", "workload", None]))
    assert [each for each in applied if user.kube.get(*each)] == []


def test_only_the_label_goes_from_what_the_release_borrowed(user):
    before = user.kube.get("Deployment", "theirs")
    user.playbook("teardown", variables=only(user.variables, ["labels"]))
    after = user.kube.get("Deployment", "theirs")
    assert before["metadata"]["labels"]["team"] == "shop"
    assert (after["spec"], after["metadata"].get("labels")) == (before["spec"], None)


def test_the_consumer_collection_finds_its_objects_converged(user):
    mark = user.kube.plane.audit_mark()
    runs = [user.project.tasks(scenario.consumer_tasks("old-cache")) for _ in range(2)]
    assert writes_since(user.kube, mark) == ["create configmaps/storefront-generated"]
    assert [run.recap()["changed"] for run in runs] == [1, 0]


def test_the_consumer_collection_creates_and_removes(user):
    removal = {"acme.shop.cache": {"namespace": NAMESPACE, "name": "retired-cache", "state": "absent"}}
    assert user.kube.get("ConfigMap", "retired-cache")
    user.project.tasks([*scenario.consumer_tasks("new-cache"), removal])
    assert user.kube.secret("new-cache").keys() == {"password", "licence"}
    assert user.kube.get("ConfigMap", "new-cache")["data"] == {"size": "64mb"}
    assert user.kube.get("ConfigMap", "retired-cache") is None
    assert user.kube.secret("retired-cache")
