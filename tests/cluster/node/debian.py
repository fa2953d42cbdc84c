"""The node's programs from Debian, unpacked but never installed, so that no service starts."""

import subprocess
import sys
from pathlib import Path

from tests.cluster.cache import cached

_PACKAGES = ["busybox-static", "containerd", "containernetworking-plugins", "docker-registry", "runc"]


def debian_root() -> Path:
    return cached("debian-node-tools", _unpack)


def _unpack(root: Path) -> None:
    download = ["apt-get", "download", "-qq", *_PACKAGES]
    if subprocess.run(download, cwd=root, capture_output=True, check=False).returncode:
        subprocess.run(["apt-get", "update", "-qq"], stdout=sys.stderr, check=True)
        subprocess.run(download, cwd=root, stdout=sys.stderr, check=True)
    for package in list(root.glob("*.deb")):
        subprocess.run(["dpkg", "-x", package, root], check=True)
        package.unlink()
