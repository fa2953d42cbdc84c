"""The text of a `format`."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import quote

from ..._failure import Failure
from ..._input import limits
from ..._input.text import encode
from ..._input.wording import did_you_mean

_DOLLAR = re.compile(r"(\$\$|\$\{[^}]*\}|\$)")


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
        references = [part for part in self._parts if isinstance(part, _Reference)]
        self.keys = [each.key for each in references]
        self.encoded_keys = {each.key for each in references if each.escape not in (bytes, _inside_json_quotes)}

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
