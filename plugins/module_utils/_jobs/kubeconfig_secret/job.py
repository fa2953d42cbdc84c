"""The role `cluster_access`."""

from __future__ import annotations

from collections.abc import Iterator

from ..._input import pem, times
from ..._objects.stored import Stored
from ..credential import Credential
from ..job import Job, ReportEntry
from ..options import metadata_in
from .account import rotation_of
from .formats import stored_login
from .operation import OPERATION, check, secret_of
from .tokens import claims_of

_CONTENT = ("name", "server", "server_ca", "organization", "format", "cert_secret", "service_account")


def _credentials(stored: Stored) -> list[Credential]:
    login = stored_login(stored.data)
    claims = claims_of(login.token)
    since, expires = pem.validity(login.certificate)[0] if login.certificate else (claims.issued, claims.expires)
    is_expiring = bool(since and expires and times.is_in_last_third(since, expires))
    rotation = rotation_of(claims.anchor_name) if login.token else None
    return [Credential(login.key, rotation, since, expires, is_expiring=is_expiring)]


def _concerns(entry: ReportEntry) -> Iterator[str]:
    if entry.get("pending"):
        yield f"{entry['name']} is waiting for its certificate"
    if entry.get("expiring"):
        yield f"{entry['name']} has a {entry['credential']} that expires at {entry['not_after']}"


JOB = Job(
    role="cluster_access",
    module="kubeconfig_secret",
    operation=OPERATION,
    check=check,
    wants=lambda item, _ref: [metadata_in(item), *(item[name] for name in _CONTENT)],
    keeps=None,
    renews=lambda item: [secret_of(item)],
    credentials=_credentials,
    role_defaults=lambda _item: {"on_missing_cert": "pending"},
    published=("pending", "expiring", "not_after", "credential"),
    concerns=_concerns,
)
