"""Makes private keys, and works out their public halves."""

from __future__ import annotations

from typing import Any

from .._failure import Failure
from .._libraries import needed

ALGORITHMS = ("ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096", "ed25519")
_OPENSSH_HEADER = b"-----BEGIN OPENSSH PRIVATE KEY-----"


def new_private_key(algorithm: str, *, for_ssh: bool) -> bytes:
    """Return an unencrypted key in OpenSSH's format, or else as PKCS#8 PEM."""
    with needed("cryptography", "to generate keys"):
        from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
        from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    family, _, size = algorithm.partition("-")
    key: Any
    if family == "rsa":
        key = rsa.generate_private_key(public_exponent=65537, key_size=int(size))
    elif family == "ecdsa":
        key = ec.generate_private_key(ec.SECP256R1() if size == "p256" else ec.SECP384R1())
    else:
        key = ed25519.Ed25519PrivateKey.generate()
    form = PrivateFormat.OpenSSH if for_ssh else PrivateFormat.PKCS8
    return bytes(key.private_bytes(Encoding.PEM, form, NoEncryption()))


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
