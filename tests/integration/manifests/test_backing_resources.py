import json

import pytest
import yaml

from tests.support.kube import rule
from tests.support.objects import config_map, crd, deployment, manifest
from tools.cluster.waiting import wait_until

MODULE = "backing_resources"
RBAC = "rbac.authorization.k8s.io/v1"


@pytest.mark.in_ci_as_a_module
def test_the_installer_pair_and_a_change_of_its_role(run, kube):
    binding = f"system:openshift:operator:{kube.namespace}-installer"
    result = run.converges(MODULE, installer_role="view")
    assert result.actions == {"ServiceAccount installer-sa": "created", f"ClusterRoleBinding {binding}": "created"}
    assert result.condition("BackingResourceControllerDegraded") == ("False", "AsExpected")
    assert run.converges(MODULE, installer_role="edit").actions[f"ClusterRoleBinding {binding}"] == "recreated"
    assert kube.get("ClusterRoleBinding", binding)["roleRef"]["name"] == "edit"
    assert set(run.converges(MODULE, installer_role="edit", state="absent").actions.values()) == {"deleted"}


@pytest.mark.quick_as_a_module
def test_it_goes_on_past_errors_and_names_each(run, kube):
    misspelt = deployment("misspelt", imagePullPolicyy="Always")
    result = run.fails(
        MODULE, manifests=[config_map("first"), config_map("Bad_Name"), misspelt, "a: [", config_map("last")]
    )
    assert result.changed
    assert {"first", "last"} <= kube.versions("ConfigMap").keys()
    syntax, name, field = result.msg.splitlines()
    assert syntax.startswith("manifests[3]: line")
    assert name.startswith(f"manifests[1]: ConfigMap {kube.namespace}/Bad_Name")
    assert "imagePullPolicyy" in field
    assert result.condition("BackingResourceControllerDegraded") == ("True", "Error")


def test_a_misspelt_field_is_not_retried(operate, kube):
    mark = kube.plane.audit_mark()
    operate.fails(MODULE, "dataa", manifests=[config_map("one", dataa={})])
    assert len(kube.writes_since(mark)) == 1


def test_what_is_dropped_from_a_manifest_goes_and_other_peoples_fields_stay(run, kube):
    env = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
    labelled = config_map("one", {"a": "1", "b": "2"}, metadata={"labels": {"old": "1"}})
    run(MODULE, manifests=[labelled, deployment("web", env=env)], annotations={"note": "old"})
    kube.patch("ConfigMap", "one", {"data": {"theirs": "3"}})
    run.converges(MODULE, manifests=[config_map("one", {"a": "1"}), deployment("web", env=env[:1])])
    live = kube.get("ConfigMap", "one")
    assert live["data"] == {"a": "1", "theirs": "3"}
    assert {"old", "note"}.isdisjoint({**live["metadata"]["labels"], **live["metadata"]["annotations"]})
    assert kube.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["env"] == env[:1]


CONTAINER = "/spec/template/spec/containers/0"


@pytest.mark.parametrize(
    "edit",
    [
        {"op": "replace", "path": f"{CONTAINER}/image", "value": "other:2"},
        {"op": "remove", "path": f"{CONTAINER}/env/1"},
        {"op": "move", "from": f"{CONTAINER}/env/1", "path": f"{CONTAINER}/env/0"},
        {"op": "add", "path": f"{CONTAINER}/args/-", "value": "extra"},
        {"op": "remove", "path": f"{CONTAINER}/ports"},
        {"op": "replace", "path": f"{CONTAINER}/resources/limits/cpu", "value": "2"},
        {"op": "remove", "path": "/metadata/labels"},
    ],
    ids=lambda edit: f"{edit['op']}-{edit['path'].rpartition('containers/0')[2]}",
)
def test_an_edit_is_found_with_read_only_credentials_and_repaired(operate, kube, edit):
    env = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
    web = deployment("web", env=env, args=["a"], ports=[{"containerPort": 80}], resources={"limits": {"cpu": 0.5}})
    operate(MODULE, manifests=[web])
    before = kube.get("Deployment", "web")["spec"]
    kube.patch("Deployment", "web", [edit])
    reader = kube.user_with([rule("deployments", "get", "apps")])
    predicted = operate(MODULE, manifests=[web], check_mode=True, kubeconfig=reader)
    repaired = operate.converges(MODULE, manifests=[web])
    assert predicted.changed
    assert predicted.differences == repaired.differences
    assert kube.get("Deployment", "web")["spec"] == before


