"""One CA that is fit to sign: its certificate, its chain and its key."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from ..._failure import Failure, about
from ..._input import pem, times
from ..._libraries import required
from ..._secrets.authority import Slot, chain_in, roots_in

with required("cryptography"):
    from cryptography import x509
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.serialization import load_pem_private_key


class Signer:
    def __init__(self, data: Mapping[str, bytes], slot: Slot) -> None:
        """Raise Failure unless the slot holds a CA, its key, and a whole chain."""
        with about(f"{slot.certificate} and {slot.key}"):
            _, self._key_text = pem.clean_key_pair(data.get(slot.certificate, b""), data.get(slot.key, b""))
        with about(slot.certificate):
            _check_may_sign(pem.certificates(data[slot.certificate])[0])
        self._path = _path_to_root(chain_in(data, slot), roots_in(data, slot), slot)
        self.certificate = self._path[0]
        # What a server has to send after its own certificate.
        self.intermediates = [each for each in self._path if not has_issued(each, each)]
        self.has_root = has_issued(self._path[-1], self._path[-1])
        self.not_before = max(each.not_valid_before_utc for each in self._path)
        self.not_after = min(each.not_valid_after_utc for each in self._path)
        self.fingerprint = fingerprint_of(self.certificate)

    @property
    def has_expired(self) -> bool:
        return self.not_after <= times.now()

    def is_pinned_by(self, fingerprint: str) -> bool:
        return fingerprint in map(fingerprint_of, self._path)

    @cached_property
    def key(self) -> Any:
        try:
            return load_pem_private_key(self._key_text.encode(), None)
        except ValueError:
            raise Failure("the CA's private key is damaged") from None

    @cached_property
    def key_id(self) -> x509.AuthorityKeyIdentifier:
        """Verifiers compare it with the stored ID, which need not be the usual hash."""
        stored = pem.extension(self.certificate, x509.SubjectKeyIdentifier)
        usual = x509.SubjectKeyIdentifier.from_public_key(self.certificate.public_key())
        return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(stored or usual)


def fingerprint_of(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def has_issued(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _check_may_sign(certificate: x509.Certificate) -> None:
    usage = pem.extension(certificate, x509.KeyUsage)
    if pem.is_authority(certificate) and usage and not usage.key_cert_sign:
        raise Failure("its key usage does not allow it to sign certificates")


def _path_to_root(
    chain: Sequence[x509.Certificate], roots: Sequence[x509.Certificate], slot: Slot
) -> list[x509.Certificate]:
    """Follow the issuers from the CA, in whatever order they are stored, as far as they go."""
    path = [chain[0]]
    while path[-1].issuer != path[-1].subject:
        issuers = [each for each in (*roots, *chain) if each not in path and has_issued(each, path[-1])]
        if not issuers:
            break
        path.append(max(issuers, key=lambda each: each.not_valid_after_utc))
    if not any(each in roots for each in path):
        raise Failure(
            f"{slot.certificate} does not lead to a root; give its whole chain, with the root in {slot.roots}"
        )
    return path
