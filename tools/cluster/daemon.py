"""Background programs that cannot outlive the process that started them."""

import ctypes
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.cluster.waiting import wait_until

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl

# The parent-death signal fires when the starting *thread* ends, so one lasting thread starts every child.
_starter = ThreadPoolExecutor(max_workers=1, thread_name_prefix="daemon-starter")


class DaemonExitedError(RuntimeError):
    @property
    def lost_its_port(self) -> bool:
        return "address already in use" in str(self)


class Daemon:
    """Runs `command` in `folder`, logging to `folder`/PROGRAM.log."""

    def __init__(self, folder: Path, command: Sequence[str | Path]) -> None:
        self.name = Path(command[0]).name
        self._log_file = folder / f"{self.name}.log"
        with self._log_file.open("ab") as log:
            self._log_start = log.tell()
            self._process = _starter.submit(
                lambda: subprocess.Popen(
                    command,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    preexec_fn=signal_when_orphaned(signal.SIGKILL),  # noqa: PLW1509 (it takes no lock)
                )
            ).result()

    @property
    def pid(self) -> int:
        return self._process.pid

    def log(self) -> str:
        return self._log_file.read_bytes()[self._log_start :].decode(errors="replace")

    def wait_until(self, ready: Callable[[], object]) -> None:
        """Wait for `ready`, and fail with the end of the log if the program exits or takes too long."""
        try:
            wait_until(lambda: self._process.poll() is not None or ready(), f"{self.name} to be ready")
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.log()[-3000:]}") from None
        if self._process.poll() is not None:
            raise DaemonExitedError(f"{self.name} exited with {self._process.returncode}:\n{self.log()[-3000:]}")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def signal_when_orphaned(death_signal: signal.Signals) -> Callable[[], None]:
    """Return a `preexec_fn` that has the child sent `death_signal` when the thread that started it ends."""
    parent = os.getpid()

    def arm() -> None:
        _prctl(_PR_SET_PDEATHSIG, int(death_signal))
        if os.getppid() != parent:
            os._exit(1)

    return arm