def test_an_object_that_lost_its_managed_fields_converges(operate, kube):
    operate(MODULE, manifests=[deployment("web")])
    kube.patch("Deployment", "web", {"metadata": {"managedFields": [{}]}})
    assert list(operate.converges(MODULE, manifests=[deployment("web")]).differences.values()) == [
        ["metadata.managedFields"]
    ]


def test_other_spellings_and_empty_values_are_unchanged_on_the_second_run(run):
    resources = {"requests": {"cpu": 0.5, "memory": "1024Mi"}, "limits": {}}
    web = deployment("web", resources=resources, env=[], args=None, ports=[{"containerPort": 80}], workingDir="")
    web["metadata"].update(creationTimestamp=None, labels={}, annotations=None)
    subjects = [{"kind": "Group", "name": "g"}, {"kind": "ServiceAccount", "name": "a", "apiGroup": ""}]
    others = [
        manifest("Service", "web", spec={"ports": [{"port": 80, "targetPort": 80}], "selector": {}}, status={}),
        manifest("Secret", "text", stringData={"a": "b", "empty": ""}),
        manifest("RoleBinding", "readers", RBAC, roleRef={"kind": "ClusterRole", "name": "view"}, subjects=subjects),
        manifest("Role", "nothing", RBAC, rules=[]),
        manifest("Widget", "custom", "test.example/v1", spec={"a": None, "b": [], "c": {}, "d": [{"e": 1.0}]}),
        manifest("NetworkPolicy", "deny", "networking.k8s.io/v1", spec={"podSelector": {}, "ingress": [{}]}),
    ]
    run.converges(MODULE, manifests=[web, *others])


def test_text_reaches_the_cluster_as_it_is(run, kube):
    text = "\U0001f511 \x7f\x85\xa0\u2028\ufeff\uffff\x00\t żółć {{ 6 * 7 }} $(X) \\n '\"\r\n"
    result = run.converges(MODULE, manifests=[config_map("text", {"text": text})])
    assert kube.get("ConfigMap", "text")["data"] == {"text": text}
    assert "{{ 6 * 7 }}" in result.diff[0]["after"]


