"""`status`, `operatorless_project`, and the removal of orphans."""

import json

import pytest

from tests.support.charts import LOOKED_UP, SETTINGS, write_chart
from tests.support.logins import login_fields, reading
from tests.support.objects import config_map, deployment, job, manifest, pod_spec
from tests.support.plans import as_done
from tests.support.sites import item, secret
from tools.cluster.binaries import helm_folder

pytestmark = pytest.mark.exhaustive

CLAIM = manifest(
    "PersistentVolumeClaim",
    "data",
    spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
)


def orphans(site, *arguments):
    """Return the orphans of the test's namespace, each with its objects."""
    report, here = site("status", *arguments).report["localhost"], f"{site.kube.namespace}/"
    return {
        each["name"].removeprefix(here): sorted(name.replace(here, "") for name in each["objects"])
        for each in report["orphans"]
        if each["name"].startswith(here)
    }


def removing(*names):
    return f"-e{json.dumps({'operatorless_orphans': list(names)})}"


@pytest.fixture
def ours(site, kube):
    site.settings["operatorless_project"] = kube.namespace
    return site


def chart(site, name, *templates):
    environment = site.project.environment
    environment["PATH"] = f"{helm_folder('helm4')}:{environment['PATH']}"
    return {"name": name, "chart": {"ref": str(write_chart(site.project.folder / name, *templates))}, "wait": False}


def whole_site(site):
    role = manifest("ClusterRole", site.kube.namespace, "rbac.authorization.k8s.io/v1")
    return {
        "installer": [item("base", config_map("base"), role)],
        "certificates": [{"name": "ca", "certificates": [{"name": "tls", "dns_names": ["web.example"]}]}],
        "cosmos_nodes": [{"name": "juno", "replicas": 1}],
        "registry_trust": [{"registries": {"registry.example": site.kube.plane.authority.cert_pem}, "wait": False}],
        "scylla_agent": [{"name": "events"}],
        "cluster_access": [
            {
                "name": "edge",
                "service_account": {"connection": {}, "cluster_role": "view", "namespaces": [site.kube.namespace]},
            }
        ],
        "generated_secrets": [secret("web"), secret("login", login_fields())],
        "workloads": [
            item("web", deployment("web"), job("migrate"), CLAIM, prune=True, wait=False),
            chart(site, "shop", SETTINGS, LOOKED_UP, deployment("shop")),
        ],
    }


def test_a_project_and_an_application_roll_nothing_and_all_removes_what_is_dropped(site, kube):
    lists = whole_site(site)
    site.declare(**lists)
    site("site")
    assert orphans(site) == {}
    workloads = {each["metadata"]["uid"]: each["spec"] for kind in ("Deployment", "Job") for each in kube.list(kind)}
    values = kube.secrets()

    site.settings["operatorless_project"] = kube.namespace
    site.declare(**{f"app__{role}": items for role, items in lists.items()})
    site("site")
    assert {
        each["metadata"]["uid"]: each["spec"] for kind in ("Deployment", "Job") for each in kube.list(kind)
    } == workloads
    assert kube.secrets() == values
    site("drift")
    rows = {(each["role"], each["name"]): each for each in site("status").report["localhost"]["status"]}
    shop = rows["workloads", "shop"]
    assert [shop[key] for key in ("application", "chart_version", "revision", "workloads")] == ["app", "1.0.0", 1, 1]

    site.declare(workloads=[item("stays")])
    site("site")
    found = orphans(site)
    assert sorted(found) == ["base", "ca", "edge", "events", "juno", "login", "node-ca", "shop", "web"]
    assert found["web"] == ["Deployment web", "Job migrate", "PersistentVolumeClaim data", "Secret web"]
    assert found["ca"] == ["ConfigMap ca-bundle", "Secret ca", "Secret tls"]
    assert found["login"] == ["Secret login", "Secret login-accepted", "Secret login-users"]
    assert "orphans: 9" in site("drift", fails=True).summary

    mark = kube.plane.audit_mark()
    predicted = site("teardown", "-eoperatorless_orphans=all", "--check").summary
    assert [write for write in kube.writes_since(mark) if "dryRun=All" not in write] == []
    assert site("teardown", "-eoperatorless_orphans=all").summary == as_done(predicted)
    assert (site.names("Deployment"), site.names("Job"), site.names("RoleBinding")) == (set(), set(), set())
    assert site.names("DaemonSet") == set()
    assert kube.get("ClusterRole", kube.namespace) is None
    assert kube.get("PersistentVolumeClaim", "data")
    assert kube.get("ConfigMap", "stays")
    gone = [name for name in values if name not in kube.secrets()]
    assert sorted(name.partition("-")[0] for name in gone) == ["edge", "edge", "sh.helm.release.v1.shop.v1"]
    site("drift")


