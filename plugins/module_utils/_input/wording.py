"""Lists in messages."""

from __future__ import annotations

from collections.abc import Iterable


def listed(things: Iterable[object], most: int = 10) -> str:
    """Return the first few with commas between them, and how many more there are."""
    names = list(map(str, things))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
