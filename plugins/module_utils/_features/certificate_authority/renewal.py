"""When a certificate is issued again, and whether its CA's chain allows it.

OpenSSL judges the chain, in a TLS handshake that never leaves this process. `cryptography` has a verifier too, but it
refuses much that clients accept, such as an ed25519 CA.
"""

from __future__ import annotations

import ssl
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from ..._client.programs import path_to
from ..._input import pem, times
from ..._input.failure import Failure, deferring_import_error
from ..._objects.stored import Stored
from ..._secrets.certificates import algorithm_of
from .issuing import BACKDATING, Pair, Signer, end_of, purposes_for, subject_for
from .spec import CertificateRequest

with deferring_import_error("cryptography"):
    from cryptography import x509

# Others backdate differently, which is no reason to replace a certificate of theirs that is right.
_LEEWAY = timedelta(hours=12)

# OpenSSL's flags, which Python does not name, or not in each version. Times are judged elsewhere.
_PARTIAL_CHAIN, _NO_CHECK_TIME = 0x80000, 0x200000
_FLIGHTS = 3
# By OpenSSL's code for the error.
_PATH_LENGTH, _PURPOSE, _NAME_CODES = 25, 26, range(47, 54)


class _Case(NamedTuple):
    certificate: x509.Certificate
    chain: Sequence[x509.Certificate]
    request: CertificateRequest
    signer: Signer
    has_older_key: bool
    has_our_key: bool


def reason_to_issue(
    secret: Stored, request: CertificateRequest, signer: Signer, rotate_before: datetime | None
) -> str | None:
    """Return None if the Secret has what the request asks for, from this CA, and that is not due for renewal."""
    pair = Pair.of(secret.data)
    if not any(pair):
        return "missing"
    try:
        certificate, *chain = pem.certificates(pair.certificate)
        pem.check_key_pair(certificate, pair.key)
        case = _Case(
            certificate, chain, request, signer, secret.is_older("tls.key", rotate_before), secret.is_ours("tls.key")
        )
        return next((reason for reason, applies in _REASONS.items() if applies(case)), None)
    except (Failure, ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return "damaged"


def _has_other_names(case: _Case) -> bool:
    """Compare them in any order. Host names are the same in any case."""
    wanted = {*map(x509.DNSName, case.request.dns_names), *map(x509.IPAddress, case.request.ip_addresses)}
    names = pem.extension(case.certificate, x509.SubjectAlternativeName) or ()
    present = {x509.DNSName(each.value.lower()) if isinstance(each, x509.DNSName) else each for each in names}
    return present != {*wanted, *map(x509.UniformResourceIdentifier, case.request.uris)}


def _has_other_usages(case: _Case) -> bool:
    """Say whether it is for other purposes than the request's.

    An extension that is missing forbids nothing, so only one that is there can be wrong.
    """
    purposes, usage, key_id = (
        pem.extension(case.certificate, each)
        for each in (x509.ExtendedKeyUsage, x509.KeyUsage, x509.AuthorityKeyIdentifier)
    )
    return bool(
        pem.is_authority(case.certificate)
        or (purposes and set(purposes) != set(purposes_for(case.request)))
        or (usage and not usage.digital_signature)
        or (key_id and key_id.key_identifier not in (None, case.signer.key_id.key_identifier))
    )


def _has_other_algorithm(case: _Case) -> bool:
    is_binding = case.has_our_key or case.request.names_algorithm
    return is_binding and algorithm_of(case.certificate.public_key()) != case.request.algorithm


def _has_other_lifetime(case: _Case) -> bool:
    wanted = end_of(case.request, case.signer, case.certificate.not_valid_before_utc + BACKDATING)
    return abs(case.certificate.not_valid_after_utc - wanted) >= _LEEWAY


def _is_due(case: _Case) -> bool:
    start, end = case.certificate.not_valid_before_utc, case.certificate.not_valid_after_utc
    days = case.request.renew_before
    is_late = end - times.now() <= timedelta(days=days) if days else times.is_in_last_third(start, end)
    # One that ends with its CA would end no later if it were renewed.
    return is_late and end < case.signer.not_after


_REASONS: dict[str, Callable[[_Case], bool]] = {
    "issuer": lambda case: not pem.has_issued(case.signer.certificate, case.certificate),
    "chain": lambda case: [each for each in case.chain if not pem.is_root(each)] != case.signer.intermediates,
    "subject": lambda case: set(case.certificate.subject) != set(subject_for(case.request)),
    "algorithm": _has_other_algorithm,
    "names_or_usages": lambda case: _has_other_names(case) or _has_other_usages(case),
    "days": _has_other_lifetime,
    "not_yet_valid": lambda case: case.certificate.not_valid_before_utc > times.now(),
    "due": _is_due,
    "rotate_before": lambda case: case.has_older_key,
}


class Verifier:
    """Judges the certificates of one run. Requests that a chain cannot tell apart share a verdict."""

    def __init__(self) -> None:
        self._verdicts: dict[Hashable, str | None] = {}

    def objection(self, request: CertificateRequest, signer: Signer, sample: Callable[[], Pair]) -> str | None:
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
    holder = _context(is_server=is_server)
    judge = _context(is_server=not is_server)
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