def test_with_teardown_secrets_only_node_keys_stay(ours, kube):
    ours.declare(**whole_site(ours))
    ours("site")
    kube.put_secret("theirs", {"password": "theirs"})
    ours.declare(workloads=[item("stays")])
    ours("teardown", "-eoperatorless_orphans=all", "-eoperatorless_teardown_secrets=true")
    assert ours.names("Secret") == {"juno-node-key-0", "theirs"}


@pytest.mark.parametrize("way", ["true", "false"], ids=["direct", "module"])
def test_without_a_project_only_named_orphans_go(site, kube, way):
    site.settings["operatorless_direct"] = way
    site.declare(workloads=[item("a"), item("b", prune=True), item("c", config_map("c"), config_map("dropped"))])
    site("site")
    site.declare(workloads=[item("c")])
    assert orphans(site) == {"a": ["ConfigMap a"], "b": ["ConfigMap b"], "dropped": ["ConfigMap dropped"]}
    site("drift")

    assert "all needs operatorless_project" in site.refuses("teardown", "-eoperatorless_orphans=all")
    refusal = site.refuses("teardown", removing(f"{kube.namespace}/b", f"{kube.namespace}/c"))
    assert f"workloads_items[0] still declares {kube.namespace}/c" in refusal
    for nothing in removing(), "-eoperatorless_orphans=":
        assert site("teardown", nothing).recap()["changed"] == 0
    site("teardown", removing(f"{kube.namespace}/b"))
    assert site.names("ConfigMap") == {"a", "c", "dropped"}
    assert site("teardown", removing(f"{kube.namespace}/b")).warns("there is no orphan")


def test_another_project_or_host_keeps_what_it_has(ours, project, kube):
    project.write("hosts.yml", {"operatorless": {"hosts": {"arn:other/host": {"ansible_connection": "local"}}}})
    other_host, other_project = "-ihosts.yml", f"-eoperatorless_project={kube.namespace}-b"
    for arguments, name in ((other_host,), "host"), ((other_project,), "project"), ((), "own"):
        ours.declare(workloads=[item(name), item("shared")], generated_secrets=[secret("shared")])
        ours("site", *arguments)
    assert ours("site", other_project, "--tags=generated_secrets").recap()["changed"] == 0

    ours.declare(workloads=[item("stays")])
    ours("site")
    assert sorted(orphans(ours)) == ["own", "shared"]
    ours("teardown", "-eoperatorless_orphans=all", "-eoperatorless_teardown_secrets=true")
    assert ours.names("ConfigMap") == {"host", "project", "shared", "shared-generated", "stays"}
    assert kube.secret("shared")
    ours("drift")
    assert sorted(orphans(ours, other_project)) == ["project", "shared"]


def test_what_is_declared_needed_borrowed_or_owned_stays(ours, kube):
    kube.create("ConfigMap", "theirs", data={"their": "value"})
    owner = {"api_version": "v1", "kind": "ConfigMap", "name": "owner"}
    token = secret("token", owner=owner, delete_with_owner=True)
    old = item("old", config_map("moves"), config_map("needed"), config_map("owner"), prune=True)
    ours.declare(installer=[old, item("patch", config_map("theirs"), patch=True)], generated_secrets=[token])
    ours("site")
    web = deployment("web")
    pod_spec(web)["containers"][0]["envFrom"] = [{"configMapRef": {"name": "needed"}}]
    ours.declare(workloads=[item("new", config_map("moves"), web)])
    assert "which workloads_items[0] needs" in ours.refuses("teardown", "-eoperatorless_orphans=all")

    ours.declare(workloads=[item("new", config_map("moves"))])
    ours("teardown", "-eoperatorless_orphans=all")
    assert ours.names("ConfigMap") == {"moves", "theirs", "token-generated"}
    assert kube.get("ConfigMap", "theirs")["data"] == {"their": "value"}
    assert not any(
        kube.get(*each)["metadata"].get("ownerReferences")
        for each in (("Secret", "token"), ("ConfigMap", "token-generated"))
    )


