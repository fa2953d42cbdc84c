"""A CA's Secret, as far as those who only trust it need to know."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from .._failure import Failure, about
from .._input import names, pem
from .._objects.resources import CONFIG_MAP, SECRET, Ref

if TYPE_CHECKING:
    from cryptography import x509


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
