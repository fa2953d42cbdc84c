"""Third-party imports that may be missing on the machine at hand."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager

MISSING: set[str] = set()


@contextmanager
def required(package: str) -> Iterator[None]:
    """Put off an ImportError, so that a controller without `package` can still run the module elsewhere."""
    try:
        yield
    except ImportError:
        MISSING.add(package)


def require(package: str) -> None:
    """Note in MISSING if `package` is, for a file that imports its slow parts only inside functions."""
    with required(package):
        importlib.import_module(package)
