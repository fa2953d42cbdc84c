"""Checks the items that the backup modules are given, and reads the Secrets that those keep."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from .._client.api import selector
from .._client.connection import CONNECTION_OPTIONS
from .._client.progress import in_parallel
from .._features.all_features import BY_ROLE
from .._features.backup_policy import BackupPolicy, Readings, is_forbidden
from .._features.feature import Feature
from .._input import names
from .._input.failure import Failure, about
from .._input.text import did_you_mean
from .._objects.marks import MANAGED_BY_US
from .._objects.resources import SECRET, Ref
from .._objects.stored import Stored
from .._secrets.values import replaced_name
from .._write.context import Context, Operation, Options, Params, is_removal
from .._write.read import Reading, read_each
from .._write.report import Report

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
    feature: Feature
    params: Params
    policy: BackupPolicy


def operation_on_items(run: Callable[[Params, Context], None], options: Options) -> Operation:
    """Return an operation that takes the items, which no log shows, and these `options` besides."""
    return Operation(run, {**_ITEM_OPTIONS, **options}, withheld=("items", *RELEASED_OPTIONS), common_options={})


def kept_items(params: Params) -> list[KeptItem]:
    """Return the items that are not being removed, or raise Failure for a mistake in one of them."""
    items: list[KeptItem] = []
    for label, feature, given in _given(params):
        if (
            feature.backup_policies
            and (not feature.backed_up_only_with or given.get(feature.backed_up_only_with))
            and not _is_absent(feature, given)
        ):
            with about(label):
                item = _validated(feature, given)
                items += (KeptItem(feature, item, policy) for policy in feature.backup_policies(item))
    return items


def renewed_secrets(params: Params, report: Report) -> dict[Ref, tuple[Feature, Params]]:
    """Return the Secrets that expire. An item that has a mistake, or is for another cluster, is left out."""
    secrets: dict[Ref, tuple[Feature, Params]] = {
        SECRET.named(name, namespace): (BY_ROLE[role], {}) for role, namespace, name in params.get("_set_secrets") or ()
    }
    for label, feature, given in _given(params):
        if feature.renews and not _is_absent(feature, given):
            try:
                item = _validated(feature, given)
                secrets.update(dict.fromkeys(feature.renews(item), (feature, item)))
            except Failure as failure:
                report.warn(f"{label} was left out: {failure}")
    return secrets


def replaced_secrets(policy: BackupPolicy, secrets: Iterable[Ref]) -> list[Ref]:
    """Return, for each Secret, the one in which the values that it has lost are saved. Few of those exist."""
    return [SECRET.named(replaced_name(ref.name), ref.namespace) for ref in secrets if policy.may_rotate]


def _given(params: Params) -> Iterator[tuple[str, Feature, Params]]:
    for option, role in RELEASED_OPTIONS.items():
        for index, item in enumerate(params[option] or ()):
            yield f"{option}[{index}]", BY_ROLE[role], item
    for key, items in (params["items"] or {}).items():
        # An application's list goes by APP__ROLE.
        role = key.rpartition("__")[2]
        if role not in BY_ROLE:
            advice = did_you_mean(role.removesuffix("_items"), BY_ROLE)
            raise Failure(f"each key of items must be one of the roles {', '.join(BY_ROLE)}{advice}")
        if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
            raise Failure(f"items.{key} must be a list of mappings, as {key}_items is")
        feature = BY_ROLE[role]
        for index, item in enumerate(items):
            yield f"{key}_items[{index}]", feature, {**feature.role_defaults(item), **item}


def _is_absent(feature: Feature, given: Params) -> bool:
    return is_removal(given) and "state" in feature.operation.options


def _validated(feature: Feature, given: Params) -> Params:
    item = feature.operation.validate(given)
    names.NAMESPACE.check(feature.operation.namespace_of(item), "the namespace")
    if any(item.get(name) is not None for name in CONNECTION_OPTIONS):
        raise Failure("it has connection options of its own; give each cluster an inventory host instead")
    return item


class Found(NamedTuple):
    item: KeptItem
    ref: Ref
    live: Reading


class SecretSearch:
    """Reads the Secrets that items keep, also those that only the cluster knows of. One that fails stops no other."""

    def __init__(self, context: Context, items: Sequence[KeptItem]) -> None:
        self._context = context
        self._items = items
        self._listed: dict[str, Collection[str] | None] = {}

    @cached_property
    def records(self) -> Readings:
        return read_records(self._context, [item.policy for item in self._items])

    def secrets(self) -> list[Found]:
        context, records = self._context, self.records
        return self._read(
            [(item, ref) for item in self._items for ref in item.policy.in_cluster(context, records, self._names_in)]
        )

    def with_replaced(self) -> list[Found]:
        """Return the Secrets, and after them each NAME-replaced that exists."""
        in_parallel(
            self._names_in, sorted({ref.namespace or "" for item in self._items for ref in item.policy.secrets})
        )
        found = self.secrets()
        sources = {
            replaced: (item, source)
            for item, source, _ in found
            for replaced in replaced_secrets(item.policy, [source])
        }
        live_of = {each.ref: each.live for each in found}
        possible = [ref for ref in sources if self._may_exist(ref)]
        for each in self._read([(sources[ref][0]._replace(policy=BackupPolicy([ref])), ref) for ref in possible]):
            if not is_forbidden(each.live):
                if each.live:
                    found.append(each)
            elif _may_be_rotated(live_of[sources[each.ref][1]]):
                self._context.report.warn(f"{each.ref} may hold a replaced value, but was not saved: {each.live}")
        return found

    def _read(self, wanted: Sequence[tuple[KeptItem, Ref]]) -> list[Found]:
        readings = read_secrets(self._context, [(ref, item.policy) for item, ref in wanted])
        return [Found(item, ref, readings[ref]) for item, ref in wanted]

    def _may_exist(self, ref: Ref) -> bool:
        names = self._names_in(ref.namespace or "")
        return names is None or ref.name in names

    def _names_in(self, namespace: str) -> Collection[str] | None:
        """List a namespace's Secrets once. If that fails, reads by name take over, and report any error that lasts."""
        if namespace not in self._listed:
            try:
                self._listed[namespace] = self._context.api.names(SECRET, namespace)
            except Failure:
                self._listed[namespace] = None
        return self._listed[namespace]


def read_records(context: Context, policies: Iterable[BackupPolicy]) -> Readings:
    """Read the records, and report each that cannot be read."""
    records = read_each(context.api, [ref for policy in policies for ref in policy.records], MANAGED_BY_US)
    for ref, reading in records.items():
        if isinstance(reading, Failure):
            context.report.fail_object(ref, reading)
    return records


def read_secrets(context: Context, secrets: Iterable[tuple[Ref, BackupPolicy]]) -> Readings:
    """Read the Secrets in one batch for each label."""
    batches = defaultdict(list)
    for ref, policy in secrets:
        batches[selector(dict([policy.label]))].append(ref)
    return {ref: live for label, refs in batches.items() for ref, live in read_each(context.api, refs, label).items()}


def _may_be_rotated(reading: Reading) -> bool:
    try:
        return not isinstance(reading, Failure) and any(Stored(reading).rotations.values())
    except Failure:
        return True
