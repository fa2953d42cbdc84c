"""Hides the values that a task has read from Secrets or put into them, wherever else they show."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from .._input.text import to_base64
from .._objects.diff import HIDDEN
from .._objects.metadata import DOMAIN

# Hiding shorter values, or shorter lines of a file, would garble ordinary words.
_SHORTEST, _SHORTEST_LINE = 6, 16
# A guess could be tested against the hash of a manifest, or of a ConfigMap, that has the value.
_OUR_HASH = re.compile(rf"(?:hash|config)\.{re.escape(DOMAIN)}/\S+: '?([0-9a-f]{{16,}})")
_PUBLIC_KEY = re.compile(
    r"(^|[-_.])(user|username|host|hostname|port|database|db|dbname|namespace|name|server|type|region|bucket|crt|pub)$",
    re.IGNORECASE,
)
_AS_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "&<>"}


class Mask:
    def __init__(self) -> None:
        self._values: set[str] = set()

    def add(self, values: Iterable[str]) -> None:
        self._values.update(values)

    def text(self, text: str, other: str | None = None, side: str = "") -> str:
        """In one `side` of a diff, a value that the `other` lacks is marked, so that its change still shows."""
        forms = {form for value in self._values for form in forms_of(value) if form in text} if text else set()
        forms.update(_OUR_HASH.findall(text) if self._values else ())
        if not forms:
            return text
        pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
        return re.sub(pattern, lambda found: f"(hidden, {side})" if other and found[0] not in other else HIDDEN, text)


def forms_of(value: str) -> set[str]:
    """Return the value as YAML, JSON, a URL and base64 spell it. A file's lines may each be indented."""
    if len(value.strip()) < _SHORTEST:
        return set()
    raw = value.encode(errors="replace")
    escaped = {_in_quotes(value), json.dumps(value)[1:-1], _in_quotes(value).translate(_AS_GO_ESCAPES)}
    whole = {
        value.strip(),
        value.strip().replace("'", "''"),
        *escaped,
        *map(_in_quotes, escaped),
        quote(raw, safe=""),
        quote_plus(raw),
        to_base64(raw),
        # Inside a longer text, such as USER:PASSWORD, its base64 depends on where it starts.
        *(
            to_base64(raw[start : start + (len(raw) - start) // 3 * 3])
            for start in range(3)
            if len(raw) - start >= _SHORTEST
        ),
    }
    return whole | {line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST_LINE}


def _in_quotes(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def is_credential_key(key: str) -> bool:
    """Say whether a Secret's value under this key may be a credential. Only some well-known names are not."""
    return not _PUBLIC_KEY.search(key)
