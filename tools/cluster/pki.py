"""Certificate authorities whose certificates pass strict X.509 validation."""

import ipaddress
import ssl
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID


@dataclass(frozen=True)
class Identity:
    cert_pem: str
    key_pem: str = field(repr=False)

    def write(self, folder: Path, name: str) -> tuple[Path, Path]:
        """Write `name`.crt and `name`.key, and return their paths."""
        cert_file, key_file = folder / f"{name}.crt", folder / f"{name}.key"
        cert_file.write_text(self.cert_pem)
        key_file.touch(mode=0o600)
        key_file.write_text(self.key_pem)
        return cert_file, key_file

    def load_into(self, context: ssl.SSLContext) -> None:
        with tempfile.TemporaryDirectory() as folder:
            context.load_cert_chain(*self.write(Path(folder), "identity"))


class Authority:
    def __init__(self, common_name: str) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(common_name)
        self.key_pem = _key_pem(self._key)
        self.cert_pem = self._sign(_draft(self._name, self._key, is_authority=True), starts_in_days=-1, days=365)

    def issue(
        self,
        common_name: str,
        *,
        groups: Iterable[str] = (),
        hosts: Iterable[str] = (),
        days: float = 30,
        starts_in_days: float = -1,
    ) -> Identity:
        """Issue a client certificate, which also serves `hosts`. It expires `days` from now, even in the past."""
        key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(_name(common_name, groups), key, is_authority=False)
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if names := [_host_name(host) for host in hosts]:
            purposes.append(ExtendedKeyUsageOID.SERVER_AUTH)
            draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
        draft = draft.add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        return Identity(self._sign(draft, starts_in_days=min(starts_in_days, days - 1), days=days), _key_pem(key))

    def _sign(self, draft: x509.CertificateBuilder, *, starts_in_days: float, days: float) -> str:
        now = datetime.now(UTC)
        certificate = (
            draft.issuer_name(self._name)
            .not_valid_before(now + timedelta(days=starts_in_days))
            .not_valid_after(now + timedelta(days=days))
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey, *, is_authority: bool) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str, groups: Iterable[str] = ()) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _key_pem(key: ec.EllipticCurvePrivateKey) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    ).decode()
