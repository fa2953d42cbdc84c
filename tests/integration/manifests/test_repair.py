"""Edits that a plain server-side apply misses, or cannot undo."""

import copy

import pytest

from tests.support.kube import rule
from tests.support.objects import config_map, crd, custom, deployment, manifest, pod_spec, service, workload_spec
from tests.support.webhook import admission_webhook
from tools.cluster.fault_proxy import Fault
from tools.cluster.waiting import wait_until

MODULE = "backing_resources"
POD = "/spec/template/spec"
CONTAINER = f"{POD}/containers/0"
SIDECAR = {"name": "proxy", "image": "proxy:1", "ports": [{"name": "admin", "containerPort": 9000}]}


def web():
    body = deployment(
        "web",
        env=[{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "app", "key": "password"}}}],
        ports=[{"name": "http", "containerPort": 80}],
        livenessProbe={"tcpSocket": {"port": 80}},
        securityContext={},
        volumeMounts=[{"name": "scratch", "mountPath": "/scratch"}],
    )
    pod_spec(body)["volumes"] = [{"name": "scratch", "emptyDir": {}}]
    return body


def replace(path, value):
    return {"op": "replace", "path": path, "value": value}


HOTFIXES = {
    "env": [replace(f"{CONTAINER}/env/0", {"name": "PASSWORD", "value": "x"})],
    "probe": [
        {"op": "remove", "path": f"{CONTAINER}/livenessProbe/tcpSocket"},
        {"op": "add", "path": f"{CONTAINER}/livenessProbe/httpGet", "value": {"port": 80}},
    ],
    "port": [replace(f"{CONTAINER}/ports/0/containerPort", 81)],
    "volume": [replace(f"{POD}/volumes/0", {"name": "scratch", "hostPath": {"path": "/tmp"}})],
    "empty-map": [{"op": "remove", "path": f"{CONTAINER}/securityContext"}],
}
HOTFIXES["all"] = [step for steps in HOTFIXES.values() for step in steps]


@pytest.mark.parametrize("hotfix", HOTFIXES)
def test_a_hotfix_is_repaired_in_one_rollout_and_other_peoples_additions_stay(operate, kube, hotfix):
    operate(MODULE, manifests=[web()])
    additions = [
        {"op": "add", "path": f"{POD}/containers/-", "value": SIDECAR},
        {"op": "add", "path": f"{POD}/volumes/-", "value": {"name": "certs", "emptyDir": {}}},
        {"op": "add", "path": f"{CONTAINER}/env/-", "value": {"name": "TRACE", "value": "on"}},
        {"op": "add", "path": f"{CONTAINER}/ports/-", "value": {"name": "metrics", "containerPort": 9090}},
    ]
    before = kube.patch("Deployment", "web", additions, manager="injector")
    edited = kube.patch("Deployment", "web", HOTFIXES[hotfix])
    reader = kube.user_with([rule("deployments", "get", "apps")])
    assert operate(MODULE, manifests=[web()], check_mode=True, kubeconfig=reader).changed

    predicted = operate(MODULE, manifests=[web()], check_mode=True)
    result = operate.converges(MODULE, manifests=[web()])
    after = kube.get("Deployment", "web")
    pod_spec(after)["containers"][0]["ports"].sort(key=lambda port: port["containerPort"])
    assert (result.actions, predicted.differences) == ({"Deployment web": "updated"}, result.differences)
    assert (after["spec"], after["metadata"]["uid"]) == (before["spec"], before["metadata"]["uid"])
    assert after["metadata"]["generation"] == edited["metadata"]["generation"] + 1


def test_kubectl_set_env_is_repaired_and_the_repair_leaves_no_claim_behind(run, kube):
    run(MODULE, manifests=[web()])
    kube.kubectl("set", "env", "deployment/web", "PASSWORD=hotfix")
    kube.patch("Deployment", "web", HOTFIXES["probe"])
    assert "containers[main].env[PASSWORD].value" in run.converges(MODULE, manifests=[web()]).warning
    run.converges(MODULE, manifests=[deployment("web")])
    assert not {"env", "livenessProbe"} & pod_spec(kube.get("Deployment", "web"))["containers"][0].keys()


@pytest.mark.parametrize(
    ("kind", "field", "strategy"),
    [("Deployment", "strategy", "Recreate"), ("StatefulSet", "updateStrategy", "OnDelete")],
)
def test_a_strategy_that_excludes_the_servers_defaults_is_applied(operate, kube, kind, field, strategy):
    body = manifest(kind, "web", "apps/v1", spec={"replicas": 0, **workload_spec("web")})
    operate(MODULE, manifests=[body])
    body["spec"][field] = {"type": strategy}
    assert operate.converges(MODULE, manifests=[body], recreate=True).actions == {f"{kind} web": "updated"}
    assert kube.get(kind, "web")["spec"][field] == {"type": strategy}


