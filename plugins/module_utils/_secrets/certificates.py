"""Keys and certificates in Secrets: private keys, a CA as its clients see it, and certificates that users supply."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from .._input import names, pem, times
from .._input.failure import Failure, about, failing_without
from .._objects.resources import CONFIG_MAP, SECRET, Object, Ref
from .._objects.stored import Stored
from .._write.context import Context
from .._write.report import Outcome

if TYPE_CHECKING:
    from cryptography import x509

ALGORITHMS = ("ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096", "ed25519")
ENCODINGS = ("pkcs8", "traditional")
_OPENSSH_HEADER = b"-----BEGIN OPENSSH PRIVATE KEY-----"

TLS_TYPE = "kubernetes.io/tls"
_NOTICE = timedelta(days=30)


def new_key(algorithm: str) -> Any:
    with failing_without("cryptography", "to generate keys"):
        from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

    family, _, size = algorithm.partition("-")
    if family == "rsa":
        return rsa.generate_private_key(public_exponent=65537, key_size=int(size))
    if family == "ecdsa":
        return ec.generate_private_key(ec.SECP256R1() if size == "p256" else ec.SECP384R1())
    return ed25519.Ed25519PrivateKey.generate()


def check_encoding(encoding: object, algorithm: str) -> None:
    if encoding not in ENCODINGS:
        raise Failure(f"encoding must be {' or '.join(ENCODINGS)}")
    if (encoding, algorithm) == ("traditional", "ed25519"):
        raise Failure("an ed25519 key has no traditional encoding; use pkcs8, or another algorithm")


def serialized(key: Any, encoding: str = "pkcs8") -> bytes:
    """Return the key as unencrypted PEM, in one of ENCODINGS or `openssh`."""
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    forms = {
        "pkcs8": PrivateFormat.PKCS8,
        "traditional": PrivateFormat.TraditionalOpenSSL,
        "openssh": PrivateFormat.OpenSSH,
    }
    return bytes(key.private_bytes(Encoding.PEM, forms[encoding], NoEncryption()))


def encoding_of(private_key: bytes) -> str:
    return "pkcs8" if b"-----BEGIN PRIVATE KEY-----" in private_key else "traditional"


def algorithm_of(public: Any) -> str:
    """Name a public key's algorithm in the manner of ALGORITHMS. Empty for a kind that has no such name."""
    from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa

    if isinstance(public, rsa.RSAPublicKey):
        return f"rsa-{public.key_size}"
    if isinstance(public, ec.EllipticCurvePublicKey):
        return f"ecdsa-{public.curve.name.removeprefix('sec').removesuffix('r1')}"
    if isinstance(public, ed448.Ed448PublicKey):
        return "ed448"
    return "ed25519" if isinstance(public, ed25519.Ed25519PublicKey) else ""


