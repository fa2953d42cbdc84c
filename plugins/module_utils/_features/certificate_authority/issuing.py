"""Makes CAs and certificates, and a certificate's other formats."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from ..._input import pem, times
from ..._input.failure import Failure, about, deferring_import_error
from ..._objects.stored import Stored
from ..._secrets.certificates import Slot, algorithm_of, chain_in, encoding_of, new_key, roots_in, serialized
from ..._secrets.values import Given
from ..._write.context import Context
from .spec import SUBJECT_PARTS, CertificateRequest, check_store_password

with deferring_import_error("cryptography"):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, load_pem_private_key, pkcs12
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

KEYSTORE = "keystore.p12"
TRUSTSTORE = "truststore.p12"
PASSWORD = "keystore.password"
COMBINED = "tls-combined.pem"
BUNDLES_PASSWORD = b"changeit"


class Signer:
    """One CA that is fit to sign: its certificate, its chain and its key."""

    def __init__(self, data: Mapping[str, bytes], slot: Slot) -> None:
        """Raise Failure unless the slot holds a CA, its key, and a whole chain."""
        with about(f"{slot.certificate} and {slot.key}"):
            _, self._key_text = pem.clean_key_pair(data.get(slot.certificate, b""), data.get(slot.key, b""))
        with about(slot.certificate):
            _check_may_sign(pem.certificates(data[slot.certificate])[0])
        self.roots = roots_in(data, slot)
        # From the CA to its root, or as far as the chain goes.
        self.path = pem.path_to_root(chain_in(data, slot), self.roots)
        if not any(each in self.roots for each in self.path):
            advice = f"give its whole chain, with the root in {slot.roots}"
            raise Failure(f"{slot.certificate} does not lead to a root; {advice}")
        self.certificate = self.path[0]
        # What a server has to send after its own certificate.
        self.intermediates = [each for each in self.path if not pem.is_root(each)]
        self.has_root = pem.is_root(self.path[-1])
        self.not_before = max(each.not_valid_before_utc for each in self.path)
        self.not_after = min(each.not_valid_after_utc for each in self.path)
        self.fingerprint = fingerprint_of(self.certificate)

    @property
    def has_expired(self) -> bool:
        return self.not_after <= times.now()

    @property
    def lacks_key_usage(self) -> bool:
        return any(pem.extension(each, x509.KeyUsage) is None for each in self.path)

    def is_pinned_by(self, fingerprint: str) -> bool:
        return fingerprint in map(fingerprint_of, self.path)

    @cached_property
    def key(self) -> Any:
        try:
            return load_pem_private_key(self._key_text.encode(), None)
        except ValueError:
            raise Failure("the CA's private key is damaged") from None

    @cached_property
    def key_id(self) -> x509.AuthorityKeyIdentifier:
        """The CA's key ID for its certificates. Verifiers compare it with the stored one, which may be unusual."""
        stored = pem.extension(self.certificate, x509.SubjectKeyIdentifier)
        usual = x509.SubjectKeyIdentifier.from_public_key(self.certificate.public_key())
        return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(stored or usual)


