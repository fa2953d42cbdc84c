"""The role `scylla_agent`."""

from __future__ import annotations

from ..._failure import Failure
from ..._input.token_file import TOKEN_KEY, read_token
from ..._objects.resources import SECRET
from ..._objects.stored import Stored
from ..._task.operation import Params
from ..backup_policy import BackupPolicy
from ..credential import write_once_credential
from ..job import Job
from ..options import metadata_in
from .operation import OPERATION, check, secret_name


def _keeps(item: Params) -> BackupPolicy:
    return BackupPolicy([SECRET.named(secret_name(item), item["namespace"])], check=_check_token)


def _check_token(stored: Stored) -> None:
    if not read_token(stored.data.get(TOKEN_KEY, b"")):
        raise Failure("it holds no token")


JOB = Job(
    role="scylla_agent",
    module="agent_token",
    operation=OPERATION,
    check=check,
    wants=lambda item, _ref: [item["name"], item["config_secret"], metadata_in(item)],
    keeps=_keeps,
    credentials=lambda stored: [write_once_credential(stored, key) for key in stored.data],
    outlasts_teardown=True,
    may_follow="generated_secrets",
    published=("source", "checksum", "rotated"),
)
