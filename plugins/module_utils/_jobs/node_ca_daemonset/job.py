"""The role `registry_trust`."""

from __future__ import annotations

from ..job import Job
from .operation import OPERATION, check

JOB = Job(
    role="registry_trust",
    module="node_ca_daemonset",
    operation=OPERATION,
    check=check,
    keeps=None,
    role_defaults=lambda _item: {"create_namespace": True, "wait": True},
    applies_sets=True,
    published=("generation", "rollout"),
)
