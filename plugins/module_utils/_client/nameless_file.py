"""Files for what must not stay on a disk."""

from __future__ import annotations

import os
import tempfile
from typing import IO


def nameless_file() -> IO[bytes]:
    """Return a file that disappears with the process, however that ends. On Linux it is in memory."""
    return (
        os.fdopen(os.memfd_create("operatorless"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()
    )
