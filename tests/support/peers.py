"""Other collections. The `ansible` package is where they can be had without Galaxy."""

import shutil
import subprocess
import sys

from tests.support.ansible import BIN
from tools.cluster.cache import cached

_PACKAGE = "ansible==12.3.0"


def peer_collections():
    return cached("peer-collections-12.3.0", _install)


def _install(folder):
    everything = folder / "everything"
    subprocess.run(
        [BIN / "uv", "pip", "install", "-q", "--python", sys.executable, "--no-deps", "--target", everything, _PACKAGE],
        check=True,
    )
    for name in "kubernetes/core", "community/crypto", "community/sops":
        shutil.copytree(everything / "ansible_collections" / name, folder / "ansible_collections" / name)
    shutil.rmtree(everything)
