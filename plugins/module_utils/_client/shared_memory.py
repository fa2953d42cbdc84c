"""Values and locks that a process shares with the processes that it forks.

Ansible imports this with our action plugins, before it forks a worker for each task. A module has a memory of its own.
The values are pickled into a file without a name. The file starts with the place of an index, which has theirs.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import mmap
import os
import pickle
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .programs import nameless_file

# Where something starts in the file, and its length.
_Place = tuple[int, int]
_HEADER = struct.Struct("QQ")
_FILE = nameless_file()
os.ftruncate(_FILE.fileno(), mmap.ALLOCATIONGRANULARITY)
# Each lock is on a byte of this empty file. Closing a mapping of the other file would release any lock on that.
_LOCKS = nameless_file()
# Those locks do not keep out another thread of the same process.
_THREADS = threading.RLock()
_INDEX = "the index"


@contextmanager
def locked(key: object) -> Iterator[None]:
    """Wait until no other process holds `key`, and hold it. The kernel releases the locks of a killed process."""
    byte = int(_digest(key)[:15], 16)
    with _THREADS:
        fcntl.lockf(_LOCKS, fcntl.LOCK_EX, 1, byte)
        try:
            yield
        finally:
            fcntl.lockf(_LOCKS, fcntl.LOCK_UN, 1, byte)


def get(key: object) -> Any:
    """Return a copy of the value, or None if there is none."""
    with locked(_INDEX):
        place = _read_index()[1].get(_digest(key))
        content = place and _read(place)
    return pickle.loads(content) if content else None


def put(key: object, value: object) -> None:
    """Store the value, and erase the one that it replaces. None frees the key."""
    content = b"" if value is None else pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    with locked(_INDEX):
        old_index, index = _read_index()
        old_value = index.pop(_digest(key), (0, 0))
        if content:
            index[_digest(key)] = _append(content)
        # The header is written last, so that a process which is killed leaves no half of a value.
        os.pwrite(_FILE.fileno(), _HEADER.pack(*_append(pickle.dumps(index))), 0)
        for start, length in old_index, old_value:
            _erase(start, length)


def _read_index() -> tuple[_Place, dict[str, _Place]]:
    start, length = _HEADER.unpack(_read((0, _HEADER.size)))
    return (start, length), pickle.loads(_read((start, length))) if length else {}


def _read(place: _Place) -> bytes:
    start, length = place
    return os.pread(_FILE.fileno(), length, start)


def _append(content: bytes) -> _Place:
    """Write to new pages. The file only grows, but it takes memory only where it has data."""
    start = os.fstat(_FILE.fileno()).st_size
    os.ftruncate(_FILE.fileno(), start + _in_whole_pages(len(content)))
    with mmap.mmap(_FILE.fileno(), len(content), offset=start) as pages:
        pages.write(content)
    return start, len(content)


def _erase(start: int, length: int) -> None:
    if length:
        with mmap.mmap(_FILE.fileno(), _in_whole_pages(length), offset=start) as pages:
            pages.write(bytes(length))
            # Only Linux takes the pages back.
            with suppress(AttributeError, OSError):
                pages.madvise(mmap.MADV_REMOVE)


def _in_whole_pages(length: int) -> int:
    return -(-length // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY


def _digest(key: object) -> str:
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
