"""The role `generated_secrets`."""

from __future__ import annotations

from ..._input import names
from ..._objects.metadata import dig
from ..._objects.resources import SECRET
from ..._task.operation import Params
from ..job import Job
from ..keeping import Keeping
from .operation import OPERATION, check


def _keeps(item: Params) -> Keeping:
    ref = SECRET.named(names.NAME.check(item["name"], "the name"), item["namespace"])
    generated = [key for key, spec in item["fields"].items() if dig(spec, "generate")] if item["fields"] else None
    return Keeping([ref], generated_keys=generated, declared_keys=item["fields"])


JOB = Job(
    role="generated_secrets",
    module="generated_secret",
    operation=OPERATION,
    check=check,
    keeps=_keeps,
    outlasts_teardown=True,
    published=("checksum", "generated", "rotated"),
)
