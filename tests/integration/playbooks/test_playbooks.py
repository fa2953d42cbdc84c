"""site, drift and teardown on the example's variables."""

import json
import re

import pytest

from tests.support.example import issue_certificate, set_up_example
from tests.support.kube import rule
from tests.support.objects import manifest

ROLES = {
    "installer",
    "cosmos_nodes",
    "certificates",
    "scylla_agent",
    "cluster_access",
    "registry_trust",
    "generated_secrets",
    "workloads",
}
BOTH_WAYS = pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])


@pytest.fixture
def variables(project, empty):
    return set_up_example(project, empty)


@pytest.fixture
def converged(project, empty, variables):
    issue_certificate(empty)
    return project.playbook("site").report["localhost"]


def changed_objects(report):
    return {change["object"] for role in ROLES for entry in report.get(role, ()) for change in entry["changes"]}


@BOTH_WAYS
def test_site_does_every_job_and_then_only_reads(project, empty, variables, way):
    issue_certificate(empty)
    first = project.playbook("site", way, "-vvv")
    assert ("Using module file" in first.output) == way.endswith("false")
    assert "WARNING" not in first.output.replace("[WARNING]: DaemonSet", "")
    report = first.report["localhost"]
    assert report.keys() == ROLES
    peers = [node["peer"] for node in report["cosmos_nodes"][0]["nodes"]]
    assert empty.get("ConfigMap", "juno-peers")["data"]["juno-1"] == ",".join(sorted([peers[0], peers[2]]))
    assert empty.get("ConfigMap", "settings")["data"] == {"greeting": "hello", "home": empty.namespace}

    mark = empty.plane.audit_mark()
    second = project.playbook("site", way)
    assert (second.recap()["changed"], empty.writes_since(mark)) == (0, [])
    assert peers[0].partition("@")[0] in second.output


@pytest.mark.exhaustive
def test_check_mode_shows_every_object_of_an_empty_cluster_and_stores_nothing(project, empty, variables):
    mark = empty.plane.audit_mark()
    check = project.playbook("site", "--check", "--diff")
    assert [write for write in empty.writes_since(mark) if "dryRun=All" not in write] == []
    assert empty.get("Namespace", empty.namespace) is None

    made = changed_objects(project.playbook("site").report["localhost"])
    assert changed_objects(check.report["localhost"]) == made
    assert all(f"+++ after: {name}" in check.output for name in made)


@pytest.mark.exhaustive
def test_check_mode_reports_the_namespace_of_an_items_two_tasks_once(project, empty):
    item = {"name": "juno", "namespace": empty.namespace, "create_namespace": True, "replicas": 1}
    project.write("vars.yml", {"cosmos_nodes_items": [{**item, "kubeconfig": str(empty.plane.kubeconfig)}]})
    (predicted,) = project.playbook("site", "--check").report["localhost"]["cosmos_nodes"]
    (made,) = project.playbook("site").report["localhost"]["cosmos_nodes"]
    assert predicted["changes"] == made["changes"] != []


@pytest.mark.exhaustive
def test_check_mode_shows_an_edit_and_a_run_repairs_it(project, empty, converged):
    patch = json.dumps({"data": {"greeting": "edited"}})
    empty.plane.kubectl("patch", "configmap/settings", "--namespace", empty.namespace, "--patch", patch)
    assert "-  greeting: edited\n+  greeting: hello" in project.playbook("site", "--check", "--diff").output
    assert project.playbook("site").recap()["changed"] == 1
    assert empty.get("ConfigMap", "settings")["data"]["greeting"] == "hello"


@pytest.mark.exhaustive
def test_site_goes_on_past_a_pending_certificate(project, empty, variables):
    run = project.playbook("site")
    assert "workload is waiting for its certificate" in run.output
    assert empty.secret("database")


def test_site_fails_without_items(project):
    project.write("vars.yml", {"cosmos_nodes_items": []})
    assert "No role has items" in project.playbook("site", fails=True).output


