"""The working tree takes over what releases have stored since 1.1.0: CAs, tokens, derived fields and checksums.

The tests share one upgraded cluster. Each changes only its own namespace, so they pass in any order.
"""

import copy
import shutil

import pytest

from tests.support.ansible import Project
from tests.support.certificates import CLIENT, WEB, assert_all_verify, bundle, foreign_pair, put_tls
from tests.support.features import derived_fields
from tests.support.kube import Kube, encoded
from tests.support.objects import config_map, deployment, job, pod_spec
from tests.upgrade.releases import since
from tests.upgrade.scenario import webhook
from tests.upgrade.user import User
from tools.cluster.control_plane import ControlPlane

# Each is also the namespace of a CA that the release leaves at that stage.
STAGES = ("trust", "sign", "retire", "done", "by-hand")
AUTO_BACKUP = "-eoperatorless_auto_backup=true"

pytestmark = since("1.1.0")


def server():
    workload = deployment("server")
    volumes = [{"name": "a", "secret": {"secretName": "web"}}, {"name": "b", "configMap": {"name": "ca-bundle"}}]
    pod_spec(workload)["volumes"] = volumes
    return workload


def access(name, **account):
    binding = {"connection": {}, "cluster_role": "view", "namespaces": ["access"]}
    return {"name": name, "namespace": "access", "format": "flux", "service_account": {**binding, **account}}


def first_variables():
    authority = {"name": "ca", "certificates": [WEB, CLIENT], "create_namespace": True, "labels": {"team": "shop"}}
    consumer = deployment("web", envFrom=[{"secretRef": {"name": "app"}}, {"configMapRef": {"name": "settings"}}])
    fields = {**derived_fields(), "mode": {"default": "quiet"}}
    return {
        "certificates_items": [{**authority, "namespace": stage} for stage in STAGES],
        "cluster_access_items": [access("renewed"), access("lasting", expires=False)],
        "registry_trust_items": [{"namespace": "trust", "registries": {"a.example": {"ca_from": "trust/ca"}}}],
        "generated_secrets_items": [
            {"name": "app", "namespace": "shop", "on_lost": "fail", "fields": fields},
            {"name": "copy", "namespace": "shop", "fields": {"url": {"from": {"name": "app"}}}},
        ],
        "workloads_items": [
            *({"name": "server", "namespace": stage, "manifests": [server()]} for stage in STAGES),
            {"name": "hook", "namespace": "trust", "manifests": [webhook("trust")]},
            {
                "name": "shop",
                "namespace": "shop",
                "prune": True,
                "wait": False,
                "manifests": [consumer, config_map("settings"), job("migrate"), config_map("theirs", {"a": "ours"})],
            },
        ],
    }


def within(variables, namespace):
    """Return a copy that has only the items of one namespace."""
    return {
        role: [each for each in items if each["namespace"] == namespace]
        for role, items in copy.deepcopy(variables).items()
    }


def state_of(plane):
    """Return the data of all Secrets, and how often each workload has changed."""
    paths = ("/api/v1/secrets", "/apis/apps/v1/deployments", "/apis/apps/v1/daemonsets")
    found = [each for path in paths for each in Kube(plane).request("GET", path)["items"]]
    return {each["metadata"]["uid"]: (each.get("data"), each["metadata"].get("generation")) for each in found}


