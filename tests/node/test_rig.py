"""The node itself: a pull must depend on the CA file, and on nothing else."""

import shutil
from pathlib import Path

from tools.cluster.node import Node


def test_pull_succeeds_only_while_the_ca_file_is_there() -> None:
    node = Node.current()
    folder = Path("/etc/containerd/certs.d") / node.registry
    assert "x509" in str(node.pull())
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (folder / "ca.crt").write_text(node.registry_ca)
        assert node.pull() is None
    finally:
        shutil.rmtree(folder)
    assert "x509" in str(node.pull())


def test_scheduled_pod_runs_and_has_logs() -> None:
    node = Node.current()
    node.kubectl(
        "run", "greeter", f"--image={node.busybox_image}", "--restart=Never", "--command", "--", "echo", "hello"
    )
    node.kubectl("wait", "pod/greeter", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=60s")
    assert node.kubectl("logs", "greeter") == "hello\n"
    node.kubectl("delete", "pod/greeter")
