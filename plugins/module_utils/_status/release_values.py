"""Parts a release's values into those that may be in clear in a repository, and those that hold a credential."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from .._input.text import to_base64
from .._objects.mask import forms_of, is_credential
from .._objects.resources import Object

_KINDS_OF_KEY = "api|app|access|account|private|license|encryption|signing|master|auth|routing|service"
_WORDS = (
    rf"passw|passphrase|pass(?![a-z])|pwd|(?<![a-z])pw(?![a-z])|token|secret|credential|authorization|basic.?auth"
    rf"|(?:{_KINDS_OF_KEY})[-_.]?key"
)
# It is matched against a value's keys with dots between them. A variable's name in capitals counts if it ends in _KEY.
_SECRET_KEY = re.compile(rf"{_WORDS}|(?:webhook|slack).*url|(?:jwt|tls|ssl|ssh)\.key$|(?-i:_KEY$)", re.IGNORECASE)
# Such as existingSecret, secretName and passwordKey, which only say where a credential is.
_REFERENCE_KEY = re.compile(
    r"existing.*secret|(name|namespace|ref|path|file|class|type)s?$|passwordkey$", re.IGNORECASE
)
_SECRET_TEXTS = (
    # A login in a URL or in a database's address, and an address that is a credential itself.
    r"://[^\s/@:]*:\S{1,200}@|://[^\s/@]+@|:\S{1,200}@tcp\(|hooks\.slack\.com/",
    # A private key, also in base64, and a password's hash.
    r"PRIVATE KEY-----|LS0tLS1CRUdJT[\w+/]{0,16}(?:UFJJVkFURS|BSSVZBVEU|QUklWQVRF)|\$(?:apr1|2[aby]|[56])\$",
    # A setting in a file, in SQL or on a command line, and an entry of `env` in a text.
    rf"(?:{_WORDS})\w*[\"']?(?:[ \t]*[:=>][ \t]*|\s+value:\s*)(?!\{{\{{|\$[{{(]|true\b|false\b)\S",
    r"(?:passw\w*|requirepass|--token)[ \t]+\S",
)
_SECRET_TEXT = re.compile("|".join(_SECRET_TEXTS), re.IGNORECASE)
# A shorter text may be inside another by chance, and so counts only as a whole word.
_SHORTEST, _SHORTEST_WORD = 6, 4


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
            if rest:
                clear[key] = rest
        elif _has_credential(value, [*keys, *_keys_for(values, key)], texts):
            secret[key] = value
        else:
            clear[key] = value
    return clear, secret


def _keys_for(mapping: Object, key: str) -> list[str]:
    """Return the keys that say what a value is. In an entry such as one of `env`, its `name` or `key` does."""
    return [str(mapping.get("name") or mapping.get("key") or key) if key == "value" else key]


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
    has_secret_key = bool(_SECRET_KEY.search(".".join(keys))) and not _REFERENCE_KEY.search(keys[-1])
    # A user's name or a host is often there too. Encrypted, it would be masked in every message.
    forms = {text, *forms_of(text)}
    is_in_a_secret = is_credential(keys[-1], text) and any(
        _holds(text, each) or any(_holds(each, form) for form in forms) for each in texts
    )
    return has_secret_key or is_in_a_secret or bool(_SECRET_TEXT.search(text))


def _holds(text: str, part: str) -> bool:
    part = part.strip()
    if len(part) >= _SHORTEST:
        return part in text
    return text.strip() == part or (len(part) >= _SHORTEST_WORD and part in re.split(r"\W", text))
