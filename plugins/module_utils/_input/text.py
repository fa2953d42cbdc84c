"""Bytes and text as editors, shells and operating systems save them."""

from __future__ import annotations

import base64
import json
import re
from contextlib import suppress
from typing import Any

from .._failure import Failure

_LONGEST_QUOTE = 1200


def decode(content: bytes | str) -> str:
    """Return the text without byte-order marks, with Unix line ends."""
    raw = encode(content) if isinstance(content, str) else content
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Failure(f"line {line} is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    # Files that were joined keep a mark at the start of each part.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").lstrip("\ufeff")


def encode(text: str) -> bytes:
    """Return UTF-8, with the undecodable bytes that Ansible's lookups carry as surrogates restored."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise Failure("the text is not valid Unicode; save it as UTF-8") from None


def one_line(text: str) -> str:
    """Return another program's words fit for a message: without colours and control characters, and not too long."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text)).split())
    half = _LONGEST_QUOTE // 2
    return f"{line[:half]} ... {line[-half:]}" if len(line) > _LONGEST_QUOTE else line


def to_base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode("ascii")


def from_base64(text: object) -> bytes:
    """Return the decoded bytes. White space is ignored, and any other stray character is refused."""
    if isinstance(text, str):
        with suppress(ValueError):
            return base64.b64decode("".join(text.split()), validate=True)
    raise Failure("the value is not base64")


def jwt_claims(token: str) -> Any:
    """Return what a JSON Web Token says of itself, unverified. None if it is no such token."""
    with suppress(ValueError, IndexError):
        return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    return None
