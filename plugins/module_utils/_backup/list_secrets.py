"""Describes the values that items keep or renew. The action plugin adds what the Vault file has of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._features import options
from .._features.backup_policy import BackupPolicy, live_of
from .._features.feature import Credential, Feature
from .._input import times
from .._input.failure import Failure
from .._objects.marks import MANAGED_BY_US
from .._objects.resources import Object, Ref, dig, secret_data
from .._objects.stored import Stored
from .._secrets.rollout import consumers_of
from .._secrets.values import SHORTEST_TELLING_VALUE
from .._write.context import Context, Params
from .._write.read import Reading, read_each
from .._write.report import SECRETS
from .items import GIT_OPTIONS, SecretSearch, kept_items, operation_on_items, renewed_secrets, replaced_secrets


class _Listed(NamedTuple):
    feature: Feature
    item: Params
    live: Reading
    # None if `site` can make it again.
    policy: BackupPolicy | None
    # Whether it only has values that were replaced.
    is_replaced: bool = False


def run(params: Params, context: Context) -> None:
    listed = _read(params, context)
    readable = {ref: each.live for ref, each in listed.items() if not isinstance(each.live, Failure)}
    consumers = {} if params.get("_step") else consumers_of(context, readable)
    found, rotate_before = [], options.rotate_before(params)
    for ref, each in listed.items():
        try:
            moment = max(filter(None, (rotate_before, options.rotate_before(each.item))), default=None)
            found += [(ref, credential, moment) for credential in _credentials(each, with_literals=moment is not None)]
        except Failure as failure:
            context.report.fail_object(ref, failure)
    following = _following(readable, {(ref, each.key) for ref, each, moment in found if moment and each.may_be_copy})
    entries = []
    for ref, credential, moment in found:
        is_following = (ref, credential.key) in following
        entry = _entry(ref, listed[ref], credential, consumers.get(ref))
        is_judged = entry["exists"] and not (listed[ref].is_replaced or is_following)
        if not (is_following and credential.is_literal):
            entries.append({**entry, "older": credential.why_older(moment) if moment and is_judged else None})
    context.report.values["credentials"] = entries
    kept = {ref.place: dig(live, "data") or {} for ref, live in readable.items() if listed[ref].policy}
    context.report.values[SECRETS] = kept


def _read(params: Params, context: Context) -> dict[Ref, _Listed]:
    found = SecretSearch(context, kept_items(params)).with_replaced()
    replaced = {ref for each in found for ref in replaced_secrets(each.item.policy, [each.ref])}
    kept = {ref: _Listed(item.feature, item.params, live, item.policy, ref in replaced) for item, ref, live in found}
    renewed = renewed_secrets(params, context.report)
    readings = read_each(context.api, renewed, MANAGED_BY_US)
    return {
        **kept,
        **{
            ref: _Listed(feature, item, readings[ref], None)
            for ref, (feature, item) in renewed.items()
            if ref not in kept
        },
    }


def _credentials(listed: _Listed, *, with_literals: bool) -> Iterator[Credential]:
    stored = Stored(live_of(listed.live))
    found = listed.feature.credentials(stored, listed.item) if stored.data else []
    yield from (each for each in found if stored.data.get(each.key) and (with_literals or not each.is_literal))
    expected = listed.policy and listed.policy.generated_keys
    missing = [key for key in expected or () if key not in stored.data] if expected or stored.data else [""]
    yield from (Credential(key, note="missing") for key in missing)


def _following(secrets: Mapping[Ref, Object | None], candidates: set[tuple[Ref, str]]) -> set[tuple[Ref, str]]:
    """Return the candidates that have a value of another of the Secrets, and so are as old as that."""
    if not candidates:
        return set()
    values = {(ref, key): value for ref, live in secrets.items() for key, value in secret_data(live).items()}
    sources = {value for place, value in values.items() if place not in candidates}
    telling = [value for value in sources if len(value) >= SHORTEST_TELLING_VALUE]
    held = {place: values.get(place, b"") for place in candidates}
    return {place for place, value in held.items() if value in sources or any(each in value for each in telling)}


def _entry(ref: Ref, listed: _Listed, credential: Credential, consumers: list[str] | None) -> dict[str, Any]:
    return {
        "role": listed.feature.role,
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
    run, {"path": {"type": "str"}, **GIT_OPTIONS, **options.ROTATE_BEFORE, "_set_secrets": {"type": "raw"}}
)
