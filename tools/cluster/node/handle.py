"""What a test sees of the node it runs on."""

import json
import uuid
from pathlib import Path
from typing import Self

from tools.cluster.binaries import kubernetes_bin
from tools.cluster.kubectl import Kubectl
from tools.cluster.waiting import wait_until

# These exist only inside the node's namespaces; confine.sh sets them up.
FOLDER = Path("/run/test-node")
ADDRESS = "192.0.2.10"
REGISTRY_HOST = "registry.test"

REGISTRY_PORT = 5000
MUTUAL_TLS_PORT = 5001
REGISTRY_CA_FILE = FOLDER / "registry-ca.crt"
CONTROL_PLANE_FOLDER = FOLDER / "control-plane"


class Node:
    name = "node1"
    registry = f"{REGISTRY_HOST}:{REGISTRY_PORT}"
    private_image = f"{registry}/busybox:1"
    # The same images, for clients with the node's certificate.
    mutual_tls_registry = f"{REGISTRY_HOST}:{MUTUAL_TLS_PORT}"
    client_files = FOLDER / "registry-client.crt", FOLDER / "registry-client.key"
    busybox_image = "local.test/busybox:1"

    def __init__(self) -> None:
        self.kubeconfig = CONTROL_PLANE_FOLDER / "kubeconfig"
        self.kubectl = Kubectl(kubernetes_bin(), self.kubeconfig)
        self.registry_ca = REGISTRY_CA_FILE.read_text()

    @staticmethod
    def is_present() -> bool:
        return REGISTRY_CA_FILE.exists()

    @classmethod
    def current(cls) -> Self:
        if not cls.is_present():
            raise RuntimeError("Not on the test node: run this through `python -m tools.cluster.node COMMAND...`.")
        return cls()

    def pull(self, registry: str = registry, secret: str | None = None) -> str | None:
        """Have the kubelet pull the private image. Return its error message, or None if it succeeded."""
        name = f"pull-{uuid.uuid4().hex[:8]}"
        image = self.private_image.replace(self.registry, registry)
        container = {"name": "pull", "image": image, "imagePullPolicy": "Always", "command": ["true"]}
        spec = {
            "nodeName": self.name,
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 0,
            "containers": [container],
            "imagePullSecrets": [{"name": secret}] if secret else [],
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        self.kubectl("create", "-f-", stdin=json.dumps(pod))
        try:
            wait_until(lambda: self._pull_outcomes(name), f"pod {name} to try its pull", timeout=60)
            return self._pull_outcomes(name)[0]
        finally:
            self.kubectl("delete", "pod", name, "--wait=false")

    def _pull_outcomes(self, pod: str) -> list[str | None]:
        # Events keep the cause, which the pod's status soon replaces with a back-off notice.
        events = json.loads(self.kubectl("get", "events", f"--field-selector=involvedObject.name={pod}", "-ojson"))
        return [
            None if event["reason"] == "Pulled" else event["message"]
            for event in events["items"]
            if event["message"].startswith(("Successfully pulled image", "Failed to pull image"))
        ]
