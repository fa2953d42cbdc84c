"""The role `cosmos_nodes`."""

from __future__ import annotations

from collections.abc import Iterator

from ..._objects.stored import Stored
from ..._task.operation import Params
from ..backup_policy import BackupPolicy
from ..credential import Credential, write_once_credentials
from ..job import Job, ReportEntry
from .identities import stored_id
from .operation import OPERATION, check


def _keeps(item: Params) -> list[BackupPolicy]:
    # Only backup, restore and teardown pay for this import.
    from .kept_keys import KeptKeys

    return [KeptKeys(item)]


def _credentials(stored: Stored, _item: Params) -> list[Credential]:
    node_id = stored_id(stored)
    keys = write_once_credentials(stored, "a node key is its node's identity, and is never replaced")
    return [each._replace(rotation=None, note=node_id or "") for each in keys]


def _node_ids(entry: ReportEntry) -> Iterator[str]:
    return (f"{node['secret']} is {node['node_id'] or 'new'}" for node in entry.get("nodes", ()))


JOB = Job(
    role="cosmos_nodes",
    module="node_key_secret",
    operation=OPERATION,
    check=check,
    keeps=_keeps,
    credentials=_credentials,
    role_defaults=lambda _item: {"_peers": "present"},
    # The keys always stay, and their owner may be gone by now.
    teardown={"_peers": "withdrawn", "owner": None, "delete_with_owner": None},
    published=("nodes", "persistent_peers"),
    facts=_node_ids,
)
