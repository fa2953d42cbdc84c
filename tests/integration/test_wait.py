"""This cluster has controllers and no kubelet, so the tests play the kubelet's part."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.waiting import wait_until
from tests.support.objects import config_map, deployment, manifest, workload_spec

MODULE = "backing_resources"
JOB = manifest(
    "Job",
    "once",
    "batch/v1",
    spec={
        "backoffLimit": 0,
        "template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "app:1"}]}},
    },
)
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
    custom = manifest("Widget", "w", "test.example/v1")
    run(MODULE, manifests=[web, custom])
    status = {"conditions": [{"type": "Ready", "status": "False", "reason": "Warming", "message": "soon"}]}
    kube.patch("Widget", "w", {"status": status}, subresource="/status")
    wait_until(lambda: "nobody" in str(kube.get("Deployment", "web")["status"]), "the controller to give its reason")
    causes = ("0 of 1 pods", 'serviceaccount "nobody" not found', "Warming: soon")
    result = run.fails(MODULE, *causes, manifests=[web, custom, config_map("fine")], wait=True, wait_timeout=0)
    assert (result.changed, len(result.msg.splitlines())) == (True, 2)


def test_absent_waits_until_the_objects_are_gone(operate, kube):
    held = config_map("held", metadata={"finalizers": ["test.example/hold"]})
    operate(MODULE, manifests=[held])
    operate.fails(MODULE, "held by test.example/hold", manifests=[held], state="absent", wait=True, wait_timeout=0.2)
    operate.fails(MODULE, "being deleted", manifests=[held])
    kube.patch("ConfigMap", "held", {"metadata": {"finalizers": None}})
    operate.only_reads(MODULE, manifests=[held], state="absent", wait=True)