def fingerprint_of(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def _check_may_sign(certificate: x509.Certificate) -> None:
    usage = pem.extension(certificate, x509.KeyUsage)
    if pem.is_authority(certificate) and usage and not usage.key_cert_sign:
        raise Failure("its key usage does not allow it to sign certificates")


class Pair(NamedTuple):
    certificate: bytes
    key: bytes

    @classmethod
    def of(cls, data: Mapping[str, bytes]) -> Pair:
        return cls(data.get("tls.crt", b""), data.get("tls.key", b""))


def new_authority(common_name: str, days: int, algorithm: str) -> Pair:
    # Verifiers take a CA without a key ID for the issuer of all that has its subject.
    serial = x509.NameAttribute(NameOID.SERIAL_NUMBER, secrets.token_hex(8))
    key = new_key(algorithm)
    subject = x509.Name([*_name(common_name), serial])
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


def check_subject(request: CertificateRequest, signer: Signer) -> None:
    if subject_for(request) == signer.certificate.subject:
        raise Failure("its subject is the CA's, so it would seem self-signed; give it another common_name")


def issue(request: CertificateRequest, signer: Signer) -> Pair:
    key = new_key(request.algorithm)
    subject = subject_for(request)
    builder = _builder(
        subject, key, end_of(request, signer, times.now()), _extensions_for(request, signer, key.public_key())
    )
    certificate = _signed(builder.issuer_name(signer.certificate.subject), signer.key)
    return Pair(pem.as_pem([certificate, *signer.intermediates]).encode(), serialized(key))


def end_of(request: CertificateRequest, signer: Signer, issued: datetime) -> datetime:
    """Return when a certificate that is issued then ends. It cannot outlast its CA."""
    return min(issued + timedelta(days=request.days), signer.not_after)


def subject_for(request: CertificateRequest) -> x509.Name:
    parts = (
        (x509.ObjectIdentifier(SUBJECT_PARTS[part]), text) for part, texts in request.subject.items() for text in texts
    )
    return x509.Name([*(x509.NameAttribute(*part) for part in parts), *_name(request.common_name)])


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def purposes_for(request: CertificateRequest) -> list[x509.ObjectIdentifier]:
    purposes = {"client": ExtendedKeyUsageOID.CLIENT_AUTH, "server": ExtendedKeyUsageOID.SERVER_AUTH}
    return [purposes[usage] for usage in request.usages]


def _extensions_for(request: CertificateRequest, signer: Signer, public_key: Any) -> _Extensions:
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


def in_its_encoding(pair: Pair, request: CertificateRequest, stored: Stored) -> Pair:
    """Return the same key. Someone else's stays as they wrote it, unless the request names an encoding."""
    is_theirs = pair.key == stored.data.get("tls.key") and not stored.is_ours("tls.key")
    encoding = request.key_encoding or (None if is_theirs else "pkcs8")
    if encoding is None or encoding == encoding_of(pair.key):
        return pair
    return pair._replace(key=serialized(_private_key(pair), encoding))


def other_forms(
    context: Context, request: CertificateRequest, stored: Stored, pair: Pair, bundle: str
) -> dict[str, Given]:
    forms = {}
    if "combined" in request.formats:
        forms[COMBINED] = Given(context.mark_if_from_placeholder(pair.key.rstrip() + b"\n" + pair.certificate, pair))
    if "pkcs12" in request.formats:
        password = _password(context, request, stored)
        # One that someone else has put there is used, and does not go with the format.
        if PASSWORD in stored.given_keys or not stored.data.get(PASSWORD):
            forms[PASSWORD] = Given(password, is_new=request.keystore_password is None)
        stores = {
            KEYSTORE: _keystore(pair, password, stored.data.get(KEYSTORE, b"")),
            TRUSTSTORE: truststore(bundle, password, stored.data.get(TRUSTSTORE, b"")),
        }
        for key, store in stores.items():
            forms[key] = Given(store if store == stored.data.get(key) else context.mark_as_placeholder(store))
    return forms


def truststore(bundle: str, password: bytes, present: bytes) -> bytes:
    """Return `present` if it holds the bundle's CAs, and else a new store."""
    authorities = pem.certificates(bundle)
    if _holds(present, password, None, authorities):
        return present
    # Java trusts only certificates that have an attribute of its own.
    if not hasattr(pkcs12, "serialize_java_truststore"):
        raise Failure("a PKCS#12 truststore needs version 45 or newer of the Python library cryptography; upgrade it")
    named = [pkcs12.PKCS12Certificate(each, f"ca-{index}".encode()) for index, each in enumerate(authorities)]
    return pkcs12.serialize_java_truststore(named, BestAvailableEncryption(password))


def _keystore(pair: Pair, password: bytes, present: bytes) -> bytes:
    certificate, *chain = pem.certificates(pair.certificate)
    if _holds(present, password, certificate, chain):
        return present
    encryption = BestAvailableEncryption(password)
    return pkcs12.serialize_key_and_certificates(b"certificate", _private_key(pair), certificate, chain, encryption)


def _holds(
    store: bytes, password: bytes, with_key: x509.Certificate | None, others: Sequence[x509.Certificate]
) -> bool:
    with suppress(ValueError):
        _, certificate, rest = pkcs12.load_key_and_certificates(store, password)
        return certificate == with_key and set(rest) == set(others)
    return False


def _password(context: Context, request: CertificateRequest, stored: Stored) -> bytes:
    present = stored.data.get(PASSWORD)
    if request.keystore_password is None:
        if present:
            check_store_password(present.decode(errors="replace"), f"its {PASSWORD}")
        return present or context.mark_as_placeholder(secrets.token_hex(16).encode())
    given = request.keystore_password.encode()
    if present and present != given and (PASSWORD in stored.generated_at or not stored.is_ours(PASSWORD)):
        raise Failure(f"it has another {PASSWORD}, which stays; to use keystore_password, first delete that key")
    return given


def _private_key(pair: Pair) -> Any:
    return load_pem_private_key(pem.clean_key_pair(*pair)[1].encode(), None)
