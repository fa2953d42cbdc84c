"""The role `generated_secrets`."""

from __future__ import annotations

from ..job import Job
from .operation import OPERATION, check

JOB = Job(
    role="generated_secrets",
    module="generated_secret",
    operation=OPERATION,
    check=check,
    outlasts_teardown=True,
    published=("checksum", "generated", "rotated"),
)