def test_placeholders_that_controllers_fill_in_are_left_alone(operate, kube):
    name = kube.namespace
    aggregation = {"clusterRoleSelectors": [{"matchLabels": {"into": name}}]}
    webhook = {
        "name": "never.test.example",
        "clientConfig": {"caBundle": "", "service": {"name": "none", "namespace": name}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    manifests = [
        manifest("ClusterRole", name, RBAC, aggregationRule=aggregation, rules=[]),
        manifest("ClusterRole", f"{name}-part", RBAC, metadata={"labels": {"into": name}}, rules=[rule("pods", "get")]),
        manifest("ValidatingWebhookConfiguration", name, "admissionregistration.k8s.io/v1", webhooks=[webhook]),
        manifest("Secret", "tls", data={"tls.key": ""}),
    ]
    operate(MODULE, manifests=manifests)
    wait_until(lambda: kube.get("ClusterRole", name)["rules"], "the rules to be aggregated")
    kube.patch(
        "ValidatingWebhookConfiguration",
        name,
        [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "eA=="}],
    )
    kube.patch("Secret", "tls", {"data": {"tls.key": "eA=="}})
    operate.only_reads(MODULE, manifests=manifests)
    operate.converges(MODULE, manifests=manifests, labels={"force": "an-apply"})
    assert kube.secret("tls") == {"tls.key": "x"}
    assert kube.get("ValidatingWebhookConfiguration", name)["webhooks"][0]["clientConfig"]["caBundle"] == "eA=="


@pytest.mark.parametrize("tool", ["kubectl", "kubernetes.core"])
def test_an_object_from_another_tool_converges_in_one_run(operate, kube, tool):
    old = deployment("web", env=[{"name": "A", "value": "1"}, {"name": "GONE", "value": "1"}])
    if tool == "kubectl":
        kube.plane.kubectl("apply", "--validate=false", "--namespace", kube.namespace, "-f-", stdin=json.dumps(old))
    else:
        kube.create("Deployment", "web", spec=old["spec"], manager="OpenAPI-Generator")
    env = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
    operate.converges(MODULE, manifests=[deployment("web", env=env)])
    live = kube.get("Deployment", "web")
    assert live["spec"]["template"]["spec"]["containers"][0]["env"] == env
    assert "app.kubernetes.io/managed-by" not in live["metadata"]["labels"]


def test_a_secret_from_kubectl_keeps_its_other_keys(operate, kube):
    old = manifest("Secret", "app", stringData={"ours": "old value 12345", "theirs": "kept value 12345"})
    kube.plane.kubectl("apply", "--validate=false", "--namespace", kube.namespace, "-f-", stdin=json.dumps(old))
    result = operate.converges(MODULE, manifests=[manifest("Secret", "app", stringData={"ours": "new"})])
    assert kube.secret("app") == {"ours": "new", "theirs": "kept value 12345"}
    assert "12345" not in json.dumps([result, kube.get("Secret", "app")["metadata"]])


def test_a_manifest_cannot_overwrite_a_generated_value(operate, kube):
    operate("generated_secret", name="app", fields={"password": {"generate": "password"}})
    before = kube.secret("app")
    operate.fails(MODULE, "write-once", manifests=[manifest("Secret", "app", stringData={"password": "x"})])
    operate.converges(MODULE, manifests=[manifest("Secret", "app", stringData={"user": "x"})])
    assert kube.secret("app") == {**before, "user": "x"}


def test_crds_and_namespaces_may_come_after_what_needs_them(run, kube):
    group, namespace = f"{kube.namespace}.example", f"{kube.namespace}-new"
    manifests = [
        manifest("Gadget", "one", f"{group}/v1"),
        config_map("one"),
        crd("Gadget", group),
        manifest("Namespace", namespace),
    ]
    result = run.converges(MODULE, namespace=namespace, manifests=manifests)
    assert list(result.actions.values()) == ["created"] * 4
    assert [diff["after_header"].split()[0] for diff in result.diff] == [each["kind"] for each in manifests]
    assert not any(word in diff["after"] for diff in result.diff for word in ("managedFields", "\nstatus:", "uid"))


def test_an_immutable_field_needs_recreate_and_a_valid_replacement(run, kube):
    run(MODULE, manifests=[config_map("fixed", {"a": "1"}, immutable=True)])
    changed = config_map("fixed", {"a": "2"}, immutable=True)
    run.fails(MODULE, "recreate", manifests=[changed])
    invalid = {**changed, "binaryData": {"a": "eA=="}}
    assert not run.fails(MODULE, "duplicate", manifests=[invalid], recreate=True).changed
    assert kube.get("ConfigMap", "fixed")["data"] == {"a": "1"}
    assert run.converges(MODULE, manifests=[changed], recreate=True).actions == {"ConfigMap fixed": "recreated"}


def test_a_secret_with_other_keys_is_neither_recreated_nor_removed(operate, kube):
    secret = manifest("Secret", "app", stringData={"a": "1"})
    operate(MODULE, manifests=[secret])
    kube.patch("Secret", "app", {"data": {"theirs": "eA=="}})
    operate.fails(MODULE, "theirs", manifests=[{**secret, "type": "test.example/other"}], recreate=True)
    assert operate.only_reads(MODULE, manifests=[secret], state="absent").actions == {"Secret app": "kept"}


def test_sets_can_declare_different_fields_of_one_object(operate, kube):
    first, second = ({"name": name, "manifests": [config_map("shared", {name: "1"})]} for name in ("first", "second"))
    operate(MODULE, **first)
    operate.converges(MODULE, **second)
    operate.only_reads(MODULE, **first)
    operate.converges(MODULE, **first, state="absent")
    assert kube.get("ConfigMap", "shared")["data"] == {"second": "1"}


@pytest.mark.parametrize(("state", "applies"), [("Unmanaged", False), ("Removed", False), ("Force", True)])
def test_management_state(operate, state, applies):
    assert operate(MODULE, installer_role="view", management_state=state).changed == applies


def test_a_set_that_is_not_managed_ignores_a_mistake_in_its_content(operate):
    task = {"manifests": [config_map("one")], "wait_for": [{"kind": "ConfigMap"}]}
    operate.fails(MODULE, "wait_for[0]", **task)
    assert operate.only_reads(MODULE, **task, management_state="Unmanaged").resources == []


def test_lists_and_exports_are_read(operate, kube):
    operate(MODULE, manifests=[config_map("one"), deployment("web")])
    exported = kube.plane.kubectl(
        "get", "configmap/one", "deployment/web", "-n", kube.namespace, "-oyaml", "--show-managed-fields"
    )
    kube.delete("ConfigMap", "one")
    kube.delete("Deployment", "web")
    typed = {"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "typed"}}]}
    result = operate.converges(MODULE, manifests=[f"---\n# nothing\n---\n{exported}", json.dumps(typed)])
    assert list(result.actions) == ["ConfigMap one", "Deployment web", "ConfigMap typed"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "nothing to do"),
        ({"manifests": [], "prune": True}, "prune needs name"),
        ({"installer_role": "view", "namespace": None}, "needs namespace"),
        ({"manifests": [config_map("one")], "namespace": None}, "set the option namespace"),
        ({"manifests": [config_map("one"), yaml.safe_dump(config_map("one"))]}, "declared again in manifests[1]"),
        ({"manifests": ["kind: A\nkind: B"]}, "line 2: the key 'kind' appears twice"),
        ({"manifests": [config_map("one", metadata={"labels": {"a": 1}})]}, "quote it"),
        ({"manifests": [manifest("ConfigMapp", "one")]}, "does not serve this kind"),
        ({"manifests": [manifest("ConfigMap", "../secrets/x")]}, "not valid"),
        ({"manifests": [manifest("ConfigMap", "x", "v1/../..")]}, "apiVersion"),
        ({"manifests": [{"kind": "ConfigMap"}]}, "has no apiVersion"),
        ({"manifests": ["just text"]}, "not a Kubernetes object"),
        ({"manifests": [config_map("big", {"a": "x" * 4 * 2**20})]}, "3 MiB"),
    ],
)
def test_bad_input_gets_one_clear_message(operate, options, cause):
    result = operate.fails(MODULE, cause, **options)
    assert (result.changed, "\n" in result.msg) == (False, False)


