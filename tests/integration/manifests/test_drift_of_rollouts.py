"""With `wait`, `drift` fails on a rollout that has not finished, and not on a pod that merely restarts."""

import pytest

from tests.support.objects import custom, job, manifest, workload_spec
from tools.cluster.waiting import wait_until

pytestmark = pytest.mark.exhaustive

MODULE = "backing_resources"
KINDS = ["Deployment", "StatefulSet"]


def item(kind, image="app:1", **more):
    body = (
        job("web", image) if kind == "Job" else manifest(kind, "web", "apps/v1", spec=workload_spec("web", image=image))
    )
    return {"name": "web", "manifests": [body], "wait_timeout": 1, **more}


@pytest.mark.parametrize(
    ("kind", "images"),
    [
        *((kind, images) for kind in KINDS for images in (["hangs"], ["app:1", "hangs"])),
        ("Job", ["fails"]),
        ("Job", ["hangs"]),
    ],
)
def test_drift_fails_after_a_rollout_or_a_job_has_failed(project, kube, pods, kind, images):
    for image in images:
        project.set_items(kube, workloads=[item(kind, image, wait_timeout=1 if image == "hangs" else 60)])
        project.playbook("site", fails=image != "app:1")
    summary = project.playbook("drift", fails=True).summary
    assert "workloads: 1 failed" in summary
    assert any(f"{kind} {kube.namespace}/web: " in line for line in summary)

    project.set_items(kube, workloads=[item(kind, images[-1], wait=False)])
    project.playbook("drift")


@pytest.mark.parametrize("kind", KINDS)
def test_a_pod_that_restarts_is_no_drift(project, kube, pods, kind):
    project.set_items(kube, workloads=[item(kind, wait_timeout=60)])
    project.playbook("site")
    not_ready = {"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T01:00:00Z"}
    status = {"startTime": "2020-01-01T00:00:00Z", "conditions": [not_ready]}
    kube.patch("Pod", kube.list("Pod")[0]["metadata"]["name"], {"status": status}, subresource="/status")
    wait_until(lambda: not kube.get(kind, "web")["status"].get("readyReplicas"), "the controller to see that")
    project.set_items(kube, workloads=[item(kind, wait_timeout=0)])
    project.playbook("drift")


@pytest.mark.parametrize("earlier", [[], ["app:1"]])
def test_drift_fails_on_a_pod_that_was_ready_only_for_a_moment(project, kube, pods, earlier):
    for image in *earlier, "hangs":
        project.set_items(kube, workloads=[item("StatefulSet", image, wait_timeout=2 if image == "hangs" else 60)])
        project.playbook("site", fails=image == "hangs")
    wait_until(lambda: [each for each in kube.list("Pod") if each["spec"]["containers"][0]["image"] == "hangs"], "it")
    not_ready = {"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T01:00:00Z"}
    status = {"startTime": "2020-01-01T00:00:00Z", "conditions": [not_ready]}
    if not earlier:
        status["containerStatuses"] = [{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]
    kube.patch("Pod", "web-0", {"status": status}, subresource="/status")
    assert "its rollout has not finished" in project.playbook("drift", fails=True).words


@pytest.mark.parametrize(
    ("condition", "more"), [("Ready", {}), ("Issued", {"wait_for": [{"kind": "Widget", "condition": "Issued"}]})]
)
def test_drift_fails_until_a_custom_resource_is_ready(project, kube, condition, more):
    project.set_items(kube, workloads=[{"name": "web", "manifests": [custom("web")], "wait_timeout": 0, **more}])
    project.playbook("site", fails=True)
    for status in "False", "True":
        conditions = [{"type": condition, "status": status}]
        kube.patch("Widget", "web", {"status": {"conditions": conditions}}, subresource="/status")
        project.playbook("drift", fails=status == "False")
