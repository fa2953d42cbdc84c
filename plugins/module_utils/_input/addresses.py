"""Network addresses, checked before they become a path, a file's content or part of a list."""

from __future__ import annotations

import ipaddress
import re
from urllib.parse import urlsplit

from .._failure import Failure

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


def registry(text: str) -> str:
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
