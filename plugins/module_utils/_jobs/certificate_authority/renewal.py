"""The reasons to issue a certificate again. The first that applies is named in the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ..._failure import Failure
from ..._input import pem, times
from ..._libraries import required
from ..._objects.stored import Stored
from ..._secrets.private_keys import algorithm_of
from .issuing import BACKDATING, Pair, end_of, purposes_for, subject_for
from .settings import Request
from .signer import Signer

with required("cryptography"):
    from cryptography import x509

# Others backdate differently, which is no reason to replace a certificate of theirs that is right.
_LEEWAY = timedelta(hours=12)


class _Case(NamedTuple):
    stored: x509.Certificate
    chain: Sequence[x509.Certificate]
    request: Request
    signer: Signer
    has_older_key: bool
    has_our_key: bool


def reason_to_issue(secret: Stored, request: Request, signer: Signer, rotate_before: datetime | None) -> str | None:
    """Return None if the Secret has what the request asks for, from this CA, and that is not due for renewal."""
    pair = Pair.of(secret.data)
    if not any(pair):
        return "missing"
    try:
        stored, *chain = pem.certificates(pair.certificate)
        pem.check_key_pair(stored, pair.key)
        case = _Case(
            stored, chain, request, signer, secret.is_older("tls.key", rotate_before), secret.is_ours("tls.key")
        )
        return next((reason for reason, applies in _REASONS.items() if applies(case)), None)
    except (Failure, ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return "damaged"


def _has_other_names(case: _Case) -> bool:
    """Compare them in any order. Host names are the same in any case."""
    wanted = {*map(x509.DNSName, case.request.dns_names), *map(x509.IPAddress, case.request.ip_addresses)}
    names = pem.extension(case.stored, x509.SubjectAlternativeName) or ()
    stored = {x509.DNSName(each.value.lower()) if isinstance(each, x509.DNSName) else each for each in names}
    return stored != {*wanted, *map(x509.UniformResourceIdentifier, case.request.uris)}


def _has_other_usages(case: _Case) -> bool:
    """An extension that is missing forbids nothing, so only one that is there can be wrong."""
    purposes, usage, key_id = (
        pem.extension(case.stored, each) for each in (x509.ExtendedKeyUsage, x509.KeyUsage, x509.AuthorityKeyIdentifier)
    )
    return bool(
        pem.is_authority(case.stored)
        or (purposes and set(purposes) != set(purposes_for(case.request)))
        or (usage and not usage.digital_signature)
        or (key_id and key_id.key_identifier not in (None, case.signer.key_id.key_identifier))
    )


def _has_other_algorithm(case: _Case) -> bool:
    is_binding = case.has_our_key or case.request.names_algorithm
    return is_binding and algorithm_of(case.stored.public_key()) != case.request.algorithm


def _has_other_lifetime(case: _Case) -> bool:
    wanted = end_of(case.request, case.signer, case.stored.not_valid_before_utc + BACKDATING)
    return abs(case.stored.not_valid_after_utc - wanted) >= _LEEWAY


def _is_due(case: _Case) -> bool:
    start, end = case.stored.not_valid_before_utc, case.stored.not_valid_after_utc
    days = case.request.renew_before
    is_late = end - times.now() <= timedelta(days=days) if days else times.is_in_last_third(start, end)
    # One that ends with its CA would end no later if it were renewed.
    return is_late and end < case.signer.not_after


_REASONS: dict[str, Callable[[_Case], bool]] = {
    "issuer": lambda case: not pem.has_issued(case.signer.certificate, case.stored),
    "chain": lambda case: [each for each in case.chain if not pem.is_root(each)] != case.signer.intermediates,
    "subject": lambda case: set(case.stored.subject) != set(subject_for(case.request)),
    "algorithm": _has_other_algorithm,
    "names_or_usages": lambda case: _has_other_names(case) or _has_other_usages(case),
    "days": _has_other_lifetime,
    "not_yet_valid": lambda case: case.stored.not_valid_before_utc > times.now(),
    "due": _is_due,
    "rotate_before": lambda case: case.has_older_key,
}
