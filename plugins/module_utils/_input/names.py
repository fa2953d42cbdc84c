"""Kubernetes's rules for names, checked before a name gets near a URL, a selector or a path."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping

from .._failure import Failure

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LONGEST_IDENTIFIER_QUOTE = 70
# A longer value that is no name may be a secret in the wrong place.
_LONGEST_QUOTE = 6
_ENDS = "beginning and ending with a letter or digit"


class Rule:
    """What one sort of name may look like. An identifier, such as a key or a kind, is no secret, and is quoted."""

    def __init__(self, pattern: str, longest: int, allowed: str, *, is_identifier: bool = False) -> None:
        self.pattern, self.longest, self.allowed = re.compile(pattern), longest, allowed
        self._longest_quote = _LONGEST_IDENTIFIER_QUOTE if is_identifier else _LONGEST_QUOTE

    def accepts(self, text: object) -> bool:
        return isinstance(text, str) and len(text) <= self.longest and self.pattern.fullmatch(text) is not None

    def check(self, text: object, what: str) -> str:
        if not self.accepts(text):
            advice = f"use at most {self.longest} {self.allowed}" if isinstance(text, str) else "quote it, as text"
            raise Failure(f"{what} {self._quoted(text)} is not valid: {advice}")
        return str(text)

    def _quoted(self, text: object) -> str:
        if isinstance(text, (dict, list)):
            return f"(a {type(text).__name__})"
        if len(str(text)) <= self._longest_quote:
            return repr(text)
        return f"(of {len(str(text))} characters)"


NAMESPACE = Rule(_DNS_LABEL, 63, f"lower-case letters, digits and '-', {_ENDS}")
NAME = Rule(_SUBDOMAIN, 253, f"lower-case letters, digits, '-' and '.', {_ENDS}")
SHORT_NAME = Rule(_SUBDOMAIN, 63, NAME.allowed)
ANY_NAME = Rule(
    r"(?!\.\.?\Z)[^/%\x00-\x1f\x7f\ud800-\udfff]+", 253, "characters, without '/', '%' or control characters"
)
API_VERSION = Rule(
    rf"(?:{_SUBDOMAIN}/)?{_DNS_LABEL}", 317, "characters, in the form v1 or GROUP/VERSION", is_identifier=True
)
KIND = Rule(r"[A-Za-z][-A-Za-z0-9]*", 63, "letters and digits", is_identifier=True)
DATA_KEY = Rule(r"(?!\.\Z|\.\.)[-._A-Za-z0-9]+", 253, "letters, digits, '-', '_' and '.'", is_identifier=True)
LABEL_VALUE = Rule(rf"(?:{_WORD})?", 63, f"letters, digits, '-', '_' and '.', {_ENDS}")
LABEL_KEY = Rule(rf"(?:{_SUBDOMAIN}/)?{_WORD}", 317, "characters, in the form NAME or DOMAIN/NAME", is_identifier=True)
_ANNOTATION_KEY = Rule(f"(?ai){LABEL_KEY.pattern.pattern}", LABEL_KEY.longest, LABEL_KEY.allowed, is_identifier=True)


def check_labels(labels: object) -> dict[str, str]:
    checked = _check_text_mapping(labels, "label", LABEL_KEY)
    for key, value in checked.items():
        LABEL_VALUE.check(value, f"the label {key}'s value")
    return checked


def check_annotations(annotations: object) -> dict[str, str]:
    return _check_text_mapping(annotations, "annotation", _ANNOTATION_KEY)


def fitting_labels(labels: Mapping[str, str | None]) -> dict[str, str]:
    """Leave out the labels that are unset or too long."""
    return {key: value for key, value in labels.items() if value and LABEL_VALUE.accepts(value)}


def shorten(name: str, longest: int = 63) -> str:
    """Return `name`, or if it is too long a prefix that stays unique."""
    if len(name) <= longest:
        return name
    return f"{name[: longest - 9].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _check_text_mapping(mapping: object, what: str, key_rule: Rule) -> dict[str, str]:
    if mapping is None:
        return {}
    if not isinstance(mapping, dict):
        raise Failure(f"{what}s must be a mapping")
    for key, value in mapping.items():
        key_rule.check(key, f"the {what} key")
        if not isinstance(value, str):
            raise Failure(f"the {what} {key} has a value that is not text; quote it")
    return mapping
