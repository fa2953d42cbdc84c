"""Bounds on input, far above real use, so that a mistake is refused before it exhausts the machine."""

from __future__ import annotations

import re

from .failure import Failure

MAX_REPLICAS = 5_000
MAX_OBJECTS = 50_000
MAX_TEXT_BYTES = 64 * 2**20
MAX_VALUES = 3_000_000
MAX_DEPTH = 100
MAX_ALIAS_BYTES = 32 * 2**20
MAX_GENERATED_LENGTH = 4_096

# These two are the API server's.
MAX_OBJECT_BYTES = 3 * 2**20
MAX_SECRET_BYTES = 2**20


def check_objects(count: int, what: str) -> None:
    if count > MAX_OBJECTS:
        raise Failure(f"{what} has more than the limit of {MAX_OBJECTS:,} objects")


def check_secret_size(size: int) -> None:
    if size > MAX_SECRET_BYTES:
        raise Failure("its data would pass the API server's limit of 1 MiB; move some keys to another Secret")


def whole_number(value: object, what: str, lowest: int = 0, highest: int = 2**53) -> int:
    text = str(value).strip()
    if not (re.fullmatch(r"[0-9]{1,16}", text) and lowest <= int(text) <= highest):
        bounds = f"from {lowest} to {highest:,}" if highest < 2**53 else f"of at least {lowest}"
        raise Failure(f"{what} must be a whole number {bounds}")
    return int(text)


def check_text_size(size: int, what: str = "it", advice: str = "") -> None:
    if size > MAX_TEXT_BYTES:
        raise Failure(f"{what} is larger than the limit of {MAX_TEXT_BYTES // 2**20} MiB{advice}")
