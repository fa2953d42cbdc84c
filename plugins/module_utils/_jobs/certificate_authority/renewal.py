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
from .issuing import BACKDATING, Pair, end_of, extensions_for, subject_for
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


def reason_to_issue(secret: Stored, request: Request, signer: Signer, rotate_before: datetime | None) -> str | None:
    """Return None if the Secret has what the request asks for, from this CA, and that is not due for renewal."""
    pair = Pair.of(secret.data)
    if not any(pair):
        return "missing"
    try:
        stored, *chain = pem.certificates(pair.certificate)
        pem.check_key_pair(stored, pair.key)
        case = _Case(stored, chain, request, signer, secret.is_older("tls.key", rotate_before))
        return next((reason for reason, applies in _REASONS.items() if applies(case)), None)
    except (Failure, ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return "damaged"


def _has_other_extensions(case: _Case) -> bool:
    wanted = extensions_for(case.request, case.signer, case.stored.public_key())
    return [(each.value, each.critical) for each in case.stored.extensions] != wanted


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
    "chain": lambda case: case.chain != case.signer.intermediates,
    "subject": lambda case: case.stored.subject != subject_for(case.request),
    "algorithm": lambda case: algorithm_of(case.stored.public_key()) != case.request.algorithm,
    "names_or_usages": _has_other_extensions,
    "days": _has_other_lifetime,
    "not_yet_valid": lambda case: case.stored.not_valid_before_utc > times.now(),
    "due": _is_due,
    "rotate_before": lambda case: case.has_older_key,
}
