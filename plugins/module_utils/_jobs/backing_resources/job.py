"""The role `installer`."""

from __future__ import annotations

from ..job import Job
from .operation import OPERATION, check

JOB = Job(
    role="installer",
    module="backing_resources",
    operation=OPERATION,
    check=check,
    keeps=None,
    role_defaults=lambda item: {"create_namespace": bool(item.get("namespace"))},
    teardown={"state": "withdrawn"},
    applies_sets=True,
    published=("management_state",),
)
