"""The node's programs. Nothing stops them one by one: they end with their PID namespace."""

import json
import resource
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tools.cluster.control_plane import ControlPlane
from tools.cluster.daemon import Daemon
from tools.cluster.loopback_server import LOOPBACK
from tools.cluster.node.debian import debian_root
from tools.cluster.node.dns import DOMAIN
from tools.cluster.node.handle import (
    ADDRESS,
    FOLDER,
    MUTUAL_TLS_PORT,
    REGISTRY_CA_FILE,
    REGISTRY_HOST,
    REGISTRY_PORT,
    Node,
)
from tools.cluster.node.images import Content, write_image
from tools.cluster.pki import Authority

_CONTAINERD_SOCKET = "/run/containerd/containerd.sock"


def start_containerd() -> None:
    (FOLDER / "debian").symlink_to(debian_root())
    # Point-to-point links give pods a network without iptables.
    addresses = {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": f"{ADDRESS}/32"}]}
    network = {"type": "ptp", "ipam": addresses}
    _write_json("cni/10-test.conflist", {"cniVersion": "0.4.0", "name": "test", "plugins": [network]})
    containerd = Daemon(FOLDER, ["containerd", "--config", Path(__file__).with_name("containerd.toml")])
    containerd.wait_until(lambda: "containerd successfully booted" in containerd.log())
    import_image("k8s.io", "local.test/pause:1", ["sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"])
    import_image("k8s.io", Node.busybox_image, ["sh"])


def start_registry() -> None:
    """Serve the private image, and leave no copy of it in containerd."""
    authority = Authority("test-registry-ca")
    REGISTRY_CA_FILE.write_text(authority.cert_pem)
    cert_file, key_file = authority.issue(REGISTRY_HOST, hosts=[REGISTRY_HOST]).write(FOLDER, "registry")
    authority.issue(Node.name).write(FOLDER, Node.client_files[0].stem)
    tls = {"certificate": str(cert_file), "key": str(key_file)}
    serve_registry(REGISTRY_PORT, tls)
    serve_registry(MUTUAL_TLS_PORT, {**tls, "clientcas": [str(REGISTRY_CA_FILE)]})
    import_image("seed", Node.private_image, ["sh"], flags=["--no-unpack"])
    # The one way to give a CA that every version of ctr takes.
    hosts = FOLDER / "seed-hosts"
    (hosts / Node.registry).mkdir(parents=True)
    (hosts / Node.registry / "ca.crt").write_text(authority.cert_pem)
    _ctr("seed", "images", "push", f"--hosts-dir={hosts}", Node.private_image)
    _ctr("seed", "images", "rm", "--sync", Node.private_image)


def api_server_flags() -> list[str]:
    """Return the flags that make `kubectl logs` and `kubectl exec` work."""
    authority = Authority("test-kubelet-client-ca")
    (FOLDER / "kubelet-client-ca.crt").write_text(authority.cert_pem)
    cert_file, key_file = authority.issue("kube-apiserver", groups=["system:masters"]).write(FOLDER, "kubelet-client")
    return [f"--kubelet-client-certificate={cert_file}", f"--kubelet-client-key={key_file}"]


def start_kubelet_and_scheduler(control_plane: ControlPlane) -> None:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": ADDRESS,
        "authentication": {"x509": {"clientCAFile": str(FOLDER / "kubelet-client-ca.crt")}},
        "clusterDNS": [ADDRESS],
        "clusterDomain": DOMAIN,
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        "makeIPTablesUtilChains": False,
        "volumePluginDir": "/var/lib/kubelet/volumeplugins",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "10Mi"},
        "syncFrequency": "2s",
    }
    login = f"--kubeconfig={control_plane.component_kubeconfig}"
    Daemon(FOLDER, [control_plane.bin / "kube-scheduler", login, "--secure-port=0", "--leader-elect=false"])
    flags = [
        f"--config={_write_json('kubelet.json', config)}",
        f"--node-ip={ADDRESS}",
        f"--container-runtime-endpoint=unix://{_CONTAINERD_SOCKET}",
    ]
    kubelet = Daemon(FOLDER, [control_plane.bin / "kubelet", login, *flags])
    ready_and_taints = '-ojsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}'
    kubelet.wait_until(lambda: control_plane.kubectl("get", "node", Node.name, ready_and_taints, check=False) == "True")


def serve_registry(port: int, tls: Mapping[str, object], **more: object) -> None:
    config = {
        **more,
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(FOLDER / "registry")}},
        "http": {"addr": f"{LOOPBACK}:{port}", "tls": tls},
    }
    config_file = _write_json(f"registry-{port}/config.json", config)
    registry = Daemon(config_file.parent, ["docker-registry", "serve", config_file])
    registry.wait_until(lambda: "listening on" in registry.log())


def import_image(
    namespace: str, name: str, command: list[str], content: Content | None = None, flags: Sequence[str] = ()
) -> None:
    archive = FOLDER / "image.tar"
    write_image(archive, name, next(debian_root().glob("**/bin/busybox")), command, content or Content())
    _ctr(namespace, "images", "import", *flags, str(archive))


def _ctr(namespace: str, *args: str) -> None:
    command = ["ctr", f"--address={_CONTAINERD_SOCKET}", f"--namespace={namespace}", *args]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, timeout=120, check=True)


def _write_json(name: str, content: object) -> Path:
    file = FOLDER / name
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content))
    return file
