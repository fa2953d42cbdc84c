"""The options of a CA and of its certificates, parsed."""

from __future__ import annotations

import ipaddress
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Union

from ..._input import limits, names
from ..._input.failure import Failure, about
from ..._input.limits import whole_number
from ..._input.names import check_uri
from ..._objects.marks import CA_LABEL
from ..._objects.resources import SECRET, Object, Ref, dig, labels_of
from ..._secrets.certificates import ALGORITHMS, bundle_of, check_encoding, followed_bundle_of
from ..._secrets.followers import followers_of
from ..._secrets.rollout import workload_refs
from ..._secrets.rotation import check_settle
from ..._write.context import Context, Params, connection_in
from .. import options
from ..feature import Footprint, Spec

MODULE = "certificate_authority"
BUNDLE_KEY = "ca.crt"
# In the order that a subject has them, with their OIDs.
SUBJECT_PARTS = {
    "countries": "2.5.4.6",
    "provinces": "2.5.4.8",
    "localities": "2.5.4.7",
    "organizations": "2.5.4.10",
    "organizational_units": "2.5.4.11",
}

Address = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]

_MOST_DAYS = 36500
_LONGEST_SUBJECT_PART = 64
_DNS_LABEL = r"[a-z0-9_](?:[-a-z0-9_]{0,61}[a-z0-9])?"
_DNS_NAME = names.Rule(
    rf"(?:\*\.)?(?:{_DNS_LABEL}\.)*{_DNS_LABEL}",
    253,
    "ASCII letters, digits, '-' and '.', perhaps after '*.', and with no port; write other letters as xn--",
    is_identifier=True,
)


@dataclass(frozen=True)
class CertificateRequest:
    """One certificate. Its lists are sorted, so that their order is no reason to issue it again."""

    ref: Ref
    common_name: str
    # The rest of its subject, by the names in SUBJECT_PARTS.
    subject: Mapping[str, Sequence[str]]
    dns_names: Sequence[str]
    ip_addresses: Sequence[Address]
    uris: Sequence[str]
    usages: Sequence[str]
    days: int
    renew_before: int | None
    algorithm: str
    # Whether the item names the algorithm. If not, a key that someone else made may have any.
    names_algorithm: bool
    key_encoding: str | None
    formats: Sequence[str]
    keystore_password: str | None = field(repr=False)
    restart: Sequence[Mapping[str, str]]


@dataclass(frozen=True)
class Issuer:
    """The CA of another item."""

    ref: Ref
    # None for the task's own cluster.
    connection: Params | None = field(repr=False)


