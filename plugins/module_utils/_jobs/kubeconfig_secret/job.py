"""The role `cluster_access`."""

from __future__ import annotations

from collections.abc import Iterator

from ..job import Entry, Job
from .operation import OPERATION, check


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
    role_defaults=lambda _item: {"on_missing_cert": "pending"},
    published=("pending", "expiring", "not_after"),
    concerns=_concerns,
)
