"""The role `scylla_agent`."""

from __future__ import annotations

from ..job import Job
from .operation import OPERATION, check

JOB = Job(
    role="scylla_agent",
    module="agent_token",
    operation=OPERATION,
    check=check,
    outlasts_teardown=True,
    may_follow="generated_secrets",
    published=("source", "checksum", "rotated"),
)
