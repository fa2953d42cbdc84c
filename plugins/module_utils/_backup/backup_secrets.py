"""Reads the write-once Secrets for the action plugin, which adds them to the Vault file."""

from __future__ import annotations

from collections.abc import Collection

from .._features import options
from .._features.backup_policy import BackupPolicy
from .._input import names
from .._input.failure import Failure
from .._objects.resources import Object, Ref, dig
from .._objects.stored import Stored
from .._write.context import Context, Params
from .._write.report import SECRETS, Outcome
from .history import Version, cluster_id_of
from .items import GIT_OPTIONS, KeptItem, SecretSearch, kept_items, operation_on_items
from .snapshot import check_marks, take_snapshot

FILE_OPTIONS = {"path": {"type": "str", "required": True}, **GIT_OPTIONS}


def run(params: Params, context: Context) -> None:
    search = SecretSearch(context, kept_items(params))
    here = cluster_id_of(context.api)
    current = {}
    identities = {}
    is_automatic = params.get("_step")
    for item, ref, live in search.with_replaced():
        if isinstance(live, Failure):
            context.report.fail_object(ref, live)
            continue
        if is_automatic and not dig(live, "data"):
            continue
        try:
            current[ref.place] = {**_version(item.policy, live), **here.fields}
        except Failure as failure:
            context.report.warn(f"{ref} was not saved, and any earlier copy stays: {failure}")
            continue
        if identity := item.policy.public_name:
            identities[ref.place] = identity.field, identity.noun
        context.report.record([Outcome(ref, "unchanged")])
        _warn_of_problems(context, () if is_automatic else item.policy.generated_keys, ref, live)
        if params.get("_step") == "first" and _is_due(item, live):
            context.report.values["_is_due"] = True
    context.report.values[SECRETS] = [current, identities]


def _is_due(item: KeptItem, live: Object | None) -> bool:
    """Say whether the item is about to rotate it. A mistake is left to the item's own turn."""
    try:
        return item.policy.is_due(Stored(live), options.rotate_before(item.params))
    except Failure:
        return False


def _version(policy: BackupPolicy, live: Object | None) -> Version:
    stored, identity = Stored(live), policy.public_name
    if live is None or not any(stored.data.values()):
        raise Failure("it is missing or empty")
    policy.check(stored)
    return {**take_snapshot(policy.to_save(live)), **({identity.field: identity.of(stored)} if identity else {})}


def _warn_of_problems(context: Context, generated: Collection[str] | None, ref: Ref, live: Object | None) -> None:
    try:
        check_marks(live)
    except Failure as failure:
        context.report.warn(f"{ref} is saved as it is, but {failure}")
        return
    stored = Stored(live)
    for key in stored.rotations.keys() - stored.given_keys if generated is None else generated:
        if names.DATA_KEY.accepts(key) and not stored.data.get(key):
            advice = "any earlier copy stays; run restore to put it back, or site to generate it"
            context.report.warn(f"{ref} lacks the generated key {key}, and {advice}")


OPERATION = operation_on_items(run, {**FILE_OPTIONS, "vault_id": {"type": "str"}})
