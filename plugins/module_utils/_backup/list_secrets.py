"""Describes the values that items keep or renew. The action plugin adds what the Vault file has of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._failure import Failure
from .._input import times
from .._jobs import options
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
from .items import kept_items, operation_on_items, renewed_secrets, replaced_secrets
from .search import Search


class _Listed(NamedTuple):
    job: Job
    item: Params
    live: Reading
    # None if `site` can make it again.
    policy: BackupPolicy | None
    # Whether it only has values that were replaced.
    is_replaced: bool = False


def run(params: Params, task: Task) -> None:
    listed = _read(params, task)
    readable = {ref: each.live for ref, each in listed.items() if not isinstance(each.live, Failure)}
    consumers = {} if params.get("_automatic") else consumers_of(task, readable)
    entries, rotate_before = [], options.rotate_before(params)
    for ref, each in listed.items():
        try:
            moment = max(filter(None, (rotate_before, options.rotate_before(each.item))), default=None)
            for credential in _credentials(each, with_literals=moment is not None):
                entry = _entry(ref, each, credential, consumers.get(ref))
                is_judged = moment and entry["exists"] and not each.is_replaced
                entries.append({**entry, "older": credential.why_older(moment) if moment and is_judged else None})
        except Failure as failure:
            task.report.fail_object(ref, failure)
    task.report.values["credentials"] = entries
    kept = {backup_name(ref): dig(live, "data") or {} for ref, live in readable.items() if listed[ref].policy}
    task.report.values[SECRETS] = kept


def _read(params: Params, task: Task) -> dict[Ref, _Listed]:
    items = kept_items(params)
    replaced = {ref for item in items for ref in replaced_secrets(item.policy).values()}
    kept = {
        ref: _Listed(item.job, item.params, live, item.policy, ref in replaced)
        for item, ref, live in Search(task, items).with_replaced()
    }
    renewed = renewed_secrets(params, task.report)
    readings = read_each(task.api, renewed, MANAGED_BY_US)
    return {
        **kept,
        **{ref: _Listed(job, item, readings[ref], None) for ref, (job, item) in renewed.items() if ref not in kept},
    }


def _credentials(listed: _Listed, *, with_literals: bool) -> Iterator[Credential]:
    stored = Stored(live_of(listed.live))
    found = listed.job.credentials(stored, listed.item) if stored.data else []
    yield from (each for each in found if stored.data.get(each.key) and (with_literals or not each.is_literal))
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


OPERATION = operation_on_items(
    run,
    {"path": {"type": "str"}, **options.ROTATE_BEFORE, "_set_secrets": {"type": "raw"}, "_automatic": {"type": "bool"}},
)
