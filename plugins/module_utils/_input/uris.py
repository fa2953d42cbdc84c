"""URIs for a certificate. Go refuses a whole certificate that has one which it cannot parse."""

from __future__ import annotations

import re

from .._failure import Failure

_URI = re.compile(
    r"[A-Za-z][-+.A-Za-z0-9]*:(?=[!-~]{1,2000}\Z)(//(?P<authority>[^/?#]*))?(?P<path>[^?#]*)[^#]*(?P<end>.*)"
)
_AUTHORITY = re.compile(
    r"([-\w.~!$&'()*+,;=:@%]*@)?(\[[0-9A-Fa-f:.]+\]|[-\w~!$&'()*+,;=]+(\.[-\w~!$&'()*+,;=]+)*)?(:\d*)?"
)
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


def check_uri(text: str) -> str:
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
