"""Run a command on a throwaway Kubernetes node, and exit as it does."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tools.cluster.binaries import conda_tool, kubernetes_bin
from tools.cluster.cache import cache_root
from tools.cluster.daemon import signal_when_orphaned
from tools.cluster.node.debian import containerd_bin, containerd_version, debian_root, mariadb_root
from tools.cluster.node.stand_ins import POSTGRESQL

_HERE = Path(__file__).resolve().parent
_REPOSITORY = _HERE.parents[2]
_HOST_PROGRAMS = ["apt-get", "bash", "dpkg", "ip", "ldd", "mount", "openssl", "setpriv", "unshare"]
_HIDDEN_INSIDE = ["/run", "/var/lib", "/var/log"]


def main(command: list[str]) -> int:
    if not command or command[0].startswith("-"):
        sys.exit(f"usage: python -m tools.cluster.node COMMAND...\n{__doc__}")
    os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
    if obstacle := _obstacle():
        sys.exit(f"Cannot run a test node: {obstacle}.")
    # There is no network inside.
    kubernetes_bin()
    debian_root()
    mariadb_root()
    conda_tool(POSTGRESQL)
    sys.stderr.write(f"The node runs containerd {containerd_version(containerd_bin())}.\n")

    # In a session of its own and told of our death, the supervisor cleans up even after SIGKILL to our group.
    supervisor = subprocess.Popen(
        ["bash", _HERE / "supervise.sh", sys.executable, "-m", "tools.cluster.node.inside", *command],
        cwd=_REPOSITORY,
        start_new_session=True,
        preexec_fn=signal_when_orphaned(signal.SIGTERM),  # noqa: PLW1509 (it takes no lock)
    )
    for interruption in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(interruption, lambda *_: supervisor.terminate())
    return supervisor.wait()


def _obstacle() -> str | None:
    if os.geteuid() != 0:
        return "it needs root"
    if missing := [program for program in _HOST_PROGRAMS if not shutil.which(program)]:
        return f"it needs Debian, with {', '.join(missing)}"
    if not Path("/sys/fs/cgroup/memory/tasks").exists():
        return "it needs cgroup v1, and its confinement does not cover a host that has only cgroup v2"
    for needed in _REPOSITORY, cache_root(), Path(sys.prefix):
        if any(needed.resolve().is_relative_to(hidden) for hidden in _HIDDEN_INSIDE):
            return f"it needs {needed}, but has its own {', '.join(_HIDDEN_INSIDE)}"
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
