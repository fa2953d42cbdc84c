"""Makes private keys, and works out their public halves."""

from __future__ import annotations

from typing import Any

from .._failure import Failure
from .._libraries import needed

ALGORITHMS = ("ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096", "ed25519")
ENCODINGS = ("pkcs8", "traditional")
_OPENSSH_HEADER = b"-----BEGIN OPENSSH PRIVATE KEY-----"


def new_key(algorithm: str) -> Any:
    with needed("cryptography", "to generate keys"):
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
    with needed("cryptography", "for public_key_of"):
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
