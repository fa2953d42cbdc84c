import base64
import hashlib
from concurrent.futures import ThreadPoolExecutor

from tests.support.objects import config_map, custom, deployment, manifest
from tools.cluster.waiting import wait_until

MODULE = "backing_resources"
SET = {"name": "shop", "prune": True}
CLAIM = manifest(
    "PersistentVolumeClaim",
    "data",
    spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
)


def kinds(kube):
    return kube.get("ConfigMap", "shop-applyset")["metadata"]["annotations"][
        "applyset.kubernetes.io/contains-group-kinds"
    ]


def test_the_set_is_a_standard_applyset_that_prunes_across_kinds_and_namespaces(run, kube):
    elsewhere = config_map(kube.namespace, metadata={"namespace": "default"})
    run.converges(MODULE, **SET, manifests=[config_map("stays"), elsewhere, manifest("Widget", "w", "test.example/v1")])
    digest = hashlib.sha256(f"shop-applyset.{kube.namespace}.ConfigMap.".encode()).digest()
    set_id = f"applyset-{base64.urlsafe_b64encode(digest).decode().rstrip('=')}-v1"
    assert kube.get("ConfigMap", "shop-applyset")["metadata"]["labels"]["applyset.kubernetes.io/id"] == set_id
    assert kube.get("Widget", "w")["metadata"]["labels"]["applyset.kubernetes.io/part-of"] == set_id
    assert kinds(kube) == "ConfigMap,Widget.test.example"
    kube.create("ConfigMap", "copied", metadata={"labels": kube.get("ConfigMap", "stays")["metadata"]["labels"]})

    result = run.converges(MODULE, **SET, manifests=[config_map("stays")])
    assert [name for name, action in result.actions.items() if action == "deleted"] == [
        f"ConfigMap {kube.namespace}",
        "Widget w",
    ]
    assert kinds(kube) == "ConfigMap"
    run.converges(MODULE, **SET, state="absent")
    assert kube.versions("ConfigMap").keys() - {"kube-root-ca.crt"} == {"copied"}


def test_nothing_is_pruned_while_anything_fails(operate, kube):
    operate(MODULE, **SET, manifests=[manifest("ServiceAccount", "old")])
    for nothing in "\n", None:
        operate.fails(MODULE, "it is empty", **SET, manifests=[nothing])
    operate.fails(MODULE, **SET, manifests=["kind: [", config_map("new")])
    assert (bool(kube.get("ServiceAccount", "old")), kinds(kube)) == (True, "ConfigMap,ServiceAccount")
    assert operate.converges(MODULE, **SET, manifests=[config_map("new")]).actions["ServiceAccount old"] == "deleted"


def test_what_cannot_be_made_again_is_kept(operate, kube):
    namespace = f"{kube.namespace}-own"
    secrets = [manifest("Secret", name, stringData={"a": "1"}) for name in ("declared", "filled")]
    operate.converges(MODULE, **SET, namespace=namespace, manifests=[CLAIM, manifest("Namespace", namespace), *secrets])
    kube.patch("Secret", "filled", {"data": {"theirs": "eA=="}}, namespace=namespace)
    assert operate.converges(MODULE, **SET, namespace=namespace, manifests=[]).actions == {
        "ConfigMap shop-applyset": "unchanged",
        f"Namespace {namespace}": "kept",
        "PersistentVolumeClaim data": "kept",
        "Secret declared": "deleted",
        "Secret filled": "kept",
    }


def test_another_sets_object_and_another_tools_parent_are_refused(operate, kube):
    operate(MODULE, **SET, manifests=[config_map("one")])
    operate.fails(MODULE, "another ApplySet", name="other", prune=True, manifests=[config_map("one")])
    kube.create("ConfigMap", "theirs-applyset")
    operate.fails(MODULE, "not an ApplySet of ours", name="theirs", prune=True, manifests=[])


def release(settings, image="app:1"):
    """Return a set whose pod needs the ConfigMap `settings`."""
    web = deployment("web", image=image, envFrom=[{"configMapRef": {"name": settings}}])
    web["spec"]["replicas"] = 1
    return {**SET, "manifests": [config_map(settings), web], "wait": True}


def test_what_the_old_pods_need_stays_until_the_new_ones_are_ready(operate, kube, pods):
    operate(MODULE, **release("v1"))
    broken = {**release("v2", "hangs"), "wait_timeout": 0.5}
    assert operate(MODULE, **broken, check_mode=True).actions["ConfigMap v1"] == "deleted"
    operate.fails(MODULE, "gave up after", f"ConfigMap {kube.namespace}/v1", "one run with wait: false", **broken)
    assert kube.get("ConfigMap", "v1")

    assert operate(MODULE, **{**broken, "wait": False}).actions["ConfigMap v1"] == "deleted"
    assert operate.converges(MODULE, **release("v3")).actions["ConfigMap v2"] == "deleted"


def test_what_another_items_pod_needs_stays_until_that_pod_has_gone(operate, kube, pods):
    def both(settings):
        config, web = release(settings)["manifests"]
        pruned = operate("backing_resources", name="config", prune=True, manifests=[config])
        operate("backing_resources", name="web", wait=True, manifests=[web])
        return pruned

    both("v1")
    assert "ConfigMap" in both("v2").warning
    assert kube.get("ConfigMap", "v1")
    wait_until(lambda: len(kube.list("Pod")) == 1, "the old pod's end")
    assert both("v2").actions["ConfigMap v1"] == "deleted"


def test_what_a_held_back_pod_needs_stays(operate, kube, pods):
    for settings in "v1", "v2":
        config, web = release(settings)["manifests"]
        web = {**web, "kind": "StatefulSet", "spec": {**web["spec"], "updateStrategy": {"type": "OnDelete"}}}
        result = operate("backing_resources", name="app", prune=True, wait=True, manifests=[config, web])
    assert f"because Pod {kube.namespace}/web-0 still needs it" in result.warning
    assert kube.get("ConfigMap", "v1")


def test_wait_for_holds_up_pruning_too(operate, kube):
    operate(MODULE, **SET, manifests=[config_map("old")])
    waiting = {"wait_for": [{"kind": "Widget", "condition": "Ready"}], "wait_timeout": 0}
    operate.fails(MODULE, "/old", "no wait_for", **SET, manifests=[custom("w")], **waiting)
    assert kube.get("ConfigMap", "old")


def test_a_run_that_another_has_overtaken_during_its_wait_prunes_nothing(operate, kube, pods):
    operate(MODULE, **release("v1"))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(operate.fails, MODULE, "another run has changed", **release("v2", "hangs"))
        wait_until(lambda: len(kube.list("Pod")) == 2, "the pod that hangs")
        going_back = release("v1")
        operate(MODULE, **{**going_back, "manifests": [*going_back["manifests"], config_map("added")]})
        slow.result()
    assert kube.get("ConfigMap", "v1")
    assert kube.get("ConfigMap", "added")