class AuthoritySpec(Spec):
    """A CA, with its bundles and its certificates."""

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        # The CA's Secret. With `issuer` there is none, and this only names the bundles.
        self.ref = ref = secret_of(params)
        if params["external"] and params["rotation"]:
            raise Failure("an external CA is only read, so rotation cannot replace it")
        # There is also the CA, and its own bundle.
        limits.check_objects(len(params["certificates"]) + len(params["bundle_namespaces"]) + 2, "the task")
        self.common_name = _subject_part(params["common_name"] or names.shorten(ref.name), "common_name")
        places = [names.NAMESPACE.check(each, "the bundle's namespace") for each in params["bundle_namespaces"]]
        self.bundles = [bundle_of(ref, namespace) for namespace in dict.fromkeys([params["namespace"], *places])]
        domain = names.NAME.check(params["cluster_domain"].lower().strip("."), "cluster_domain")
        self.certificates = _requests(params["certificates"], ref, self.common_name, domain)
        self.issuer = _issuer(params, ref, self.certificates) if params["issuer"] else None
        self.days = whole_number(params["days"], "days", 1, _MOST_DAYS)
        self.fingerprint = fingerprint_in(params)
        self.rotation = whole_number(params["rotation"], "rotation")
        self.rotate_before = options.rotate_before(params)
        self.settle = check_settle(params["settle"])
        self.algorithm: str = params["algorithm"]
        self.is_external: bool = params["external"]
        self.rotate_until: str = params["rotate_until"]
        self.wait_timeout: float = params["wait_timeout"]
        self.has_truststore: bool = params["truststore"]

    def footprint(self) -> Footprint:
        issuer = self.issuer
        is_absent = self.params["state"] == "absent"
        if is_absent and issuer and not issuer.connection:
            return Footprint([*self.outputs, followers_of(issuer.ref)])
        if is_absent and self.keeps_the_authority:
            # So it goes after its followers.
            return Footprint([self.ref, *self.outputs], [followers_of(self.ref)])
        if issuer and issuer.connection:
            return Footprint(self.outputs, list(self.restarted), reads_elsewhere=[(issuer.connection, issuer.ref)])
        if issuer:
            return Footprint(self.outputs, [issuer.ref, *self.restarted])
        if self.is_external:
            return Footprint(self.outputs, [self.ref, *self.restarted])
        return Footprint([self.ref, *self.outputs], list(self.restarted))

    def conflict_key(self, ref: Ref, /) -> object:
        requests = [replace(request, restart=()) for request in self.certificates if request.ref == ref]
        return [self.ref, self.issuer, requests or self.has_truststore, options.metadata_in(self.params)]

    def run(self, context: Context) -> None:
        # Every playbook loads this file, and only those with a CA pay for importing `cryptography.x509`.
        from .converge import AuthorityRotation
        from .outputs import remove

        if self.params["state"] == "absent":
            remove(context, self)
        else:
            AuthorityRotation(context, self).run()

    @property
    def keeps_the_authority(self) -> bool:
        return not (self.is_external or self.issuer)

    @property
    def authority(self) -> str:
        """What messages call the CA's Secret."""
        return f"the issuer {self.issuer.ref}" if self.issuer else str(self.ref)

    @property
    def label(self) -> dict[str, str]:
        return {CA_LABEL: names.shorten(f"{self.ref.namespace}.{self.ref.name}")}

    def has_made(self, live: Object | None) -> bool:
        return self.label.items() <= labels_of(live).items()

    @property
    def outputs(self) -> list[Ref]:
        followed = [followed_bundle_of(self.ref)] if self.issuer else []
        return [*self.bundles, *followed, *(request.ref for request in self.certificates)]

    @property
    def namespaces(self) -> list[str]:
        return list(dict.fromkeys(ref.namespace or "" for ref in self.outputs))

    @property
    def restarted(self) -> dict[Ref, list[Ref]]:
        """The workloads in `restart`, each with its certificates."""
        workloads: dict[Ref, list[Ref]] = {}
        for request in self.certificates:
            for workload in workload_refs(request.restart, request.ref.namespace or ""):
                workloads.setdefault(workload, []).append(request.ref)
        return workloads


def secret_of(params: Params) -> Ref:
    return SECRET.named(names.NAME.check(params["name"], "the name"), params["namespace"])


def _issuer(params: Params, ref: Ref, requests: Sequence[CertificateRequest]) -> Issuer:
    given = params["issuer"]
    taken = [ref, *(request.ref for request in requests)]
    if params["external"] or params["rotation"]:
        raise Failure("issuer follows a CA that its own item keeps and rotates; leave out external and rotation")
    if followed_bundle_of(ref) in taken:
        raise Failure(f"issuer keeps the bundle in {followed_bundle_of(ref)} too; give that certificate another name")
    with about("issuer"):
        namespace = names.NAMESPACE.check(given["namespace"] or ref.namespace, "the namespace")
        name = names.NAME.check(given["name"] or ref.name, "the name")
        issuer = Issuer(SECRET.named(name, namespace), connection_in(given["connection"]))
        if issuer.ref in taken and not issuer.connection:
            raise Failure("it has the name of this item, or of a certificate; give connection, or another name")
    return issuer


def fingerprint_in(params: Params) -> str | None:
    """Return the pin's digits. It may be spelt as this module shows it, or as `openssl x509 -fingerprint` does."""
    if not params["fingerprint"]:
        return None
    digits: str = params["fingerprint"].rpartition("=")[2].strip().lower().removeprefix("sha256:").replace(":", "")
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise Failure("fingerprint must be the SHA-256 of the CA's certificate, in 64 hexadecimal digits")
    return digits


def _requests(
    entries: Sequence[Mapping[str, Any]], authority: Ref, authority_name: str, domain: str
) -> list[CertificateRequest]:
    requests = []
    for index, entry in enumerate(entries):
        with about(f"certificates[{index}]"):
            requests.append(request := _request(entry, authority.namespace or "", domain))
            if request.ref == authority:
                raise Failure("its Secret would be the CA's own; give it another name")
            if request.common_name == authority_name and not any(request.subject.values()):
                raise Failure("its common_name is the CA's, so it would seem self-signed; give it another")
    for ref, count in Counter(request.ref for request in requests).items():
        if count > 1:
            raise Failure(f"certificates has {ref} twice; keep one")
    return requests


