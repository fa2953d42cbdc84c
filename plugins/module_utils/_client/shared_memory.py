"""Values and locks that a process shares with those that it forks, and that never reach a disk.

Ansible imports this with our action plugins, before it forks a worker for each task. A module has one of its own.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import mmap
import struct
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from .nameless_file import nameless_file

# Where the records end. Each is a line with a key's digest and a value, and the last one for a key counts.
_HEADER = struct.Struct("Q")
# Pages take memory only once they are written.
_MEMORY = mmap.mmap(-1, 32 * 2**20)

# It stays empty. Each lock is on a byte of it, and the kernel releases the locks of a process that is killed.
_LOCKS = nameless_file()
_MEMORY_BYTE = 0
# Those locks do not keep out another thread of the same process.
_THREADS = threading.RLock()


def locked(key: object) -> AbstractContextManager[None]:
    """Wait until no one else holds `key`. Other processes may hold other keys meanwhile."""
    return _locked(_MEMORY_BYTE + 1 + int(_digest(key)[:15], 16))


def get(key: object) -> Any:
    digest = _digest(key)
    with _locked(_MEMORY_BYTE):
        start = _MEMORY.rfind(digest, _HEADER.size, _end())
        return None if start < 0 else json.loads(_MEMORY[start + len(digest) : _MEMORY.find(b"\n", start)])


def put(key: object, value: object) -> None:
    """Store the value under the key. When the memory is full, all else is forgotten."""
    record = _digest(key) + json.dumps(value).encode() + b"\n"
    if _HEADER.size + len(record) > len(_MEMORY):
        return
    with _locked(_MEMORY_BYTE):
        if _end() + len(record) > len(_MEMORY):
            _set_end(_HEADER.size)
        start = _end()
        _MEMORY[start : start + len(record)] = record
        # Last, so that a process which is killed leaves no half record.
        _set_end(start + len(record))


def _end() -> int:
    return int(_HEADER.unpack_from(_MEMORY)[0]) or _HEADER.size


def _set_end(position: int) -> None:
    _MEMORY[: _HEADER.size] = _HEADER.pack(position)


def _digest(key: object) -> bytes:
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest().encode()


@contextmanager
def _locked(byte: int) -> Iterator[None]:
    with _THREADS:
        fcntl.lockf(_LOCKS, fcntl.LOCK_EX, 1, byte)
        try:
            yield
        finally:
            fcntl.lockf(_LOCKS, fcntl.LOCK_UN, 1, byte)
