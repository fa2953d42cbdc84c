"""Runs other programs, so that they, their children and their temporary files end with this process.

A signal handler could not do that: Ansible has its own, programs are started from threads, and SIGKILL has none. So a
shell cleans up, from a session of its own. It reads from a pipe, which the kernel closes however this process ends.
"""

from __future__ import annotations

import math
import os
import select
import selectors
import signal
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from typing import IO, NamedTuple, cast

# It gets two lines for each program: its process group, and `ended` if it has ended by itself.
# SIGTERM comes first, on which git removes its lock files. SIGKILL follows within a second.
_CLEANER = """
trap '' HUP INT TERM
while read -r group; do
  read -r state
  [ "$state" = ended ] && continue
  kill -TERM "-$group"
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    kill -0 "-$group" || continue 2
    sleep 0.1
  done
  kill -KILL "-$group"
done
[ -z "$1" ] || rm -rf -- "$1"
"""
_TICK_SECONDS = 0.1
_CHUNK_BYTES = 2**16
_STDOUT = 1


def nameless_file() -> IO[bytes]:
    """Return a file that disappears with the process, however that ends. It is in memory if Python can do that."""
    return (
        os.fdopen(os.memfd_create("operatorless"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()
    )


@contextmanager
def path_to(content: bytes) -> Iterator[str]:
    """Yield a path to a nameless file with this content, since OpenSSL loads keys only from paths."""
    with nameless_file() as file:
        file.write(content)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"


def replace_file(path: Path, content: bytes, *, like: os.stat_result | None = None) -> None:
    """Write the file so that it is never half-written. It gets the owner and mode of `like`, or else mode 0600."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            if like:
                os.fchown(descriptor, like.st_uid, like.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(like.st_mode))
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


class Completed(NamedTuple):
    # None if the program was ended, for taking too long or printing too much.
    code: int | None
    output: bytes
    errors: bytes


class Runner:
    """Runs one program at a time."""

    def __init__(self, cleaner: IO[bytes]) -> None:
        self._cleaner = cleaner

    def run(
        self,
        command: Sequence[str],
        seconds: float,
        environment: Mapping[str, str],
        *,
        cwd: Path | None = None,
        stdin: bytes = b"",
        pass_fds: Collection[int] = (),
        most_bytes: float = math.inf,
    ) -> Completed:
        """Run the program with no terminal to ask at. Raise OSError if it cannot be started.

        What it leaves running when it ends by itself, such as an agent or a browser, is neither ended nor waited for.
        """
        deadline = time.monotonic() + seconds
        # Errors go to a file, to which such an agent can go on writing. The output may be a token, and stays in memory.
        with nameless_file() as given, nameless_file() as errors:
            given.write(stdin)
            given.seek(0)
            with Popen(
                command,
                stdin=given,
                stdout=PIPE,
                stderr=errors,
                cwd=cwd,
                env=environment,
                pass_fds=pass_fds,
                start_new_session=True,
            ) as process:
                code = None
                try:
                    self._cleaner.write(b"%d\n" % process.pid)
                    output = _output_of(process, deadline, most_bytes)
                    # Past the deadline, the output may be incomplete even if the program has ended.
                    if len(output) <= most_bytes and time.monotonic() < deadline:
                        with suppress(TimeoutExpired):
                            code = process.wait(deadline - time.monotonic())
                finally:
                    self._cleaner.write(b"running\n" if code is None else b"ended\n")
            errors.seek(0)
            return Completed(code, output, errors.read())


@contextmanager
def runner(folder_to_remove: str = "") -> Iterator[Runner]:
    """Give a runner. On leaving, wait until the cleaning up is done."""
    with Popen(
        ["/bin/sh", "-c", _CLEANER, "sh", folder_to_remove],
        bufsize=0,
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
        start_new_session=True,
    ) as cleaner:
        yield Runner(cast("IO[bytes]", cleaner.stdin))


@contextmanager
def runner_with_folder() -> Iterator[tuple[Runner, Path]]:
    """Give a runner, and a temporary folder that is removed after its programs have ended."""
    with tempfile.TemporaryDirectory(prefix="operatorless-") as folder, runner(folder) as programs:
        yield programs, Path(folder)


@cache
def end_with_main_process() -> None:
    """Have Ansible's worker end when its parent ends, or tells it to.

    The parent passes no signal on before ansible-core 2.19, and never SIGKILL. When it does, the kernel may give the
    signal to any thread. Python runs the handler only in the main one, which would not notice while it waits.
    """
    import multiprocessing

    if main := multiprocessing.parent_process():
        received, wakeup = os.pipe()
        os.set_blocking(received, False)
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)

        def is_told_to_end() -> bool:
            with suppress(BlockingIOError):
                return not {signal.SIGINT, signal.SIGTERM}.isdisjoint(os.read(received, _CHUNK_BYTES))
            return False

        _terminate_when(lambda: os.getppid() != main.pid or is_told_to_end())


def end_with_reader_of_output() -> None:
    """Have a module end when the worker or the SSH session that waits for its result does."""
    output = select.poll()
    closed = select.POLLERR | select.POLLHUP
    output.register(_STDOUT, closed)
    _terminate_when(lambda: any(events & closed for _, events in output.poll(0)))


def _terminate_when(is_abandoned: Callable[[], bool]) -> None:
    main_thread = threading.get_ident()

    def watch() -> None:
        while not is_abandoned():
            time.sleep(_TICK_SECONDS)
        signal.pthread_kill(main_thread, signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def _output_of(process: Popen[bytes], deadline: float, most_bytes: float) -> bytes:
    """Read until the program has ended, has closed its output, or is past a limit."""
    output = bytearray()
    pipe = cast("IO[bytes]", process.stdout).fileno()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while time.monotonic() < deadline and len(output) <= most_bytes:
            has_ended = process.poll() is not None
            if selector.select(0 if has_ended else _TICK_SECONDS):
                if not (chunk := os.read(pipe, _CHUNK_BYTES)):
                    break
                output += chunk
            elif has_ended:
                break
    return bytes(output)