def _request(entry: Mapping[str, Any], default_namespace: str, domain: str) -> CertificateRequest:
    name = names.NAME.check(entry["name"], "the name")
    namespace = names.NAMESPACE.check(entry["namespace"] or default_namespace, "the namespace")
    dns_names = {*_each(entry["dns_names"], _dns_name), *_service_names(entry, namespace, domain)}
    ip_addresses = _each(entry["ip_addresses"], _ip_address)
    uris = _each(entry["uris"], check_uri)
    if not entry["usages"]:
        raise Failure("usages is empty; give server, client or both")
    if "server" in entry["usages"] and not (dns_names or ip_addresses or uris):
        raise Failure("a server's certificate needs services, dns_names, ip_addresses or uris; or set usages: [client]")
    workload_refs(entry["restart"], namespace)
    algorithm = entry["algorithm"] or ALGORITHMS[0]
    check_encoding(entry["key_encoding"] or "pkcs8", algorithm)
    days = whole_number(entry["days"], "days", 1, _MOST_DAYS)
    renew_before = entry["renew_before"]
    if renew_before is not None and not 0 < renew_before < days:
        raise Failure(f"renew_before must be at least 1, and less than days, which is {days}")
    return CertificateRequest(
        SECRET.named(name, namespace),
        _subject_part(entry["common_name"] or names.shorten(name), "common_name"),
        _subject({**(entry["subject"] or {}), "organizations": entry["organizations"]}),
        sorted(dns_names),
        ip_addresses,
        uris,
        sorted(set(entry["usages"])),
        days,
        renew_before,
        algorithm,
        entry["algorithm"] is not None,
        entry["key_encoding"],
        sorted(set(entry["formats"])),
        _keystore_password(entry),
        entry["restart"],
    )


def _service_names(entry: Mapping[str, Any], namespace: str, domain: str) -> list[str]:
    services, headless = (
        _each(entry[option], lambda text: names.NAMESPACE.check(text, "the Service's name"))
        for option in ("services", "headless_services")
    )
    hosts = (*services, *headless, *(f"*.{each}" for each in headless))
    suffixes = ("", f".{namespace}", f".{namespace}.svc", f".{namespace}.svc.{domain}")
    return [host + suffix for host in hosts for suffix in suffixes]


def _subject(given: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    subject = {
        part: _each(given.get(part) or (), partial(_subject_part, what=f"each of {part}")) for part in SUBJECT_PARTS
    }
    if not all(re.fullmatch("[A-Z]{2}", each) for each in subject["countries"]):
        raise Failure('each of countries must be two capital letters, such as DE; write Norway\'s as "NO", in quotes')
    return subject


def _keystore_password(entry: Mapping[str, Any]) -> str | None:
    password: str | None = entry["keystore_password"]
    if password is not None and "pkcs12" not in entry["formats"]:
        raise Failure("keystore_password needs formats: [pkcs12]")
    if password is not None:
        check_store_password(password, "keystore_password")
    return password


def check_store_password(password: str, what: str) -> None:
    if not re.fullmatch("[ -~]{1,1000}", password):
        raise Failure(f"{what} must be 1 to 1000 printable ASCII characters, since Java takes no others")


def _each(texts: Sequence[str], parse: Callable[[str], Any]) -> list[Any]:
    return sorted({parse(text.strip()) for text in texts}, key=str)


def _subject_part(text: str, what: str) -> str:
    if not (text.isprintable() and 0 < len(text.encode()) <= _LONGEST_SUBJECT_PART):
        raise Failure(f"{what} must be printable text of 1 to {_LONGEST_SUBJECT_PART} bytes")
    return text


def _dns_name(text: str) -> str:
    name = _DNS_NAME.check(text.lower().removesuffix("."), "the DNS name")
    if name.rpartition(".")[2].isdigit():
        raise Failure(f"the DNS name {name!r} ends in a number; an address belongs in ip_addresses")
    return name


def _ip_address(text: str) -> Address:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        raise Failure(f"{text[:45]!r} is not an IP address; give one with no port or mask, and quote it") from None
    return ipaddress.ip_address(address.packed)


def check_bundle_is_free(context: Context, spec: AuthoritySpec, live: Object | None, bundle: str) -> None:
    """Raise Failure if the ConfigMap or Secret for the bundle is someone else's.

    A Secret is free only if it is empty.
    """
    is_taken = dig(live, "data") if dig(live, "type") else dig(live, "data", BUNDLE_KEY) not in (None, "", bundle)
    if (is_taken or CA_LABEL in labels_of(live)) and not (spec.has_made(live) or context.take_over):
        raise Failure(f"its {BUNDLE_KEY} is someone else's; give the CA another name, or set take_over")
