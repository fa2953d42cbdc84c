"""Third-party imports that may be missing on the machine at hand."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager

from ansible.module_utils.basic import missing_required_lib

from ._failure import Failure

MISSING: set[str] = set()


@contextmanager
def required(package: str) -> Iterator[None]:
    """Put off an ImportError, so that a controller without `package` can still run the module elsewhere."""
    try:
        yield
    except ImportError:
        MISSING.add(package)


@contextmanager
def needed(package: str, purpose: str) -> Iterator[None]:
    """Say what to install, for an import that only some options need."""
    try:
        yield
    except ImportError:
        raise Failure(missing_required_lib(package, reason=purpose)) from None


def require(package: str) -> None:
    """Note in MISSING if `package` is, for a file that imports its slow parts only inside functions."""
    with required(package):
        importlib.import_module(package)
