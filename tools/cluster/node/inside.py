"""Inside the namespaces: bring the node up, then run the command."""

import os
import subprocess
import sys

from tools.cluster.binaries import kubernetes_bin
from tools.cluster.cache import cache_root
from tools.cluster.control_plane import ControlPlane
from tools.cluster.node import services
from tools.cluster.node.debian import containerd_bin, debian_root
from tools.cluster.node.dns import start_dns
from tools.cluster.node.handle import ADDRESS, CONTROL_PLANE_FOLDER, FOLDER


def main(command: list[str]) -> int:
    if not FOLDER.is_mount():
        sys.exit("Not confined: use `python -m tools.cluster.node COMMAND...`.")
    _replace_environment()
    services.start_containerd()
    services.start_registry()
    with ControlPlane(CONTROL_PLANE_FOLDER, extra_flags=services.api_server_flags(), hosts=[ADDRESS]) as control_plane:
        start_dns(control_plane)
        services.start_kubelet_and_scheduler(control_plane)
        code = subprocess.run(command, check=False).returncode
    return code if code >= 0 else 128 - code


def _replace_environment() -> None:
    """Move the home and temporary folders to where writing works, and drop settings that point outside."""
    home, temporary = FOLDER / "home", FOLDER / "tmp"
    temporary.mkdir()
    (home / ".cache").mkdir(parents=True)
    (home / ".cache" / cache_root().name).symlink_to(cache_root())
    programs = [kubernetes_bin(), containerd_bin(), debian_root() / "usr/bin", debian_root() / "usr/sbin"]
    for name in list(os.environ):
        if name.startswith(("XDG_", "KUBE", "K8S_AUTH_", "REGISTRY_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(
        HOME=str(home),
        TMPDIR=str(temporary),
        ANSIBLE_REMOTE_TMP=str(temporary),  # Its default ignores HOME.
        PATH=os.pathsep.join([*map(str, programs), os.environ["PATH"]]),
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
