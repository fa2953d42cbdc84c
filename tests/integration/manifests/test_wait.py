"""This cluster has controllers and no kubelet, so the tests play the kubelet's part."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.kubelet import running_pods
from tests.support.objects import config_map, crd, custom, deployment, job, manifest, workload_spec
from tools.cluster.fault_proxy import Fault
from tools.cluster.waiting import wait_until

MODULE = "backing_resources"
JOB = job("once")
RUNNING = {
    "phase": "Running",
    "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}],
}


def with_pod_status(kube, status, task):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(task)
        wait_until(lambda: kube.list("Pod"), "a pod")
        assert not running.done()
        kube.patch("Pod", kube.list("Pod")[0]["metadata"]["name"], {"status": status}, subresource="/status")
        return running.result()


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (manifest("Deployment", "web", "apps/v1", spec=workload_spec("web")), RUNNING),
        (manifest("StatefulSet", "web", "apps/v1", spec=workload_spec("web")), RUNNING),
        (JOB, {"phase": "Succeeded"}),
    ],
    ids=["Deployment", "StatefulSet", "Job"],
)
def test_it_returns_when_the_workload_is_ready(operate, kube, body, status):
    assert with_pod_status(kube, status, lambda: operate(MODULE, manifests=[body], wait=True)).changed
    operate.only_reads(MODULE, manifests=[body], wait=True)


@pytest.mark.exhaustive
def test_a_running_job_is_not_ready_and_a_failed_one_ends_the_wait(operate, kube):
    with_pod_status(
        kube, RUNNING, lambda: operate.fails(MODULE, "not Complete", manifests=[JOB], wait=True, wait_timeout=4)
    )
    with_pod_status(
        kube, {"phase": "Failed"}, lambda: operate.fails(MODULE, "BackoffLimitExceeded", manifests=[JOB], wait=True)
    )


def test_a_timeout_says_what_is_not_ready_and_why(run, kube):
    web = deployment("web")
    web["spec"]["replicas"] = 1
    web["spec"]["template"]["spec"]["serviceAccountName"] = "nobody"
    run(MODULE, manifests=[web, custom("w")])
    status = {"conditions": [{"type": "Ready", "status": "False", "reason": "Warming", "message": "soon"}]}
    kube.patch("Widget", "w", {"status": status}, subresource="/status")
    wait_until(lambda: "nobody" in str(kube.get("Deployment", "web")["status"]), "the controller to give its reason")
    causes = ("0 of 1 pods", 'serviceaccount "nobody" not found', "Warming: soon")
    result = run.fails(MODULE, *causes, manifests=[web, custom("w"), config_map("fine")], wait=True, wait_timeout=0)
    assert (result.changed, len(result.msg.splitlines())) == (True, 2)


def test_absent_waits_until_the_objects_are_gone(operate, kube):
    held = config_map("held", metadata={"finalizers": ["test.example/hold"]})
    operate(MODULE, manifests=[held])
    operate.fails(MODULE, "held by test.example/hold", manifests=[held], state="absent", wait=True, wait_timeout=0.2)
    operate.fails(MODULE, "being deleted", manifests=[held])
    kube.patch("ConfigMap", "held", {"metadata": {"finalizers": None}})
    operate.only_reads(MODULE, manifests=[held], state="absent", wait=True)


def set_status(kube, status):
    kube.patch("Widget", "w", {"status": status}, subresource="/status")


def test_a_custom_resource_is_not_ready_without_a_status_or_with_an_old_one(operate, kube):
    operate.fails(MODULE, "no status", manifests=[custom("w", spec={"a": 1})], wait=True, wait_timeout=0.2)
    set_status(kube, {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]})
    operate.only_reads(MODULE, manifests=[custom("w", spec={"a": 1})], wait=True, wait_timeout=0)
    operate.fails(MODULE, "latest change", manifests=[custom("w", spec={"a": 2})], wait=True, wait_timeout=0.2)


@pytest.mark.exhaustive
def test_a_custom_resource_that_never_gets_a_status_is_ready_after_a_grace(operate):
    assert "wait_for" in operate(MODULE, manifests=[custom("w")], wait=True).warning
    assert operate.only_reads(MODULE, manifests=[custom("w")], wait=True, wait_timeout=0).warning == ""


def test_a_kind_without_a_status_subresource_is_ready_at_once(operate, kube):
    definition = crd("Monitor", f"{kube.namespace}.example")
    del definition["spec"]["versions"][0]["subresources"]
    monitor = manifest("Monitor", "web", f"{kube.namespace}.example/v1")
    assert operate(MODULE, manifests=[definition, monitor], wait=True, wait_timeout=5).warning == ""
    assert operate.only_reads(MODULE, manifests=[monitor], wait=True, wait_timeout=0).warning == ""


@pytest.mark.parametrize(
    ("wanted", "status"),
    [
        ({"condition": "Synced"}, {"conditions": [{"type": "Synced", "status": "True"}]}),
        ({"path": "/status/a~1b/0", "value": "Up"}, {"a/b": ["Up"]}),
        ({"path": "/status/members", "value": "3"}, {"members": 3}),
        ({"path": "/status/healthy", "value": False}, {"healthy": False}),
        ({"path": "/status/address"}, {"address": "somewhere"}),
    ],
)
def test_wait_for_says_what_ready_means(operate, kube, wanted, status):
    task = {"manifests": [custom("w"), JOB], "wait_for": [{"kind": "Widget", "name": "w", **wanted}], "wait_timeout": 0}
    result = operate.fails(MODULE, wanted.get("condition") or wanted["path"], **task)
    assert "Job" not in result.msg
    set_status(kube, status)
    operate.only_reads(MODULE, **task)


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({}, "either condition or path"),
        ({"condition": "Ready", "value": "x"}, "either condition or path"),
        ({"path": "status.phase"}, "JSON Pointer"),
        ({"name": "misspelt", "condition": "Ready"}, "none of the manifests"),
    ],
)
def test_a_bad_wait_for_is_refused_before_any_write(operate, wanted, cause):
    task = {"manifests": [custom("w")], "wait_for": [{"kind": "Widget", **wanted}]}
    assert not operate.fails(MODULE, "wait_for[0]", cause, **task).changed


def test_wait_for_shows_nothing_of_a_secret(operate):
    wanted = [{"kind": "Secret", "path": "/data/a", "value": "d2FudGVk"}]
    secret = manifest("Secret", "app", data={"a": "c3RvcmVk"})
    result = operate.fails(MODULE, "/data/a", manifests=[secret], wait_for=wanted, wait_timeout=0)
    assert not any(value in str(result) for value in ("d2FudGVk", "c3RvcmVk"))


def finish_job(kube, phase):
    """Let the Job's pod end, and wait until the Job's TTL has removed both."""
    wait_until(lambda: kube.list("Pod"), "a pod")
    kube.patch("Pod", kube.list("Pod")[0]["metadata"]["name"], {"status": {"phase": phase}}, subresource="/status")
    wait_until(lambda: not kube.list("Job") and not kube.list("Pod"), "the Job to go")


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_job_that_is_deleted_as_it_ends_is_judged_by_how_it_ended(operate, kube, proxy, phase):
    proxy.before = lambda request: request.method == "GET" and kube.list("Job") and finish_job(kube, phase)
    task = {"manifests": [job("once", ttlSecondsAfterFinished=0)], "wait": True, "kubeconfig": proxy.kubeconfig}
    operate(MODULE, **task) if phase == "Succeeded" else operate.fails(MODULE, "BackoffLimitExceeded", **task)


def once(image="app:1", **spec):
    return {"name": "shop", "run_jobs_once": True, "manifests": [job("once", image, **spec)]}


def test_a_job_that_completed_runs_again_only_when_its_manifest_changes(operate, kube, proxy):
    proxy.before = lambda request: request.method == "GET" and kube.list("Job") and finish_job(kube, "Succeeded")
    task = once(ttlSecondsAfterFinished=0)
    predicted = operate(MODULE, **task, wait=True, check_mode=True)
    assert operate(MODULE, **task, wait=True, kubeconfig=proxy.kubeconfig).actions == predicted.actions
    result = operate.only_reads(MODULE, **task, wait=True)
    assert (result.actions["Job once"], result.warning) == ("unchanged", "")
    assert operate.converges(MODULE, **once("app:2")).actions["Job once"] == "created"
    operate.converges(MODULE, **once("app:2"), state="withdrawn")
    assert kube.versions("ConfigMap").keys() == {"kube-root-ca.crt"}


@pytest.mark.parametrize(("phase", "action"), [("Succeeded", "unchanged"), ("Failed", "created")])
def test_a_job_that_ended_between_two_runs_runs_again_only_if_it_failed(operate, kube, phase, action):
    operate.converges(MODULE, **once(ttlSecondsAfterFinished=0))
    finish_job(kube, phase)
    result = operate(MODULE, **once(ttlSecondsAfterFinished=0))
    assert (result.actions["Job once"], result.warning) == (action, "")


def test_a_job_whose_end_nobody_saw_is_not_run_again(operate, kube, proxy):
    operate(MODULE, **once(ttlSecondsAfterFinished=0))
    finish_job(kube, "Succeeded")
    proxy.inject(Fault.EXPIRED_PAGE, at=lambda request: "watch" in request.query)
    assert "wait" in operate.only_reads(MODULE, **once(ttlSecondsAfterFinished=0), kubeconfig=proxy.kubeconfig).warning


def with_forgetful_server(proxy):
    proxy.inject(Fault.EXPIRED_PAGE, at=lambda request: "watch" in request.query, times=None)
    return {**once(ttlSecondsAfterFinished=0), "wait": True, "kubeconfig": proxy.kubeconfig}


@pytest.mark.parametrize(("choice", "action"), [("run it again", "created"), ("accept it", "unchanged")])
def test_an_awaited_job_whose_end_nobody_saw_fails_until_the_user_chooses(operate, kube, proxy, choice, action):
    operate.fails(MODULE, "gave up", **once(ttlSecondsAfterFinished=0), wait=True, wait_timeout=0)
    finish_job(kube, "Failed")
    task = with_forgetful_server(proxy)
    task["manifests"].append(deployment("web"))
    result = operate.fails(MODULE, "Job", "how it ended", **task)
    assert not result.changed

    kube.plane.kubectl(*shlex.split(re.search(f"To {choice}[^`]*`kubectl ([^`]*)`", result.msg)[1]))
    with running_pods(kube.plane, kube.namespace):
        result = operate(
            MODULE, **{**task, "kubeconfig": operate.defaults["kubeconfig"]} if action == "created" else task
        )
    assert (result.actions["Job once"], result.warning) == (action, "")


def test_an_awaited_jobs_end_is_recorded_while_the_server_still_remembers_it(operate, kube, proxy):
    operate.fails(MODULE, "gave up", **once(ttlSecondsAfterFinished=0), wait=True, wait_timeout=0)
    finish_job(kube, "Succeeded")
    operate(MODULE, **once(ttlSecondsAfterFinished=0), wait=True)
    assert operate.only_reads(MODULE, **with_forgetful_server(proxy)).warning == ""


def test_a_finished_job_is_replaced_when_its_manifest_changes_and_a_running_one_is_not(operate, kube):
    operate(MODULE, **once())
    operate.fails(MODULE, "recreate", **once("app:2"))
    with_pod_status(kube, {"phase": "Succeeded"}, lambda: operate(MODULE, **once(), wait=True))
    assert operate.converges(MODULE, **once("app:2")).actions["Job once"] == "recreated"


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_a_claim_that_waits_for_its_first_consumer_is_ready(operate, kube, mode):
    kube.create("StorageClass", kube.namespace, provisioner="test.example/none", volumeBindingMode=mode)
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = manifest("PersistentVolumeClaim", "data", spec={**spec, "storageClassName": kube.namespace})
    result = operate.attempt(MODULE, manifests=[claim], wait=True, wait_timeout=0.2)
    assert ("not bound" in result.get("msg", "")) == (mode == "Immediate")


def static_volume(kube, **spec):
    """Return a claim, and a volume that is reserved for it."""
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": "provisions"}
    claim = manifest("PersistentVolumeClaim", "data", spec={**common, "resources": {"requests": {"storage": "1Gi"}}})
    reserved = {"claimRef": {"namespace": kube.namespace, "name": "data"}, "hostPath": {"path": "/data"}}
    volume = manifest(
        "PersistentVolume", kube.namespace, spec={**common, "capacity": {"storage": "1Gi"}, **reserved, **spec}
    )
    return [claim, volume]


def test_a_static_volume_is_created_before_its_claim(operate, kube):
    mark = kube.plane.audit_mark()
    operate(MODULE, manifests=static_volume(kube))
    assert ["persistentvolumeclaims" in write for write in kube.writes_since(mark)] == [False, True]


def test_a_claim_is_not_created_if_its_volume_was_refused(operate, kube):
    operate.fails(MODULE, "its volume", manifests=static_volume(kube, accessModes=["Sideways"]))
    assert kube.list("PersistentVolumeClaim") == []


def test_a_crd_that_is_never_established_fails_at_the_tasks_timeout(operate, kube):
    definition = crd("Gadget", f"{kube.namespace}.example")
    # The reply to a creation is from before the CRD is established, so the task has to give up on that.
    operate.fails(MODULE, "gave up after 0 s", "not Established", manifests=[definition], wait_timeout=0)


def test_removing_one_job_forgets_no_others_run(operate, kube):
    operate(MODULE, **once(ttlSecondsAfterFinished=0))
    finish_job(kube, "Succeeded")
    other = {**once(), "manifests": [job("other", suspend=True)]}
    operate(MODULE, **other)
    operate.converges(MODULE, **other, state="absent")
    assert kube.get("ConfigMap", "shop-job-runs")["data"].keys() == {"once"}
    operate.converges(MODULE, **{**once(), "manifests": []}, prune=True, state="withdrawn")
    assert kube.get("ConfigMap", "shop-job-runs") is None


def test_a_count_that_the_server_leaves_out_is_zero(operate):
    wanted = [{"kind": "Deployment", "path": "/status/replicas", "value": 0}]
    assert operate(MODULE, manifests=[deployment("web")], wait_for=wanted, wait_timeout=30).changed


def test_a_generation_that_is_given_as_text_counts(operate, kube):
    operate(MODULE, manifests=[custom("w", spec={"a": 1})])
    set_status(kube, {"observedGeneration": "1", "conditions": [{"type": "Ready", "status": "True"}]})
    operate.fails(MODULE, "latest change", manifests=[custom("w", spec={"a": 2})], wait=True, wait_timeout=0)