def test_a_name_cannot_alter_the_url(operate, kube):
    name = "a?dryRun=All#b c"
    operate.converges(MODULE, manifests=[manifest("Role", name, RBAC)])
    assert kube.get("Role", name)


def test_a_manifest_cannot_hand_a_secret_to_a_stale_owner(operate, kube):
    operate("generated_secret", name="app", fields={"password": {"generate": "password"}})
    owners = {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"}]}
    operate.fails(MODULE, "cannot give it an owner", manifests=[manifest("Secret", "app", metadata=owners)])
    operate.converges(MODULE, manifests=[manifest("Secret", "app", metadata={**owners, "uid": "exported"})])
    assert "ownerReferences" not in kube.get("Secret", "app")["metadata"]


@pytest.mark.parametrize(("api_version", "fails"), [("v1", False), ("kubernetes.io/v1", False), ("core/v1", True)])
def test_a_secret_is_masked_whatever_its_api_version_and_annotations(operate, api_version, fails):
    secret = manifest(
        "Secret", "app", api_version, metadata={"annotations": {"copy": "hunter2"}}, stringData={"a": "hunter2"}
    )
    result = operate.attempt(MODULE, manifests=[secret], check_mode=True)
    assert (bool(result.get("failed")), "hunter2" in str(result)) == (fails, False)
