"""Checks the items that backup, restore and release are given, and asks their jobs which Secrets they keep."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .._client.connection import CONNECTION_OPTIONS
from .._failure import Failure, about
from .._input import names
from .._input.wording import did_you_mean
from .._jobs.all_jobs import BY_ROLE
from .._jobs.backup_policy import BackupPolicy
from .._jobs.job import Job
from .._objects.resources import SECRET, Ref
from .._secrets.replaced import replaced_name
from .._task.context import Task
from .._task.operation import Operation, Options, Params
from .._task.report import Report

# The options that each take the items of one role. The option `items` takes those of any role.
RELEASED_OPTIONS = {
    "node_keys": "cosmos_nodes",
    "agent_tokens": "scylla_agent",
    "generated_secrets": "generated_secrets",
}
# Only the action plugins use these.
GIT_OPTIONS: Options = {"repository": {"type": "str"}, "branch": {"type": "str", "default": "main"}}
_ITEM_OPTIONS: Options = {
    **{option: {"type": "list", "elements": "dict", "default": [], "no_log": False} for option in RELEASED_OPTIONS},
    "items": {"type": "dict"},
    # In `site`, which of the steps around the roles this is. The roles then see to what is missing.
    "_step": {"type": "str"},
}


class KeptItem(NamedTuple):
    job: Job
    params: Params
    policy: BackupPolicy


def operation_on_items(run: Callable[[Params, Task], None], options: Options) -> Operation:
    """Return an operation that takes the items, which no log shows, and these `options` besides."""
    return Operation(run, {**_ITEM_OPTIONS, **options}, withheld=("items", *RELEASED_OPTIONS), common_options={})


def kept_items(params: Params) -> list[KeptItem]:
    """Return the items that are not being removed, or raise Failure for a mistake in one of them."""
    items: list[KeptItem] = []
    for label, job, given in _given(params):
        if job.keeps and (not job.keeps_only_with or given.get(job.keeps_only_with)) and not _is_absent(job, given):
            with about(label):
                item = _validated(job, given)
                items += (KeptItem(job, item, policy) for policy in job.keeps(item))
    return items


def renewed_secrets(params: Params, report: Report) -> dict[Ref, tuple[Job, Params]]:
    """Return the Secrets that expire. An item that has a mistake, or is for another cluster, is left out."""
    secrets: dict[Ref, tuple[Job, Params]] = {
        SECRET.named(name, namespace): (BY_ROLE[role], {}) for role, namespace, name in params.get("_set_secrets") or ()
    }
    for label, job, given in _given(params):
        if job.renews and not _is_absent(job, given):
            try:
                item = _validated(job, given)
                secrets.update(dict.fromkeys(job.renews(item), (job, item)))
            except Failure as failure:
                report.warn(f"{label} was left out: {failure}")
    return secrets


def replaced_secrets(policy: BackupPolicy, secrets: Iterable[Ref]) -> list[Ref]:
    """Return, for each Secret, the one in which the values that it has lost are saved. Few of those exist."""
    return [SECRET.named(replaced_name(ref.name), ref.namespace) for ref in secrets if policy.may_rotate]


def _given(params: Params) -> Iterator[tuple[str, Job, Params]]:
    for option, role in RELEASED_OPTIONS.items():
        for index, item in enumerate(params[option] or ()):
            yield f"{option}[{index}]", BY_ROLE[role], item
    for role, items in (params["items"] or {}).items():
        if role not in BY_ROLE:
            advice = did_you_mean(role.removesuffix("_items"), BY_ROLE)
            raise Failure(f"each key of items must be one of the roles {', '.join(BY_ROLE)}{advice}")
        if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
            raise Failure(f"items.{role} must be a list of mappings, as {role}_items is")
        job = BY_ROLE[role]
        for index, item in enumerate(items):
            yield f"{job.items_variable}[{index}]", job, {**job.role_defaults(item), **item}


def _is_absent(job: Job, given: Params) -> bool:
    return given.get("state") in ("absent", "withdrawn") and "state" in job.operation.options


def _validated(job: Job, given: Params) -> Params:
    item = job.operation.validate(given)
    names.NAMESPACE.check(job.operation.namespace_of(item), "the namespace")
    if any(item.get(name) is not None for name in CONNECTION_OPTIONS):
        raise Failure("it has connection options of its own; give each cluster an inventory host instead")
    return item