def test_drift_is_green_and_then_names_an_edit_to_each_kind_of_object(project, empty, variables, converged):
    here, there = empty.namespace, f"{empty.namespace}-ca"
    reader = empty.user_with([], [rule("*", "get list", "*")])
    project.write("vars.yml", {**variables, "operatorless_connection": {"kubeconfig": reader}})
    assert project.playbook("drift").report["localhost"]["drift"]["drifted"] is False

    binding = f"system:openshift:operator:{here}-installer"
    empty.delete("Secret", "juno-node-key-1")
    empty.delete("ServiceAccount", "installer-sa")
    empty.patch("ClusterRoleBinding", binding, {"subjects": [{"kind": "User", "name": "intruder"}]})
    empty.patch("ConfigMap", "settings", {"data": {"greeting": "edited"}})
    empty.patch("Secret", "events-auth-token", {"metadata": {"labels": {"app": None}}})
    empty.patch("Secret", "database", {"data": {"username": "eA=="}})
    empty.patch("DaemonSet", "node-ca", {"spec": {"template": {"spec": {"hostPID": True}}}}, namespace=there)
    empty.delete("Secret", "workload-app-operator-api")
    issue_certificate(empty, days=3)
    before = [empty.versions(kind) for kind in ("Secret", "ConfigMap", "ServiceAccount")]

    run = project.playbook("drift", fails=True)
    lines = "\n".join(run.report["localhost"]["drift"]["lines"])
    for finding in (
        f"missing ServiceAccount {here}/installer-sa",
        f"drifted ClusterRoleBinding {binding}: subjects",
        f"drifted ConfigMap {here}/settings: data.greeting",
        f"the key of node ID {converged['cosmos_nodes'][0]['nodes'][1]['node_id']} is lost",
        f"drifted Secret {here}/events-auth-token: metadata.labels.app",
        f"drifted Secret {here}/workload-kubeconfig: data.kubeConfig",
        "workload has a certificate that expires at",
        f"drifted DaemonSet {there}/node-ca: spec.template.spec.hostPID",
        f"drifted Secret {here}/database: data.username",
    ):
        assert finding in lines
        assert finding in run.output
    assert [empty.versions(kind) for kind in ("Secret", "ConfigMap", "ServiceAccount")] == before


@pytest.mark.exhaustive
def test_one_items_lost_key_hides_no_other_items_drift(project, kube, variables):
    items = [{"name": name, "namespace": kube.namespace} for name in ("lost", "fine")]
    items[0]["node_ids"] = {0: "a" * 40}
    project.write(
        "vars.yml", {"operatorless_connection": variables["operatorless_connection"], "cosmos_nodes_items": items}
    )
    output = project.playbook("drift", fails=True).output
    assert re.search(rf"missing ConfigMap .*{kube.namespace}/fine-peers", output)
    assert "lost-peers" not in output


@pytest.mark.exhaustive
def test_drift_reports_the_other_roles_when_one_has_invalid_variables(project, empty, variables):
    project.write("vars.yml", {**variables, "cosmos_nodes_items": ["juno"]})
    lines = "\n".join(project.playbook("drift", fails=True).report["localhost"]["drift"]["lines"])
    assert "cosmos_nodes: 1 failed" in lines
    assert f"missing Secret {empty.namespace}/database" in lines


def test_teardown_keeps_namespaces_and_write_once_values(project, empty, converged):
    keys = {f"juno-node-key-{ordinal}" for ordinal in range(3)} | {"workload-app-operator-api"}
    run = project.playbook("teardown")
    assert empty.secrets().keys() == keys | {"events-auth-token", "database", "internal", "shop-tls"}
    records = {"juno-node-ids", "database-generated"}
    assert empty.versions("ConfigMap").keys() == records | {"internal-bundle", "kube-root-ca.crt"}
    assert empty.versions("ServiceAccount").keys() == {"default"}
    assert empty.list("DaemonSet", f"{empty.namespace}-ca") == []
    for kept in "Secret {}/juno-node-key-2", "Secret {}/database", "ConfigMap {}/juno-node-ids":
        assert f"kept {kept.format(empty.namespace)}" in run.output
    assert project.playbook("teardown").recap()["changed"] == 0

    project.playbook("teardown", "-eoperatorless_teardown_secrets=true")
    assert empty.secrets().keys() == keys
    assert empty.get("ConfigMap", "juno-node-ids")


@pytest.mark.exhaustive
def test_teardown_of_an_owner_does_not_take_its_keys_along(project, kube):
    owner = {"api_version": "test.example/v1", "kind": "Widget", "name": "owner"}
    place = {"namespace": kube.namespace, "name": "juno"}
    variables = {
        "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)},
        "installer_items": [{**place, "manifests": [manifest("Widget", "owner", "test.example/v1")]}],
        "cosmos_nodes_items": [{**place, "owner": owner, "delete_with_owner": True}],
        "scylla_agent_items": [{**place, "owner": owner}],
    }
    project.write("vars.yml", variables)
    project.playbook("site")
    assert all(secret["metadata"]["ownerReferences"] for secret in kube.list("Secret"))
    project.write("vars.yml", {**variables, "cosmos_nodes_items": [place]})
    assert "controlled by Widget owner" in project.playbook("teardown", fails=True).output
    assert kube.get("Widget", "owner")

    project.write("vars.yml", variables)
    project.playbook("teardown")
    assert kube.get("Widget", "owner") is None
    assert [secret["metadata"].get("ownerReferences") for secret in kube.list("Secret")] == [None, None]
