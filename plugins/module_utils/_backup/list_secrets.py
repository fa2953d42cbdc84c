"""Describes the values that items keep or renew. The action plugin adds what the Vault file has of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._failure import Failure
from .._input import times
from .._jobs.backup_policy import BackupPolicy, backup_name, live_of
from .._jobs.credential import Credential
from .._jobs.job import Job
from .._objects.metadata import MANAGED_BY_US, dig
from .._objects.resources import Ref
from .._objects.stored import Stored
from .._rollout.consumers import consumers_of
from .._task.context import Task
from .._task.operation import Params
from .._task.report import SECRETS
from .._write.read import Reading, read_each
from .items import kept_items, operation_on_items, renewed_secrets
from .search import Search


class _Listed(NamedTuple):
    job: Job
    live: Reading
    # None if `site` can make it again.
    policy: BackupPolicy | None


def run(params: Params, task: Task) -> None:
    listed = _read(params, task)
    readable = {ref: each.live for ref, each in listed.items() if not isinstance(each.live, Failure)}
    consumers = consumers_of(task, readable)
    entries = []
    for ref, each in listed.items():
        try:
            entries += [_entry(ref, each, credential, consumers[ref]) for credential in _credentials(each)]
        except Failure as failure:
            task.report.fail_object(ref, failure)
    task.report.values["credentials"] = entries
    kept = {backup_name(ref): dig(live, "data") or {} for ref, live in readable.items() if listed[ref].policy}
    task.report.values[SECRETS] = kept


def _read(params: Params, task: Task) -> dict[Ref, _Listed]:
    found = Search(task, kept_items(params)).with_replaced()
    kept = {each.ref: _Listed(each.item.job, each.live, each.item.policy) for each in found}
    renewed = renewed_secrets(params, task.report)
    readings = read_each(task.api, renewed, MANAGED_BY_US)
    return {**kept, **{ref: _Listed(job, readings[ref], None) for ref, job in renewed.items() if ref not in kept}}


def _credentials(listed: _Listed) -> Iterator[Credential]:
    stored = Stored(live_of(listed.live))
    present = [each for each in listed.job.credentials(stored) if stored.data.get(each.key)] if stored.data else []
    yield from present
    expected = listed.policy and listed.policy.generated_keys
    missing = [key for key in expected or () if key not in stored.data] if expected or stored.data else [""]
    yield from (Credential(key, note="missing") for key in missing)


def _entry(ref: Ref, listed: _Listed, credential: Credential, consumers: list[str] | None) -> dict[str, Any]:
    return {
        "role": listed.job.role,
        "namespace": ref.namespace,
        "secret": ref.name,
        "key": credential.key,
        "exists": bool(dig(listed.live, "data", credential.key)),
        "since": credential.since and times.to_text(credential.since),
        "secret_since": dig(listed.live, "metadata", "creationTimestamp"),
        "rotation": credential.rotation,
        "expires": credential.expires and times.to_text(credential.expires),
        "expiring": credential.is_expiring,
        "consumers": consumers,
        "note": credential.note,
    }


OPERATION = operation_on_items(run, {"path": {"type": "str"}, "_tls_secrets": {"type": "raw"}})
