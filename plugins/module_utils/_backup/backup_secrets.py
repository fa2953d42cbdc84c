"""Reads the write-once Secrets for the action plugin, which adds them to the Vault file."""

from __future__ import annotations

import json

from .._failure import Failure
from .._input import names
from .._jobs.agent_token.agent_config import TOKEN_KEY, read_token
from .._jobs.node_key_secret.identities import stored_id
from .._libraries import required
from .._objects.metadata import dig
from .._objects.resources import Object
from .._objects.stored import Stored
from .._secrets.snapshot import check_marks, take_snapshot
from .._task.context import Task
from .._task.operation import Operation, Params
from .._task.report import Outcome
from .cluster_uid import cluster_uid
from .items import ITEM_OPTIONS, Named
from .origins import Origin, Version
from .search import find_secrets

with required("cryptography"):
    from cryptography.fernet import Fernet

FILE_OPTIONS = {"path": {"type": "str", "required": True}}


def run(params: Params, task: Task) -> None:
    here, current = Origin(task.api.url, cluster_uid(task.api)), {}
    for named, live in find_secrets(params, task):
        if isinstance(live, Failure):
            task.report.fail_object(named.ref, live)
            continue
        try:
            current[f"{named.ref.namespace}/{named.ref.name}"] = {**_version(named, live), **here.fields}
        except Failure as failure:
            task.report.warn(f"{named.ref} was not saved, and any earlier copy stays: {failure}")
        else:
            task.report.record([Outcome(named.ref, "unchanged")])
            _warn_of_flaws(task, named, live)
    # At -vvv, Ansible prints a module's raw output.
    task.report.values["_sealed"] = Fernet(params["_seal"]).encrypt(json.dumps(current).encode()).decode()


def _warn_of_flaws(task: Task, named: Named, live: Object | None) -> None:
    try:
        check_marks(live)
    except Failure as failure:
        task.report.warn(f"{named.ref} was saved as it is, but {failure}")
        return
    stored = Stored(live)
    if named.role == "generated_secret" and (fields := named.item["fields"]):
        generated = {key for key, spec in fields.items() if dig(spec, "generate")}
    else:
        generated = stored.rotations.keys() - stored.given_keys
    for key in generated:
        if names.DATA_KEY.accepts(key) and not stored.data.get(key):
            advice = "any earlier copy stays; run restore to put it back, or site to generate it"
            task.report.warn(f"{named.ref} lacks the generated key {key}, and {advice}")


def _version(named: Named, live: Object | None) -> Version:
    stored = Stored(live)
    if live is None or not any(stored.data.values()):
        raise Failure("it is missing or empty")
    if named.role == "agent_token" and not read_token(stored.data.get(TOKEN_KEY, b"")):
        raise Failure("it holds no token")
    if named.role != "node_key":
        return take_snapshot(live)
    if node_id := stored_id(stored):
        return {**take_snapshot(live), "node_id": node_id}
    raise Failure("it holds no node key")


OPERATION = Operation(
    run,
    {**ITEM_OPTIONS, **FILE_OPTIONS, "vault_id": {"type": "str"}, "_seal": {"type": "str", "required": True}},
    withheld=tuple(ITEM_OPTIONS),
    common_options={},
)
