"""A control plane that outlives the command that started it, as molecule's separate steps need."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tools.cluster.binaries import kubernetes_bin
from tools.cluster.control_plane import ControlPlane
from tools.cluster.waiting import wait_until

LIFETIME_SECONDS = 3600
_REPOSITORY = Path(__file__).resolve().parents[2]
_RECORD = "supervisor.pid"


def up(folder: Path) -> None:
    """Start a control plane in `folder`, unless one already runs there."""
    if _supervisor(folder):
        return
    kubernetes_bin()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _RECORD).unlink(missing_ok=True)
    log_file = folder / "supervisor.log"
    with log_file.open("wb") as log:
        supervisor = subprocess.Popen(
            [sys.executable, *_supervisor_arguments(folder)],
            cwd=_REPOSITORY,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        wait_until(lambda: supervisor.poll() is not None or _supervisor(folder), "the control plane", timeout=300)
    except BaseException:
        supervisor.terminate()
        raise
    if supervisor.poll() is not None:
        sys.exit(f"The control plane did not start:\n{log_file.read_text()}")


def down(folder: Path) -> None:
    if pid := _supervisor(folder):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
        wait_until(lambda: _supervisor(folder) is None, "the control plane to stop")


def _supervise(folder: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    deadline = time.monotonic() + LIFETIME_SECONDS
    with ControlPlane(folder):
        (folder / _RECORD).write_text(str(os.getpid()))
        while time.monotonic() < deadline and _supervisor(folder) == os.getpid():
            time.sleep(0.5)


def _supervisor(folder: Path) -> int | None:
    """Return the recorded process id, unless it has since passed to some other program."""
    try:
        pid = int((folder / _RECORD).read_text())
        arguments = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[1:-1]
    except (OSError, ValueError):
        return None
    return pid if arguments == _supervisor_arguments(folder) else None


def _supervisor_arguments(folder: Path) -> list[str]:
    return ["-m", "tools.cluster.detached", str(folder)]


if __name__ == "__main__":
    _supervise(Path(sys.argv[1]))
