"""Files for what must not stay on a disk."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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