def public_key(private_key: bytes, *, for_ssh: bool) -> bytes:
    """Return a line for `authorized_keys` if that is asked for or the key is in OpenSSH's format, and else PEM."""
    with failing_without("cryptography", "for public_key_of"):
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    is_openssh = _OPENSSH_HEADER in private_key
    key: Any
    try:
        if is_openssh:
            key = serialization.load_ssh_private_key(private_key, None)
        else:
            # Validating takes longer than a converged run, and the private half is not used.
            key = serialization.load_pem_private_key(private_key, None, unsafe_skip_rsa_key_validation=True)
        if for_ssh or is_openssh:
            return bytes(key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH))
        return bytes(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    except (TypeError, ValueError, UnsupportedAlgorithm):
        raise Failure("the key that it names does not hold an unencrypted private key") from None


class Slot(NamedTuple):
    """The data keys of one CA. Only one that is not its own root needs `roots`."""

    certificate: str
    key: str
    roots: str


CURRENT = Slot("tls.crt", "tls.key", "ca.crt")
NEXT = Slot("next.crt", "next.key", "next-ca.crt")
PREVIOUS = Slot("previous.crt", "previous.key", "previous-ca.crt")
# Oldest first, so that a bundle stays the same when the signing passes from one CA to the next.
SLOTS = (PREVIOUS, CURRENT, NEXT)


def authority_named(text: object, what: str) -> Ref:
    namespace, _, name = text.strip().partition("/") if isinstance(text, str) else ("", "", "")
    if not (names.NAMESPACE.accepts(namespace) and names.NAME.accepts(name)):
        raise Failure(f"{what} must name a CA's Secret, in the form NAMESPACE/NAME")
    return SECRET.named(name, namespace)


def chain_in(data: Mapping[str, bytes], slot: Slot) -> list[x509.Certificate]:
    """Return the CA's certificate, and after it any that lead to its root."""
    with about(slot.certificate):
        chain = pem.certificates(data.get(slot.certificate, b""))
        if not pem.is_authority(chain[0]):
            raise Failure("it is not a CA's certificate")
    return chain


def roots_in(data: Mapping[str, bytes], slot: Slot) -> list[x509.Certificate]:
    chain = chain_in(data, slot)
    with about(slot.roots):
        return pem.certificates(data[slot.roots]) if data.get(slot.roots) else pem.path_to_root(chain)[-1:]


def trust_bundle(data: Mapping[str, bytes]) -> str:
    """Return, as PEM, the CAs to trust now."""
    slots = [slot for slot in SLOTS if slot is CURRENT or data.get(slot.certificate)]
    return pem.as_pem(dict.fromkeys(root for slot in slots for root in roots_in(data, slot)))


def bundle_of(authority: Ref, namespace: str | None) -> Ref:
    return CONFIG_MAP.named(f"{names.shorten(authority.name, 246)}-bundle", namespace)


def followed_bundle_of(authority: Ref) -> Ref:
    """Return the Secret that stands for a CA which is kept elsewhere. Anyone may be able to edit a ConfigMap."""
    return bundle_of(authority, authority.namespace)._replace(resource=SECRET)


def authority_beside(data: Mapping[str, bytes], key: str) -> x509.Certificate | None:
    """Return the certificate that goes with this data key, if it says that it is a CA's."""
    try:
        return next((chain_in(data, slot)[0] for slot in SLOTS if key == slot.key), None)
    except Failure:
        return None


def may_be_a_servers(certificate: x509.Certificate) -> bool:
    """Say whether it may be a server's own. `openssl req -x509` marks those as CAs, but not as for signing others."""
    from cryptography import x509

    usage, alternative_names = (
        pem.extension(certificate, each) for each in (x509.KeyUsage, x509.SubjectAlternativeName)
    )
    names_a_host = any(isinstance(name, (x509.DNSName, x509.IPAddress)) for name in alternative_names or ())
    return pem.is_root(certificate) and bool(names_a_host or not (usage and usage.key_cert_sign))


class Supplied(NamedTuple):
    start: datetime
    end: datetime
    is_expiring: bool


def supplied_certificate(secret: Object | None) -> Supplied | None:
    """Return None unless it is a TLS Secret with a certificate."""
    if not (secret and secret.get("type") == TLS_TYPE):
        return None
    stored = Stored(secret)
    try:
        start, end = pem.validity(stored.data.get("tls.crt", b""))[0]
    except Failure:
        return None
    # The source of a copy may be a short-lived one, which its issuer renews in the last third.
    is_due = times.is_in_last_third(start, end) or not stored.sources
    return Supplied(start, end, is_due and end - times.now() < _NOTICE)


def report_supplied_certificates(context: Context, outcomes: Iterable[Outcome]) -> None:
    entries = []
    for outcome in outcomes:
        if outcome.ref.resource == SECRET and (found := supplied_certificate(outcome.after)):
            name, end = outcome.ref.place, times.to_text(found.end)
            entries.append({"secret": name, "not_after": end, "expiring": found.is_expiring})
            if found.is_expiring:
                context.report.warn(f"the certificate in {outcome.ref} expires on {found.end:%Y-%m-%d}; renew it")
    if entries:
        context.report.values.update(tls_secrets=entries, expiring=any(each["expiring"] for each in entries))
