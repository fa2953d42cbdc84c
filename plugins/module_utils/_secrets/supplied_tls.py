"""The certificates that users supply in TLS Secrets. Nothing here can renew them, so their ends are reported."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from .._failure import Failure
from .._input import pem, times
from .._objects.resources import SECRET, Object
from .._objects.stored import Stored
from .._task.context import Task
from .._task.report import Outcome

TLS_TYPE = "kubernetes.io/tls"
_NOTICE = timedelta(days=30)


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


def report_supplied_certificates(task: Task, outcomes: Iterable[Outcome]) -> None:
    entries = []
    for outcome in outcomes:
        if outcome.ref.resource == SECRET and (found := supplied_certificate(outcome.after)):
            name, end = outcome.ref.place, times.to_text(found.end)
            entries.append({"secret": name, "not_after": end, "expiring": found.is_expiring})
            if found.is_expiring:
                task.report.warn(f"the certificate in {outcome.ref} expires on {found.end:%Y-%m-%d}; renew it")
    if entries:
        task.report.values.update(tls_secrets=entries, expiring=any(each["expiring"] for each in entries))
