"""Values that are worked out from other fields: the text of a `format`, and lines as `htpasswd -B` writes them."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from ..._failure import Failure
from ..._input import limits
from ..._input.text import encode
from ..._input.wording import did_you_mean
from ..._libraries import needed

_DOLLAR = re.compile(r"(\$\$|\$\{[^}]*\}|\$)")
_BCRYPT_COST = 10
_LONGEST_PASSWORD = 72
# Checking a hash of a higher cost would take minutes.
_CHECKABLE = re.compile(rb"\$2[aby]\$(?:0\d|1[0-6])\$[./A-Za-z0-9]{53}")


def _inside_json_quotes(value: bytes) -> bytes:
    try:
        return json.dumps(value.decode(), ensure_ascii=False)[1:-1].encode()
    except UnicodeDecodeError:
        raise Failure("a value that is not UTF-8 cannot go into JSON; use :base64") from None


_ESCAPES: dict[str, Callable[[bytes], bytes]] = {
    "url": lambda value: quote(value, safe="").encode(),
    "json": _inside_json_quotes,
    "base64": base64.b64encode,
}


class _Reference(NamedTuple):
    key: str
    escape: Callable[[bytes], bytes]


class Format:
    """Text in which `${KEY}` stands for a field's value. No message quotes it, since it may hold a secret."""

    def __init__(self, text: str) -> None:
        self._parts = [_part(piece) for piece in _DOLLAR.split(text)]
        self.keys = [part.key for part in self._parts if isinstance(part, _Reference)]

    def filled(self, values: Mapping[str, bytes]) -> bytes:
        result = bytearray()
        for part in self._parts:
            result += part if isinstance(part, bytes) else part.escape(values[part.key])
            if len(result) > limits.MAX_SECRET_BYTES:
                raise Failure("it would pass the API server's limit of 1 MiB")
        return bytes(result)


def _part(piece: str) -> bytes | _Reference:
    if piece == "$":
        raise Failure("its format has a lone $; write ${KEY} for a field's value, and $$ for a dollar")
    if not piece.startswith("${"):
        return b"$" if piece == "$$" else encode(piece)
    key, colon, escape = piece[2:-1].partition(":")
    if colon and escape not in _ESCAPES:
        raise Failure(f"the escapes in a format are {', '.join(_ESCAPES)}{did_you_mean(escape, _ESCAPES)}")
    return _Reference(key, _ESCAPES.get(escape, bytes))


def check_user(user: object) -> str:
    if not (isinstance(user, str) and re.fullmatch(r"[^:\x00-\x1f]+", user)):
        raise Failure("htpasswd_of needs user, as text without a colon or a line break")
    return user


def htpasswd_line(user: str, password: bytes, present: bytes) -> bytes:
    """Return `present` if it is a line for this user and password, and else a new one."""
    with needed("bcrypt", "for htpasswd_of"):
        import bcrypt

    if len(password) > _LONGEST_PASSWORD or b"\0" in password:
        raise Failure(f"bcrypt takes at most {_LONGEST_PASSWORD} bytes, and no NUL; use a shorter password")
    name, _, digest = present.rstrip().partition(b":")
    with suppress(ValueError):
        if name == encode(user) and _CHECKABLE.fullmatch(digest) and bcrypt.checkpw(password, digest):
            return present
    # 2y is the same algorithm as 2b, and the only name for it that Apache knows.
    return encode(user) + b":$2y$" + bcrypt.hashpw(password, bcrypt.gensalt(_BCRYPT_COST)).removeprefix(b"$2b$")
