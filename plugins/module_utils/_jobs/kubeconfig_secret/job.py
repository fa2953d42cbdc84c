"""The role `cluster_access`."""

from __future__ import annotations

from collections.abc import Iterator

from ..._input import pem
from ..._objects.stored import Stored
from ..credential import Credential
from ..job import Entry, Job
from .formats import stored_login
from .operation import OPERATION, check, secret_of


def _credentials(stored: Stored) -> list[Credential]:
    login = stored_login(stored.data)
    since, expires = pem.validity(login.certificate)[0] if login.certificate else (None, None)
    return [Credential(login.key, since=since, expires=expires)]


def _concerns(entry: Entry) -> Iterator[str]:
    if entry.get("pending"):
        yield f"{entry['name']} is waiting for its certificate"
    if entry.get("expiring"):
        yield f"{entry['name']} has a certificate that expires at {entry['not_after']}"


JOB = Job(
    role="cluster_access",
    module="kubeconfig_secret",
    operation=OPERATION,
    check=check,
    keeps=None,
    renews=lambda item: [secret_of(item)],
    credentials=_credentials,
    role_defaults=lambda _item: {"on_missing_cert": "pending"},
    published=("pending", "expiring", "not_after"),
    concerns=_concerns,
)
