"""Whole numbers, which surveys and mapping keys deliver as text."""

from __future__ import annotations

import re

from .._failure import Failure


def whole_number(value: object, what: str, lowest: int = 0, highest: int = 2**53) -> int:
    text = str(value).strip()
    if not (re.fullmatch(r"[0-9]{1,16}", text) and lowest <= int(text) <= highest):
        bounds = f"from {lowest} to {highest:,}" if highest < 2**53 else f"of at least {lowest}"
        raise Failure(f"{what} must be a whole number {bounds}")
    return int(text)
