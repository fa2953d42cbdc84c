"""Certificates, chains and private keys in PEM. `cryptography.x509` is slow to import, so only its users do."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from .failure import Failure, note_if_missing
from .text import decode, from_base64, to_base64

if TYPE_CHECKING:
    from cryptography import x509

note_if_missing("cryptography")

_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----((?:(?!-----).)*)-----END \1-----", re.DOTALL)
# With RSA, ECDSA and DSA. `cryptography` cannot check these signatures, which many old roots have.
_WITH_SHA_1 = ("1.2.840.113549.1.1.5", "1.2.840.10045.4.1", "1.2.840.10040.4.3")


def clean_certificates(content: bytes | str) -> str:
    """Return the certificates alone, in canonical form."""
    blocks = _blocks(content)
    if any("PRIVATE KEY" in label for label, _ in blocks):
        raise Failure("it holds a private key; give only certificates")
    return as_pem(_certificates(blocks))


def clean_key_pair(certificate: bytes, key: bytes) -> tuple[str, str]:
    """Return the chain and its private key in canonical form, after checking that they belong together."""
    chain = certificates(certificate)
    check_key_pair(chain[0], key)
    label, body = _private_key(key)
    lines = textwrap.wrap(to_base64(from_base64(body)), 64)
    return as_pem(chain), "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""])


def validity(chain: bytes | str) -> list[tuple[datetime, datetime]]:
    """Return when each certificate starts and stops being valid."""
    return [(each.not_valid_before_utc, each.not_valid_after_utc) for each in certificates(chain)]


def contents(content: bytes) -> list[str]:
    """Return the certificates and keys, in a form that is the same however the file is laid out."""
    return ["".join(body.split()) for label, body in _blocks(content) if label.endswith(("CERTIFICATE", "PRIVATE KEY"))]


def certificates(content: bytes | str) -> list[x509.Certificate]:
    return _certificates(_blocks(content))


def certificates_if_any(content: bytes) -> list[x509.Certificate]:
    """Return the certificates, or an empty list if there are none or one is damaged."""
    try:
        return certificates(content)
    except Failure:
        return []


def extension(certificate: x509.Certificate, kind: type[x509.ExtensionType]) -> Any:
    """Return the value of the extension, or None."""
    from cryptography import x509

    try:
        return next((each.value for each in certificate.extensions if isinstance(each.value, kind)), None)
    except (ValueError, TypeError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        raise Failure("a certificate has a damaged extension; issue it again") from None


def is_authority(certificate: x509.Certificate) -> bool:
    from cryptography import x509

    constraints = extension(certificate, x509.BasicConstraints)
    return bool(constraints and constraints.ca)


def check_key_pair(certificate: x509.Certificate, key: bytes) -> None:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_der_private_key

    _, key_body = _private_key(key)
    try:
        # Only the public half is used, and testing an RSA key's primes takes longer than the rest of the task.
        private = load_der_private_key(from_base64(key_body), None, unsafe_skip_rsa_key_validation=True)
        matches = private.public_key() == certificate.public_key()
    except (Failure, ValueError, TypeError, UnsupportedAlgorithm):
        raise Failure("the private key is damaged or encrypted; give it whole, without a passphrase") from None
    if not matches:
        raise Failure("the private key does not match the certificate; give the key that it was issued for")


def as_pem(chain: Iterable[x509.Certificate]) -> str:
    from cryptography.hazmat.primitives.serialization import Encoding

    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in chain)


def _private_key(content: bytes) -> tuple[str, str]:
    keys = [(label, body) for label, body in _blocks(content) if "PRIVATE KEY" in label]
    if len(keys) != 1:
        raise Failure(f"the key must be one PEM private key, not {len(keys)}")
    return keys[0]


def _blocks(content: bytes | str) -> list[tuple[str, str]]:
    try:
        text = decode(content)
    except Failure:
        # The text around the blocks may be in any 8-bit encoding.
        text = content.decode("latin-1") if isinstance(content, bytes) else content
    blocks = _BLOCK.findall(text)
    if not len(blocks) == text.count("-----BEGIN ") == text.count("-----END "):
        raise Failure("a PEM block is cut off; give it whole, from BEGIN to END")
    return blocks


def _certificates(blocks: list[tuple[str, str]]) -> list[x509.Certificate]:
    from cryptography import x509

    found = []
    for number, body in enumerate((body for label, body in blocks if label == "CERTIFICATE"), start=1):
        try:
            certificate = x509.load_der_x509_certificate(from_base64(body))
            # The names are decoded only when they are first used.
            _ = certificate.subject, certificate.issuer
            found.append(certificate)
        except (Failure, KeyError, ValueError, TypeError, x509.InvalidVersion):
            raise Failure(f"certificate {number} is damaged; copy it again from its source") from None
    if not found:
        raise Failure("it holds no PEM certificate; give the text, which begins with -----BEGIN CERTIFICATE-----")
    return found


def has_issued(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def is_from(authorities: Sequence[x509.Certificate], content: bytes) -> bool:
    """Say whether one of the `authorities` has issued any certificate in `content`."""
    return any(has_issued(authority, each) for each in certificates_if_any(content) for authority in authorities)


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