@pytest.mark.parametrize("name", [{"name": "http"}, {}], ids=["named", "unnamed"])
def test_a_services_edited_port_is_repaired(operate, kube, name):
    body = service("web", ports=[{**name, "port": 80}])
    operate(MODULE, manifests=[body])
    if name:
        kube.patch("Service", "web", [{"op": "add", "path": "/spec/ports/-", "value": {"name": "theirs", "port": 9}}])
    before = kube.get("Service", "web")["spec"]
    kube.patch("Service", "web", [replace("/spec/ports/0/port", 81)])
    operate.converges(MODULE, manifests=[body])
    after = kube.get("Service", "web")["spec"]
    assert (after["clusterIP"], sorted(after["ports"], key=str)) == (before["clusterIP"], before["ports"])


def test_a_repair_takes_only_the_key_that_is_in_the_way(operate, kube):
    operate(MODULE, manifests=[config_map("one", {"a": "1"})])
    kube.patch("ConfigMap", "one", {"data": None, "binaryData": {"a": "eA==", "theirs": "eA=="}})
    operate.converges(MODULE, manifests=[config_map("one", {"a": "1"})])
    assert kube.get("ConfigMap", "one")["binaryData"] == {"theirs": "eA=="}


def test_a_manifests_own_mistake_removes_nothing(operate, kube):
    operate(MODULE, manifests=[web()])
    before = kube.patch("Deployment", "web", HOTFIXES["env"])
    wrong = web()
    pod_spec(wrong)["containers"][0]["imagePullPolicy"] = "Sometimes"
    for check_mode in True, False:
        assert not operate.fails(MODULE, "imagePullPolicy", manifests=[wrong], check_mode=check_mode).changed
    assert kube.get("Deployment", "web")["spec"] == before["spec"]


