"""Fields that are left to others: by `ignore`, or to an autoscaler."""

import pytest

from tests.support.kube import encoded, rule
from tests.support.objects import deployment, manifest, pod_spec, service, workload_spec

MODULE = "backing_resources"
CONTAINER = "/spec/template/spec/containers/0"


def test_ignored_fields_are_set_at_creation_and_then_left_to_others(operate, kube):
    image = "/spec/template/spec/containers/0/image"
    ignore = [
        {"kind": "Deployment", "fields": ["/spec/replicas", image, "/spec/minReadySeconds"]},
        {"kind": "Service", "name": "web", "fields": ["/spec/selector/app"]},
        {"kind": "Secret", "fields": ["/stringData/a"]},
    ]

    def manifests(version):
        web = deployment("web", args=[version])
        web["spec"].update(paused=True, minReadySeconds=int(version))
        secret = manifest("Secret", "one", stringData={"a": version, "b": version})
        return {"manifests": [web, service("web", selector={"app": "web", "v": version}), secret], "ignore": ignore}

    operate.converges(MODULE, **manifests("1"))
    kube.patch("Deployment", "web", {"spec": {"replicas": 3}}, subresource="/scale")
    kube.patch("Deployment", "web", [{"op": "replace", "path": image, "value": "app:9"}])
    kube.patch("Service", "web", {"spec": {"selector": {"app": "theirs"}}})
    operate.only_reads(MODULE, **manifests("1"))
    operate.converges(MODULE, **manifests("2"))
    live = kube.get("Deployment", "web")
    assert (live["spec"]["replicas"], live["spec"]["minReadySeconds"]) == (3, 1)
    assert pod_spec(live)["containers"][0].items() >= {"image": "app:9", "args": ["2"]}.items()
    assert kube.get("Service", "web")["spec"]["selector"] == {"app": "theirs", "v": "2"}
    assert kube.secret("one") == {"a": "1", "b": "2"}


@pytest.mark.parametrize("pointer", ["spec.replicas", "/metadata/name", "/metadata", ""])
def test_a_pointer_that_cannot_be_ignored_is_refused(operate, pointer):
    ignore = [{"kind": "Deployment", "fields": [pointer]}]
    assert not operate.fails(MODULE, "ignore[0]", manifests=[deployment("web")], ignore=ignore).changed


@pytest.mark.parametrize(("autoscaler", "replicas"), [("declared", 5), ("theirs", 5), ("unknown", 5), ("none", 1)])
def test_replicas_stay_when_they_are_left_to_an_autoscaler(operate, kube, autoscaler, replicas):
    web = deployment("web")
    web["spec"].update(replicas=5, paused=True)
    operate(MODULE, manifests=[web])
    del web["spec"]["replicas"]
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = manifest(
        "HorizontalPodAutoscaler", "web", "autoscaling/v2", spec={"scaleTargetRef": target, "maxReplicas": 9}
    )
    if autoscaler == "theirs":
        kube.add(scaler)
    if autoscaler == "unknown":
        operate.defaults["kubeconfig"] = kube.user_with([rule("deployments", "get patch", "apps")])
    operate.converges(MODULE, manifests=[web, scaler] if autoscaler == "declared" else [web])
    assert kube.get("Deployment", "web")["spec"]["replicas"] == replicas


@pytest.mark.parametrize("pointer", [CONTAINER, f"{CONTAINER}/resources/limits/cpu"])
def test_ignoring_all_that_a_parent_holds_ignores_the_parent(operate, kube, pointer):
    task = {"manifests": [deployment("web", resources={"limits": {"cpu": "1"}})]}
    task["ignore"] = [{"kind": "Deployment", "fields": [pointer]}]
    operate.converges(MODULE, **task)
    kube.patch("Deployment", "web", [{"op": "replace", "path": f"{CONTAINER}/resources/limits/cpu", "value": "2"}])
    operate.only_reads(MODULE, **task)
    operate.converges(MODULE, **task, labels={"another": "apply"})
    assert pod_spec(kube.get("Deployment", "web"))["containers"][0]["resources"] == {"limits": {"cpu": "2"}}


def test_the_key_of_a_list_item_cannot_be_ignored(operate):
    operate(MODULE, manifests=[service("web")])
    ignore = [{"kind": "Service", "fields": ["/spec/ports/0/port"]}]
    assert not operate.fails(MODULE, "ignore the whole item", manifests=[service("web")], ignore=ignore).changed


def test_a_recreated_object_keeps_what_was_ignored(operate, kube):
    def task(service_name):
        spec = {"replicas": 0, "serviceName": service_name, **workload_spec("db")}
        ignore = [{"kind": "StatefulSet", "fields": ["/spec/replicas"]}]
        return {"manifests": [manifest("StatefulSet", "db", "apps/v1", spec=spec)], "ignore": ignore, "recreate": True}

    operate(MODULE, **task("first"))
    kube.patch("StatefulSet", "db", {"spec": {"replicas": 2}})
    assert operate.converges(MODULE, **task("second")).actions == {"StatefulSet db": "recreated"}
    assert kube.get("StatefulSet", "db")["spec"]["replicas"] == 2


def test_a_secret_whose_ignored_key_someone_has_set_is_not_deleted(operate, kube):
    task = {"manifests": [manifest("Secret", "app", stringData={"password": "initial"})]}
    task["ignore"] = [{"kind": "Secret", "fields": ["/data/password"]}]
    operate(MODULE, **task)
    kube.patch("Secret", "app", {"data": encoded({"password": "the real one"})})
    assert operate.only_reads(MODULE, **task, state="withdrawn").actions == {"Secret app": "kept"}