def test_a_kind_that_may_not_be_listed_makes_the_list_incomplete(ours, kube):
    ours.declare(workloads=[item("a"), item("b")])
    ours("site")
    everything = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}
    ours.settings["operatorless_connection"] = {"kubeconfig": str(kube.user_with([], [everything]))}
    ours.declare(workloads=[item("a")])
    assert "orphans: 1, but the list is incomplete" in ours("status").summary
    assert "cannot be listed; name each orphan" in ours.refuses("teardown", "-eoperatorless_orphans=all")
    ours("teardown", removing(f"{kube.namespace}/b"))
    assert ours.names("ConfigMap") == {"a"}


def test_status_shows_a_rotation_and_what_is_missing_and_only_reads(ours, kube):
    ours.declare(ca__certificates=[{"name": "ca"}])
    ours("site")
    ours.declare(ca__certificates=[{"name": "ca", "rotation": 1}])
    ours("site")
    ours.declare(ca__certificates=[{"name": "ca", "rotation": 1}], web__workloads=[item("web", deployment("web"))])
    mark = kube.plane.audit_mark()
    assert [line.split() for line in ours("status").summary[1:]] == [
        ["APPLICATION", "ROLE", "ITEM", "READY", "ROTATION", "NOTE"],
        ["ca", "certificates", f"{kube.namespace}/ca", "-", "trust", "-"],
        ["web", "workloads", f"{kube.namespace}/web", "0/1", "-", "not", "installed"],
        ["orphans:", "none"],
    ]
    assert [each["name"] for each in ours("status", "--tags=web").report["localhost"]["status"]] == ["web"]
    assert kube.writes_since(mark) == []


EVERYTHING = ("-eoperatorless_orphans=all", "-eoperatorless_teardown_secrets=true")


def test_an_item_that_uses_a_report_has_no_orphans(ours):
    fields = {**login_fields(), "count": {"value": "{{ installer_report | length | string }}"}}
    ours.declare(installer=[item("base")], generated_secrets=[secret("db", fields)])
    ours("site")
    assert ours("status").summary.count("orphans: none, but the list is incomplete") == 1
    ours("drift")
    assert "all is refused" in ours.refuses("teardown", *EVERYTHING)


def test_a_list_that_comes_from_a_report_has_no_orphans(ours, kube):
    made = json.dumps(item("made", namespace=kube.namespace))
    ours.settings["workloads_items"] = f"{{{{ [{made}] if installer_report | default([]) else [] }}}}"
    ours.declare(installer=[item("base")])
    ours("site")
    assert (orphans(ours), ours.names("ConfigMap")) == ({}, {"base", "made"})
    assert "all is refused" in ours.refuses("teardown", *EVERYTHING)


def test_two_addresses_of_one_cluster(ours, proxy):
    ours.declare(workloads=[item("a"), item("b", kubeconfig=str(proxy.kubeconfig))])
    ours("site")
    ours("teardown", *EVERYTHING)
    assert ours.names("ConfigMap") == {"a", "b"}


@pytest.mark.parametrize("theirs", ["", "another"])
def test_a_dropped_patch_leaves_another_repositorys_object(ours, kube, theirs):
    ours.declare(installer=[item("base")])
    ours("site", f"-eoperatorless_project={theirs}")
    ours.declare(installer=[item("patch", config_map("base", {"more": "ours"}), patch=True)])
    ours("site")
    ours.declare(installer=[item("stays")])
    assert list(orphans(ours)) == ["patch"]
    ours("teardown", *EVERYTHING)
    assert kube.get("ConfigMap", "base")["data"] == {"key": "value"}