def test_a_sidecar_is_never_taken_apart(operate, kube):
    operate(MODULE, manifests=[web()])
    sidecar = {**SIDECAR, "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}
    before = kube.patch("Deployment", "web", [{"op": "add", "path": f"{POD}/containers/-", "value": sidecar}])
    operate.fails(MODULE, "volumeMounts", "scratch", manifests=[deployment("web")])
    assert kube.get("Deployment", "web")["spec"] == before["spec"]


def test_other_spellings_are_unchanged_on_the_second_run(operate):
    env = [{"name": "CPU", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": 1}}}]
    manifests = [
        deployment("divisor", env=env),
        deployment("protocol", ports=[{"containerPort": 80, "protocol": ""}]),
        service("protocol", ports=[{"port": 80, "protocol": ""}]),
    ]
    operate.converges(MODULE, manifests=manifests)
    operate.converges(MODULE, manifests=manifests, labels={"another": "apply"})


def rewrite_team(obj):
    places = ["/metadata/labels"]
    if obj["kind"] == "Deployment":
        places += ["/spec/template/metadata/labels", f"{POD}/nodeSelector"]
    if obj["kind"] == "Service":
        places.append("/spec/selector")
    return [replace(f"{place}/team", "rewritten") for place in places if "team" in obj["metadata"].get("labels", ())]


def test_what_a_webhook_rewrites_is_unchanged_on_the_second_run(operate, kube):
    team, body = {"team": "Shop"}, deployment("web")
    body["spec"]["template"]["metadata"]["labels"].update(team)
    pod_spec(body)["nodeSelector"] = team
    manifests = [body, service("web", selector=team), config_map("one"), manifest("Secret", "one")]
    with admission_webhook(kube, rewrite_team):
        operate.converges(MODULE, manifests=manifests, labels=team)
        operate.converges(MODULE, name="pruned", prune=True, manifests=[config_map("two")], labels=team)
    assert kube.get("ConfigMap", "one")["metadata"]["labels"]["team"] == "rewritten"


def test_a_label_of_a_kept_secret_that_a_webhook_rewrites_is_unchanged_on_the_second_run(operate, kube):
    with admission_webhook(kube, rewrite_team):
        operate.converges("agent_token", name="app", labels={"team": "Shop"})
        operate.converges("agent_token", name="app", labels={"team": "Shop", "tier": "one"})
        assert operate("agent_token", name="app", labels={"team": "Shop", "tier": "two"}).changed
    assert kube.get("Secret", "app-auth-token")["metadata"]["labels"]["tier"] == "two"


def test_an_object_that_was_written_in_a_version_that_is_gone_is_applied(operate, kube):
    group = f"{kube.namespace}.example"
    new = crd("Gadget", group)
    current = new["spec"]["versions"][0]
    old = copy.deepcopy(new)
    old["spec"]["versions"].append({**current, "name": "v1beta1", "storage": False})
    operate(MODULE, manifests=[old, manifest("Gadget", "one", f"{group}/v1beta1", spec={"a": 1, "dropped": 1})])
    operate(MODULE, manifests=[new])
    wait_until(lambda: not kube.request("GET", f"/apis/{group}/v1beta1/gadgets", absent_is_fine=True), "it to go")
    operate.converges(MODULE, manifests=[manifest("Gadget", "one", f"{group}/v1", spec={"a": 2})], retry_timeout=1)
    assert kube.request("GET", f"/apis/{group}/v1/gadgets")["items"][0]["spec"] == {"a": 2}


def test_a_service_that_is_no_longer_headless_needs_recreate(operate, kube):
    operate(MODULE, manifests=[service("web", clusterIP="None")])
    for check_mode in True, False:
        assert not operate.fails(
            MODULE, "clusterIP", "recreate", manifests=[service("web")], check_mode=check_mode
        ).changed
    assert operate.converges(MODULE, manifests=[service("web")], recreate=True).actions == {"Service web": "recreated"}
    assert kube.get("Service", "web")["spec"]["clusterIP"] != "None"


def test_a_lasting_fault_of_one_object_leaves_the_others_their_retries(operate, proxy):
    proxy.inject(Fault.SERVER_ERROR, at=lambda request: request.is_write and "/broken" in request.path, times=None)
    proxy.inject(Fault.SERVER_ERROR, at=lambda request: request.is_write and "/later" in request.path, times=2)
    manifests = [config_map("broken"), custom("later")]
    result = operate.fails(MODULE, "500", manifests=manifests, kubeconfig=proxy.kubeconfig, retry_timeout=1)
    assert result.actions == {"ConfigMap broken": "failed", "Widget later": "created"}


def test_kinds_of_one_name_in_two_groups_each_have_their_differences(operate, kube):
    group = f"{kube.namespace}.example"

    def manifests(value):
        other = manifest("Widget", "one", f"{group}/v1", spec={"b": value})
        return [crd("Widget", group), custom("one", spec={"a": value}), other]

    operate(MODULE, manifests=manifests(1))
    assert operate(MODULE, manifests=manifests(2)).differences == {
        f"Widget.test.example {kube.namespace}/one": ["spec.a"],
        f"Widget.{group} {kube.namespace}/one": ["spec.b"],
    }


@pytest.mark.parametrize("part", ["reason", "message", "cause", "namespace", "user"])
def test_nothing_that_a_webhook_says_of_a_secret_is_shown(operate, kube, part):
    def refuse(obj):
        if obj["kind"] != "Secret":
            return []
        quote = obj["data"]["password"]
        return {
            "reason": {"code": 400, "reason": quote},
            "message": {"code": 400, "message": quote},
            "cause": {"code": 422, "details": {"causes": [{"field": quote, "reason": quote, "message": "immutable"}]}},
            "namespace": {"code": 404, "details": {"kind": "namespaces", "name": quote}},
            "user": {"code": 403, "message": f'User "{quote}" cannot create resource "secrets"'},
        }[part]

    with admission_webhook(kube, refuse):
        result = operate.fails("generated_secret", name="app", fields={"password": {"value": "hunter2hunter2h"}})
    assert "aHVudGVy" not in str(result)


@pytest.mark.parametrize("patch", [False, True])
def test_what_a_new_manifest_merely_clashes_with_is_not_removed(operate, kube, patch):
    theirs = [service("web", ports=[{"port": 80}]), deployment("web", resources={"limits": {"memory": "1Gi"}})]
    before = [kube.add(each, manager="helm")["spec"] for each in theirs]
    container = {"name": "main", "resources": {"requests": {"memory": "20Gi"}}}
    ours = [
        manifest("Service", "web", spec={"ports": [{"name": "metrics", "port": 9090}]}),
        manifest("Deployment", "web", "apps/v1", spec={"template": {"spec": {"containers": [container]}}}),
    ]
    assert not operate.fails(MODULE, "ports", "memory", manifests=ours, patch=patch).changed
    assert [kube.get(each["kind"], "web")["spec"] for each in theirs] == before


def test_a_hotfix_is_repaired_together_with_a_change_of_the_manifest(operate, kube):
    operate(MODULE, manifests=[web()])
    kube.patch("Deployment", "web", HOTFIXES["all"])
    changed = web()
    pod_spec(changed)["containers"][0]["image"] = "app:2"
    assert operate.converges(MODULE, manifests=[changed]).actions == {"Deployment web": "updated"}
