"""Files for what must not stay on a disk."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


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
