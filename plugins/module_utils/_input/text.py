"""Text: how it is decoded and encoded, and how messages list and suggest things."""

from __future__ import annotations

import base64
import difflib
import json
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

from .failure import Failure

_LONGEST_QUOTE = 1200

_LEAST_LIKENESS = 0.7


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


def printable(text: str) -> str:
    """Return the text with an escape in the place of each character that a terminal would act on, or not show."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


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


def listed(things: Iterable[object], most: int = 10) -> str:
    """Return the first few with commas between them, and how many more there are."""
    lines = shortened(list(map(str, things)), most)
    return " ".join([", ".join(lines[:most]), *lines[most:]])


def joined(*parts: str | None, separator: str = ", ") -> str:
    """Join the parts that are not empty."""
    return separator.join(filter(None, parts))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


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
