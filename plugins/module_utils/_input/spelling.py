"""Advice on a misspelt word."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

_LEAST_LIKENESS = 0.7


def did_you_mean(word: object, known: Iterable[object]) -> str:
    """Return ` (did you mean X?)` if `word` is close to a known one, else nothing. `word` itself may be secret."""
    spellings = {str(each).lower(): each for each in known}
    closest = difflib.get_close_matches(str(word).lower(), spellings, n=1, cutoff=_LEAST_LIKENESS)
    return f" (did you mean {spellings[closest[0]]}?)" if closest else ""