@pytest.mark.parametrize("user", ["pods", "copy", "chart", "follower"])
def test_a_secret_that_an_item_needs_is_not_removed(ours, kube, user):
    web = reading(deployment("web"), "source")
    issued = {
        "name": "follower",
        "issuer": {"name": "ca"},
        "certificates": [{"name": "tls", "dns_names": ["a.example"]}],
    }
    role, users = {
        "pods": ("workloads", item("web", web)),
        "copy": ("generated_secrets", secret("copy", {"password": {"from": {"name": "source"}}})),
        "chart": ("workloads", chart(ours, "web", web)),
        "follower": ("certificates", issued),
    }[user]
    staying = {f"user__{role}": [users]}
    ours.declare(generated_secrets=[secret("source")], certificates=[{"name": "ca"}], **staying)
    ours("site")
    ours.declare(**staying)
    assert f"which user__{role}_items[0] needs" in ours.refuses("teardown", *EVERYTHING)


def test_an_object_that_has_moved_into_a_chart_is_not_removed_before_that_has_run(ours, kube):
    ours.declare(workloads=[item("old", config_map("moves"))])
    ours("site")
    ours.declare(workloads=[chart(ours, "new", config_map("moves"))])
    assert "run site first" in ours.refuses("teardown", removing(f"{kube.namespace}/old"))
    assert "cannot go with tags" in ours.refuses("teardown", "--tags=workloads", *EVERYTHING)


def test_an_object_that_has_moved_into_an_item_with_a_report_is_not_removed(ours, kube):
    ours.declare(installer=[item("base"), item("old", config_map("moves"), config_map("goes"), prune=True)])
    ours("site")
    new = item("new", config_map("moves", {"from": "{{ installer_report[0].name }}"}))
    ours.declare(installer=[item("base")], workloads=[new])
    assert "state: withdrawn" in ours.refuses("teardown", removing(f"{kube.namespace}/old"))

    ours("site")
    ours.declare(
        installer=[item("base"), item("old", config_map("goes"), prune=True, state="withdrawn")], workloads=[new]
    )
    ours("site")
    assert "moves" in ours.names("ConfigMap")
    assert "goes" not in ours.names("ConfigMap")


def test_a_set_of_the_same_name_in_another_namespace_hides_no_orphan(ours, kube):
    elsewhere = item("web", prune=True, namespace=f"{kube.namespace}-b")
    ours.declare(workloads=[item("web", config_map("web"), job("migrate"), wait=False), elsewhere])
    ours("site")
    ours.declare(workloads=[elsewhere])
    assert list(orphans(ours)) == ["web"]
    ours("teardown", *EVERYTHING)
    assert ours.names("ConfigMap") == set()


def test_a_set_that_is_templated_again_at_its_turn_still_lets_a_plan_list_the_orphans(ours, kube):
    ours.declare(workloads=[item("dropped", config_map("dropped"))])
    ours("site")
    looked_up = item("web", config_map("web", {"a": "{{ lookup('env', 'HOME') }}"}))
    ours.declare(generated_secrets=[secret("new")], workloads=[looked_up])
    report = ours("plan").report["localhost"]
    assert [each["name"] for each in report["orphans"]] == [f"{kube.namespace}/dropped"]
    assert report["orphans_complete"]


def test_status_says_that_helm_has_made_the_newest_revision(site, kube):
    def notes():
        return [row["note"] for row in site("status").report["localhost"]["status"]]

    site.declare(workloads=[chart(site, "shop", SETTINGS)])
    site("site")
    assert notes() == [""]
    place = f"--kubeconfig={kube.plane.kubeconfig}", f"--namespace={kube.namespace}"
    site.project.command(helm_folder("helm4") / "helm", "rollback", "shop", "1", *place)
    assert notes() == ["last changed with Helm"]


def test_status_says_that_a_failed_upgrade_was_rolled_back(site):
    shop = chart(site, "shop", SETTINGS)
    site.declare(workloads=[shop])
    site("site")
    upgrade = {**shop["chart"], "values": {"greeting": "new"}, "on_failure": "rollback"}
    never_ready = [{"kind": "ConfigMap", "path": "/data/greeting", "value": "hello"}]
    site.declare(workloads=[{**shop, "chart": upgrade, "wait_for": never_ready, "wait_timeout": 1}])
    assert "rolled back to revision 1" in site("site", fails=True).output
    (row,) = site("status").report["localhost"]["status"]
    assert (row["revision"], row["note"]) == (3, "its upgrade was rolled back")
