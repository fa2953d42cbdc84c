"""Stands in for a kubelet: a pod that is to end does so at once, and any other becomes ready."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from tests.support.kube import Kube


@contextmanager
def running_pods(plane, namespace=None, on_start=lambda _pod: None):
    """The image `fails` fails, and the image `hangs` never starts. Give the names of the pods, as they start."""
    kube, ended, started = Kube(plane), threading.Event(), []
    scope = f"/namespaces/{namespace}" if namespace else ""

    def run():
        while not ended.wait(0.05):
            for pod in kube.request("GET", f"/api/v1{scope}/pods?fieldSelector=status.phase=Pending")["items"]:
                name, place = pod["metadata"]["name"], pod["metadata"]["namespace"]
                if status := _status_of(pod["spec"]):
                    on_start(pod)
                    started.append(pod["metadata"].get("generateName", name).removesuffix("-"))
                    # It may have been deleted.
                    with suppress(AssertionError):
                        kube.patch("Pod", name, {"status": status}, subresource="/status", namespace=place)

    with ThreadPoolExecutor() as pool:
        kubelet = pool.submit(run)
        try:
            yield started
        finally:
            ended.set()
        kubelet.result()


def _status_of(spec):
    image = spec["containers"][0]["image"]
    if image == "hangs":
        return None
    if spec["restartPolicy"] != "Always":
        return {"phase": "Failed" if image == "fails" else "Succeeded"}
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": f"{datetime.now(UTC):%FT%TZ}"}
    return {"phase": "Running", "conditions": [ready]}
