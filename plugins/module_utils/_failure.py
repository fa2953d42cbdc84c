"""The one kind of error that users are meant to see."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager


class Failure(Exception):
    """Ends a task. Its message names the object, the cause and what to do, and never holds a secret."""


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
