"""Asks OpenSSL whether a CA's chain allows a certificate, in a TLS handshake that never leaves this process.

`cryptography` has a verifier too, but it refuses much that clients accept, such as an ed25519 CA.
"""

from __future__ import annotations

import ssl
from collections.abc import Callable, Hashable
from contextlib import suppress

from ..._client.nameless_file import path_to
from ..._input import pem
from ..._libraries import required
from .issuing import Pair
from .settings import Request
from .signer import Signer

with required("cryptography"):
    from cryptography import x509

# OpenSSL's flags, which Python does not name, or not in each version. Times are judged elsewhere.
_PARTIAL_CHAIN, _NO_CHECK_TIME = 0x80000, 0x200000
_FLIGHTS = 3
# By OpenSSL's code for the error.
_PATH_LENGTH, _PURPOSE, _NAME_CODES = 25, 26, range(47, 54)


class Verifier:
    """Judges the certificates of one run. Requests that a chain cannot tell apart share a verdict."""

    def __init__(self) -> None:
        self._verdicts: dict[Hashable, str | None] = {}

    def objection(self, request: Request, signer: Signer, sample: Callable[[], Pair]) -> str | None:
        """Return why the chain forbids the request. `sample` gives a certificate that the CA has issued for it."""
        constraints = list(filter(None, (pem.extension(each, x509.NameConstraints) for each in signer.path)))
        if not constraints and len(signer.path) == 1 and not pem.extension(signer.certificate, x509.ExtendedKeyUsage):
            return None
        key = (signer.fingerprint, *request.usages, request.ref if constraints else None)
        if key not in self._verdicts:
            pair = sample()
            errors = ((usage, _verification_error(pair, signer, usage)) for usage in request.usages)
            reasons = (_reason(error, usage, constraints) for usage, error in errors if error)
            self._verdicts[key] = next(reasons, None)
        return self._verdicts[key]


def _reason(error: ssl.SSLCertVerificationError, usage: str, constraints: list[x509.NameConstraints]) -> str:
    if error.verify_code == _PATH_LENGTH:
        return "the pathlen of a CA above its issuer does not allow that issuer"
    if error.verify_code == _PURPOSE:
        return f"a CA in it is not for {usage}s, by its extendedKeyUsage or keyUsage"
    if error.verify_code in _NAME_CODES:
        rules = {
            "permit only": [name.value for each in constraints for name in each.permitted_subtrees or ()],
            "exclude": [name.value for each in constraints for name in each.excluded_subtrees or ()],
        }
        said = (f"{verb} {', '.join(map(str, names))}" for verb, names in rules.items() if names)
        return f"its name constraints {', and '.join(said)}"
    return f"OpenSSL says: {error.verify_message}"


def _verification_error(pair: Pair, signer: Signer, usage: str) -> ssl.SSLCertVerificationError | None:
    is_server = usage == "server"
    holder, judge = _context(is_server=is_server), _context(is_server=not is_server)
    with path_to(pair.certificate + b"\n" + pair.key) as path:
        holder.load_cert_chain(path)
        # A server needs some certificate, even to judge a client's.
        judge.load_cert_chain(path)
    judge.verify_mode = ssl.CERT_REQUIRED
    judge.load_verify_locations(cadata=pem.as_pem(signer.roots))
    judge.verify_flags = ssl.VerifyFlags(_NO_CHECK_TIME | (0 if signer.has_root else _PARTIAL_CHAIN))

    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = (holder.wrap_bio(back, there, server_side=is_server), judge.wrap_bio(there, back, server_side=not is_server))
    try:
        for end in ends * _FLIGHTS:
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
    except ssl.SSLCertVerificationError as error:
        return error
    return None


def _context(*, is_server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    # How strong a key must be is each client's own setting.
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    return context
