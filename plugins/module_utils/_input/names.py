"""Rules for names and network addresses, checked before they become part of a URL, a selector or a path."""

from __future__ import annotations

import hashlib
import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from .failure import Failure

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LONGEST_IDENTIFIER_QUOTE = 70
# A longer value that is no name may be a secret in the wrong place.
_LONGEST_QUOTE = 6
_ENDS = "beginning and ending with a letter or digit"

_HOST = r"[a-z0-9](?:[-a-z0-9_]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9_]*[a-z0-9])?)*"
_IPV6 = r"\[[0-9a-f:.]+\]"
_PORT = r":(?P<port>[1-9][0-9]{0,4})"
_HIGHEST_PORT = 65535
_LONGEST_HOST = 250
_URI = re.compile(
    r"[A-Za-z][-+.A-Za-z0-9]*:(?=[!-~]{1,2000}\Z)(//(?P<authority>[^/?#]*))?(?P<path>[^?#]*)[^#]*(?P<end>.*)"
)
_AUTHORITY = re.compile(
    r"([-\w.~!$&'()*+,;=:@%]*@)?(\[[0-9A-Fa-f:.]+\]|[-\w~!$&'()*+,;=]+(\.[-\w~!$&'()*+,;=]+)*)?(:\d*)?"
)
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


class Rule:
    """What one sort of name may look like. An identifier, such as a key or a kind, is no secret, and is quoted."""

    def __init__(self, pattern: str, longest: int, allowed: str, *, is_identifier: bool = False) -> None:
        self.pattern = re.compile(pattern)
        self.longest = longest
        self.allowed = allowed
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


def registry_address(text: str) -> str:
    """Return `host[:port]`, as an image reference spells it."""
    address = re.sub(r"^https?://", "", text.strip().lower()).rstrip("/")
    if len(address) > _LONGEST_HOST or not _fits(f"{_HOST}(?:{_PORT})?", address):
        # Anything without a dotted host may be a secret in the wrong place.
        shown = f" {text[:80]!r}" if re.fullmatch(rf"{_HOST}\.{_HOST}[-\w.:/]*", address) else ""
        raise Failure(f"the registry{shown} must have the form HOST or HOST:PORT, with no path and no IPv6 address")
    return address


def https_url(text: str) -> str:
    address = re.sub(r"(?i)^https://", "", text.strip()).rstrip("/")
    if not _fits(rf"(?:{_HOST}\.?|{_IPV6})(?:{_PORT})?(?:/[-\w.~%:]+)*", address):
        raise Failure("server must have the form HOST[:PORT] or https://HOST[:PORT][/PATH]")
    return f"https://{address}"


def proxy_url(text: str | None) -> str:
    url = (text or "").strip()
    if url and not _fits(rf"(?:https?|socks5)://(?:[-\w.~!$&'()*+,;=:%]+@)?(?:{_HOST}\.?|{_IPV6})(?:{_PORT})?/?", url):
        raise Failure("server_proxy must have the form http://HOST[:PORT], or the same with https or socks5")
    return url


def is_host_and_port(text: str) -> bool:
    return _fits(rf"(?:{_HOST}\.?|{_IPV6}){_PORT}", text)


def _fits(pattern: str, text: str) -> bool:
    match = re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE)
    return match is not None and int(match["port"] or 0) <= _HIGHEST_PORT


def check_uri(text: str) -> str:
    """Check a URI for a certificate. Go refuses a whole certificate that has one which it cannot parse."""
    parts = _URI.fullmatch(text)
    if parts is None:
        raise Failure("each of uris needs a scheme, as in spiffe://example.org/web, and only ASCII with no spaces")
    authority, path = parts["authority"] or "", parts["path"]
    if not _AUTHORITY.fullmatch(authority):
        raise Failure("one of uris has a host or a port that is not valid, so no Go program could load the certificate")
    # Go decodes neither a query nor what follows the scheme in the likes of urn:a:b.
    if any(map(_LONE_PERCENT.search, (authority, path if path.startswith("/") else "", parts["end"]))):
        raise Failure("one of uris has a lone %, so no Go program could load the certificate; write it as %25")
    return text


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