@pytest.fixture(scope="module")
def user_of_release(release, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as plane:
        for namespace in "shop", "access", "by-hand":
            Kube(plane).create("Namespace", namespace)
        put_tls(Kube(plane, "by-hand"), "ca", foreign_pair("theirs"))
        Kube(plane, "shop").create("ConfigMap", "theirs", data={"a": "theirs", "b": "theirs"}, manager="helm")

        project = release.install(Project(tmp_path_factory.mktemp("user"), linked=False))
        project.write("password", "password")
        project.environment.update(KUBECONFIG=str(plane.kubeconfig), ANSIBLE_VAULT_PASSWORD_FILE="password")
        user = User(project, Kube(plane), first_variables())
        user.playbook("site", AUTO_BACKUP)
        shutil.copytree(project.folder / "backups", project.folder / "stale")

        authorities = {each["namespace"]: each for each in user.variables["certificates_items"]}
        for stage, until in {"trust": "trust", "sign": "sign", "retire": "sign", "done": "retire"}.items():
            authorities[stage].update(rotation=1, rotate_until=until)
        user.variables["generated_secrets_items"][0]["fields"].update(derived_fields(1))
        user.playbook("site", AUTO_BACKUP)

        # Someone else's webhook that still has the old CA keeps the last stage from ending.
        theirs = webhook("retire", caBundle=encoded({"": bundle(Kube(plane, "retire"))})[""])
        user.kube.add(theirs)
        authorities["retire"].update(rotate_until="retire")
        user.playbook("site", AUTO_BACKUP)
        yield user


@pytest.fixture(scope="module")
def upgrade(user_of_release, working_tree):
    """The first run of the working tree, its writes, and the cluster before and after it."""
    user, plane = user_of_release, user_of_release.kube.plane
    before, mark = state_of(plane), plane.audit_mark()
    working_tree.install(user.project)
    run = user.playbook("site", AUTO_BACKUP)
    return {"run": run, "writes": user.kube.writes_since(mark), "before": before, "after": state_of(plane)}


@pytest.fixture
def user(user_of_release, upgrade):
    return user_of_release


def test_site_writes_nothing_and_no_pod_rolls(upgrade):
    assert upgrade["writes"] == []
    assert upgrade["after"] == upgrade["before"]
    stages = [each["stage"] for each in upgrade["run"].report["localhost"]["certificates"]]
    assert stages == ["trust", "sign", "retire", None, None]


@pytest.mark.parametrize("stage", ["trust", "sign", "retire"])
def test_a_ca_comes_back_from_the_backup_and_its_rotation_goes_on(user, stage):
    kube, variables = Kube(user.kube.plane, stage), within(user.variables, stage)
    before = kube.secret("ca")
    newest = before.get("next.crt", before["tls.crt"])
    kube.delete("Secret", "ca")
    if stage == "retire":
        kube.delete("ValidatingWebhookConfiguration", stage)
    variables["certificates_items"][0].update(rotate_until="retire")

    run = user.playbook("site", AUTO_BACKUP, variables=variables)
    assert not run.report["localhost"]["certificates"][0]["pending"]
    assert bundle(kube) == newest
    assert_all_verify(kube)


def test_a_ca_from_before_the_releases_rotation_is_not_restored(user):
    kube, variables = Kube(user.kube.plane, "done"), within(user.variables, "done")
    before = kube.secret("ca")
    kube.delete("Secret", "ca")
    kube.delete("ConfigMap", "ca-bundle")
    user.playbook("restore", "-eoperatorless_backup_dir=stale", variables=variables, fails=True)
    assert kube.secret("ca") is None
    user.playbook("restore", variables=variables)
    assert kube.secret("ca") == before


def test_teardown_leaves_the_hand_made_ca_that_the_release_has_marked(user):
    kube = Kube(user.kube.plane, "by-hand")
    before = kube.secret("ca")
    user.playbook("teardown", "-eoperatorless_teardown_secrets=true", variables=within(user.variables, "by-hand"))
    assert kube.secrets() == {"ca": before}


def test_derived_fields_come_back_with_their_record_and_the_set_gives_back_what_it_borrowed(user):
    kube, variables = Kube(user.kube.plane, "shop"), within(user.variables, "shop")
    before, record = kube.secrets(), kube.get("ConfigMap", "app-generated")["data"]
    kube.delete("Secret", "app")
    user.playbook("site", AUTO_BACKUP, "-eoperatorless_backup_dir=stale", variables=variables, fails=True)
    assert "password" not in (kube.secret("app") or {})

    for kind, name in ("Secret", "app"), ("Secret", "copy"), ("ConfigMap", "app-generated"):
        if kube.get(kind, name):
            kube.delete(kind, name)
    user.playbook("site", AUTO_BACKUP, variables=variables)
    assert kube.secrets() == before
    assert kube.get("ConfigMap", "app-generated")["data"] == record

    user.playbook("teardown", "-eoperatorless_teardown_secrets=true", variables=variables)
    assert kube.secrets() == {}
    assert {each["metadata"]["name"] for each in kube.list("ConfigMap")} == {"kube-root-ca.crt", "theirs"}


def test_tokens_rotate_and_are_revoked_and_a_clone_of_their_account_stays(user):
    kube, variables = Kube(user.kube.plane, "access"), within(user.variables, "access")
    clone = kube.clone("access-clone", "ServiceAccount", "RoleBinding", "Secret")
    cloned = {kind: clone.versions(kind) for kind in ("ServiceAccount", "RoleBinding", "Secret")}
    before = kube.secrets()
    for item in variables["cluster_access_items"]:
        item["service_account"].update(rotation=1, cluster_role="edit")
    user.playbook("site", variables=variables)
    assert not any(data in kube.secrets().values() for data in before.values() if data)
    assert [each["roleRef"]["name"] for each in kube.list("RoleBinding")] == ["edit", "edit"]

    user.playbook("teardown", variables=variables)
    assert kube.secrets() == {}
    assert kube.list("RoleBinding") == []
    assert all(versions.items() <= clone.versions(kind).items() for kind, versions in cloned.items())
