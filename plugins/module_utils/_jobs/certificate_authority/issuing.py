"""Makes CAs and certificates."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from ..._failure import Failure
from ..._input import pem, times
from ..._libraries import required
from ..._secrets.private_keys import algorithm_of, new_key, serialized
from .settings import SUBJECT_PARTS, Request
from .signer import Signer

with required("cryptography"):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# For clocks that are behind.
BACKDATING = timedelta(minutes=10)
# Between reading the clock for a certificate's end and for its start.
_CLOCK_TICKS = timedelta(seconds=5)
_KEY_USAGES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement"),
    *("key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)

# Each with whether it is critical.
_Extensions = list[tuple[Any, bool]]


class Pair(NamedTuple):
    certificate: bytes
    key: bytes

    @classmethod
    def of(cls, data: Mapping[str, bytes]) -> Pair:
        return cls(data.get("tls.crt", b""), data.get("tls.key", b""))


def new_authority(common_name: str, days: int, algorithm: str) -> Pair:
    # Verifiers take a CA without a key ID for the issuer of all that has its subject.
    serial = x509.NameAttribute(NameOID.SERIAL_NUMBER, secrets.token_hex(8))
    key, subject = new_key(algorithm), x509.Name([*_name(common_name), serial])
    key_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    extensions: _Extensions = [
        (x509.BasicConstraints(ca=True, path_length=None), True),
        (_key_usage("digital_signature", "key_cert_sign", "crl_sign"), True),
        (key_id, False),
    ]
    builder = _builder(subject, key, times.now() + timedelta(days=days), extensions).issuer_name(subject)
    return Pair(pem.as_pem([_signed(builder, key)]).encode(), serialized(key))


@lru_cache(maxsize=1)
def throwaway_pair() -> Pair:
    """Return a certificate that nothing trusts, and its key."""
    key, subject = new_key("ecdsa-p256"), _name("check mode")
    builder = _builder(subject, key, times.now() + timedelta(days=365), []).issuer_name(subject)
    return Pair(pem.as_pem([_signed(builder, key)]).encode(), serialized(key))


def seems_generated(authority: x509.Certificate) -> bool:
    """Say whether it lasts as our CAs do: for whole days, and the backdating."""
    life = authority.not_valid_after_utc - authority.not_valid_before_utc
    return (life - BACKDATING + _CLOCK_TICKS) % timedelta(days=1) <= 2 * _CLOCK_TICKS


def made_at(authority: x509.Certificate) -> datetime:
    return authority.not_valid_before_utc + (BACKDATING if seems_generated(authority) else timedelta())


def check_subject(request: Request, signer: Signer) -> None:
    if subject_for(request) == signer.certificate.subject:
        raise Failure("its subject is the CA's, so it would seem self-signed; give it another common_name")


def issue(request: Request, signer: Signer) -> Pair:
    key, subject = new_key(request.algorithm), subject_for(request)
    builder = _builder(
        subject, key, end_of(request, signer, times.now()), _extensions_for(request, signer, key.public_key())
    )
    certificate = _signed(builder.issuer_name(signer.certificate.subject), signer.key)
    return Pair(pem.as_pem([certificate, *signer.intermediates]).encode(), serialized(key))


def end_of(request: Request, signer: Signer, issued: datetime) -> datetime:
    """Return when a certificate that is issued then ends. It cannot outlast its CA."""
    return min(issued + timedelta(days=request.days), signer.not_after)


def subject_for(request: Request) -> x509.Name:
    parts = (
        (x509.ObjectIdentifier(SUBJECT_PARTS[part]), text) for part, texts in request.subject.items() for text in texts
    )
    return x509.Name([*(x509.NameAttribute(*part) for part in parts), *_name(request.common_name)])


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def purposes_for(request: Request) -> list[x509.ObjectIdentifier]:
    purposes = {"client": ExtendedKeyUsageOID.CLIENT_AUTH, "server": ExtendedKeyUsageOID.SERVER_AUTH}
    return [purposes[usage] for usage in request.usages]


def _extensions_for(request: Request, signer: Signer, public_key: Any) -> _Extensions:
    encrypts = request.algorithm.startswith("rsa") and "server" in request.usages
    alternative_names: list[x509.GeneralName] = [
        *map(x509.DNSName, request.dns_names),
        *map(x509.IPAddress, request.ip_addresses),
        *map(x509.UniformResourceIdentifier, request.uris),
    ]
    return [
        (x509.BasicConstraints(ca=False, path_length=None), True),
        (_key_usage("digital_signature", *(["key_encipherment"] if encrypts else [])), True),
        (x509.ExtendedKeyUsage(purposes_for(request)), False),
        (x509.SubjectKeyIdentifier.from_public_key(public_key), False),
        (signer.key_id, False),
        *([(x509.SubjectAlternativeName(alternative_names), False)] if alternative_names else []),
    ]


def _key_usage(*granted: str) -> x509.KeyUsage:
    return x509.KeyUsage(**{usage: usage in granted for usage in _KEY_USAGES})


def _builder(subject: x509.Name, key: Any, end: datetime, extensions: _Extensions) -> x509.CertificateBuilder:
    builder = x509.CertificateBuilder().subject_name(subject).public_key(key.public_key())
    for value, is_critical in extensions:
        builder = builder.add_extension(value, critical=is_critical)
    return (
        builder.serial_number(x509.random_serial_number())
        .not_valid_before(times.now() - BACKDATING)
        .not_valid_after(end)
    )


def _signed(builder: x509.CertificateBuilder, key: Any) -> x509.Certificate:
    digests = {"ed25519": None, "ed448": None, "ecdsa-p384": hashes.SHA384()}
    return builder.sign(key, digests.get(algorithm_of(key.public_key()), hashes.SHA256()))
