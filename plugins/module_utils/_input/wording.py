"""Lists in messages, and advice on a misspelt word."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Sequence

_LEAST_LIKENESS = 0.7


def listed(things: Iterable[object], most: int = 10) -> str:
    """Return the first few with commas between them, and how many more there are."""
    lines = shortened(list(map(str, things)), most)
    return " ".join([", ".join(lines[:most]), *lines[most:]])


def shortened(lines: Sequence[str], most: int = 20) -> list[str]:
    """Return the first few lines, and one that says how many more there are."""
    return [*lines[:most], *([f"and {len(lines) - most} more"] if len(lines) > most else [])]


def did_you_mean(word: object, known: Iterable[object]) -> str:
    """Return ` (did you mean X?)` if `word` is close to a known one, else nothing. `word` itself may be secret."""
    spellings = {str(each).lower(): each for each in known}
    closest = difflib.get_close_matches(str(word).lower(), spellings, n=1, cutoff=_LEAST_LIKENESS)
    return f" (did you mean {spellings[closest[0]]}?)" if closest else ""


def first_advice(words: Iterable[str], known: Collection[str]) -> str:
    return next(filter(None, (did_you_mean(word, known) for word in words)), "")
