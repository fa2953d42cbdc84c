"""Failure, the one kind of error that users see, and the failures for libraries that are not installed."""

from __future__ import annotations

import importlib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ansible.module_utils.basic import missing_required_lib

MISSING: set[str] = set()


class Failure(Exception):
    """Ends a task. Its message names the object, the cause and what to do, and never holds a secret."""


class Unknown(Failure):
    """Something cannot be judged with what this run may read. Only the playbook `plan` goes on, and lists it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        # Without what `about` puts in front, so that many objects can share it.
        self.reason = reason


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put `subject` in front of any failure's message."""
    try:
        yield
    except Failure as failure:
        failure.args = (f"{subject}: {failure}",)
        raise


def as_failure(error: Exception) -> Failure:
    """Return `error` if it is a Failure. Describe any other by its type and place alone: it may quote a secret."""
    if isinstance(error, Failure):
        return error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{'/'.join(frame.filename.split('/')[-2:])}:{frame.lineno}"
    return Failure(f"unexpected {type(error).__name__} at {place}; please report this as a bug")


@contextmanager
def deferring_import_error(package: str) -> Iterator[None]:
    """Put off an ImportError, so that a controller without `package` can still run the module elsewhere."""
    try:
        yield
    except ImportError:
        MISSING.add(package)


@contextmanager
def failing_without(package: str, purpose: str) -> Iterator[None]:
    """Say what to install, for an import that only some options need."""
    try:
        yield
    except ImportError:
        raise Failure(missing_required_lib(package, reason=purpose)) from None


def note_if_missing(package: str) -> None:
    """Note in MISSING if `package` is, for a file that imports its slow parts only inside functions."""
    with deferring_import_error(package):
        importlib.import_module(package)
