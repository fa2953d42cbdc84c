"""One CA that is fit to sign: its certificate, its chain and its key."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ..._failure import Failure, about
from ..._input import pem, times
from ..._libraries import required
from ..._secrets.authority import Slot, chain_in, roots_in

with required("cryptography"):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.serialization import load_pem_private_key


class Signer:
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
