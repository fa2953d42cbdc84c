"""Parts a release's values into those that may be in clear in a repository, and those that hold a credential."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from .._input.text import to_base64
from .._objects.mask import is_credential
from .._objects.resources import Object

_KEYS = "(api|access|private|license|encryption|signing|master|auth)[-_.]?key"
_WORDS = f"passw|passphrase|pass$|pwd|token|secret|credential|basic.?auth|(webhook|slack).*url|{_KEYS}"
_SECRET_KEY = re.compile(_WORDS, re.IGNORECASE)
# Such as existingSecret, secretName and passwordKey, which only say where a credential is.
_REFERENCE_KEY = re.compile(
    r"^existing|(name|namespace|ref|path|file|class|type)s?$|(password|token)key$", re.IGNORECASE
)
_SECRET_TEXT = re.compile(
    # A URL with a login, a private key, and a setting in a file or on a command line.
    rf"://[^\s/@]+@|PRIVATE KEY-----|(?:passw|pwd|token|secret|{_KEYS})\w*[\"']?(?:=|[ \t]*[:=][ \t]*)[^\s{{$]",
    re.IGNORECASE,
)
# A shorter text may be inside another by chance.
_SHORTEST = 6


def split_values(values: Object, in_secrets: Iterable[bytes]) -> tuple[Object, Object]:
    """Return two mappings that Helm merges into `values`, the second with the credentials.

    `in_secrets` is what the release's Secrets hold. Helm merges no lists, so one with a credential goes whole.
    """
    texts = [form for value in in_secrets if value for form in (value.decode(errors="replace"), to_base64(value))]
    return _split(values, (), texts)


def _split(values: Object, keys: Sequence[str], texts: Sequence[str]) -> tuple[Object, Object]:
    clear, secret = {}, {}
    for key, value in values.items():
        if isinstance(value, dict) and _has_credential(value, [*keys, key], texts):
            rest, secret[key] = _split(value, [*keys, *_keys_for(values, key)], texts)
            clear.update({key: rest} if rest else {})
        elif _has_credential(value, [*keys, *_keys_for(values, key)], texts):
            secret[key] = value
        else:
            clear[key] = value
    return clear, secret


def _keys_for(mapping: Object, key: str) -> list[str]:
    """Return the keys that say what a value is. In an entry such as one of `env`, its `name` does."""
    return [str(mapping.get("name"))] if key == "value" and "name" in mapping else [key]


def _has_credential(value: Any, keys: Sequence[str], texts: Sequence[str]) -> bool:
    if isinstance(value, dict):
        return any(_has_credential(each, [*keys, *_keys_for(value, key)], texts) for key, each in value.items())
    if isinstance(value, list):
        # On a command line, the word before a value may say what that is.
        flags = [[each] if str(each).startswith("-") else [] for each in ("", *value)]
        return any(_has_credential(each, [*keys, *flag], texts) for each, flag in zip(value, flags))
    if value in (None, "") or isinstance(value, bool):
        return False
    text = str(value)
    has_secret_key = any(map(_SECRET_KEY.search, keys)) and not _REFERENCE_KEY.search(keys[-1])
    # A user's name or a host is often there too. Encrypted, it would be masked in every message.
    is_in_a_secret = is_credential(keys[-1], text) and any(_holds(each, text) or _holds(text, each) for each in texts)
    return has_secret_key or is_in_a_secret or bool(_SECRET_TEXT.search(text))


def _holds(text: str, part: str) -> bool:
    return text.strip() == part.strip() or (len(part) >= _SHORTEST and part.strip() in text)
