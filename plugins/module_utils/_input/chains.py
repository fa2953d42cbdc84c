"""Which certificate has issued which."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography import x509

# With RSA, ECDSA and DSA. `cryptography` cannot check these signatures, which many old roots have.
_WITH_SHA_1 = ("1.2.840.113549.1.1.5", "1.2.840.10045.4.1", "1.2.840.10040.4.3")


def has_issued(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def is_root(certificate: x509.Certificate) -> bool:
    return _leads_to(certificate, certificate)


def path_to_root(chain: Sequence[x509.Certificate], roots: Sequence[x509.Certificate] = ()) -> list[x509.Certificate]:
    """Follow the issuers from the chain's first, in whatever order they are stored, as far as they go."""
    path = [chain[0]]
    while path[-1].issuer != path[-1].subject:
        issuers = [each for each in (*roots, *chain) if each not in path and _leads_to(each, path[-1])]
        if not issuers:
            break
        path.append(max(issuers, key=lambda each: each.not_valid_after_utc))
    return path


def _leads_to(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    if certificate.signature_algorithm_oid.dotted_string in _WITH_SHA_1:
        return certificate.issuer == issuer.subject
    return has_issued(issuer, certificate)
