"""A backup's file on the controller's disk, where it is never half-written."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..module_utils._client.nameless_file import replace_file


class DiskFile:
    def __init__(self, path: Path) -> None:
        # Replacing a link would leave the file that it points to behind.
        self._path = path.resolve()

    def __str__(self) -> str:
        return str(self._path)

    def read(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return None

    def write(self, content: bytes) -> bool:
        replace_file(self._path, content)
        return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
            os.fsync(folder)
        finally:
            os.close(folder)
