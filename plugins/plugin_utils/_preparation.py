"""Prepares a list's items once: templated, validated and checked, with their files. A mistake in one stops no other."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import reduce
from importlib import import_module
from typing import Any

from ..module_utils._client.connection import CONNECTION_OPTIONS, cluster_ids, resolve
from ..module_utils._features.all_features import BY_ROLE
from ..module_utils._features.feature import UNTEMPLATED_NAME, Feature, Footprint
from ..module_utils._input import times
from ..module_utils._input.arguments import plain
from ..module_utils._input.failure import Failure, as_failure
from ..module_utils._objects.resources import digest, without_keys
from ..module_utils._run.items import Item
from ..module_utils._write.context import Params
from ..module_utils._write.other_items import OtherItem
from ._action import OperationAction
from ._applications import Selection
from ._internals import NO_USES, Uses, may_have_template, noting_uses
from ._role_variables import Connection, Entry, RoleLists, name_of, namespace_of, options_of

NEEDS_VAULT = "it needs the Vault password"

_NAMING_OPTIONS = ("name", "namespace", "secret_name", "config_map")
# An item's `uses` has a key for each option. These two more stand for an item that is one template, and for its files.
_WHOLE, _FILES = "(item)", "(files)"


@dataclass(kw_only=True)
class PreparedItem(Item):
    """An item of a role, with what only the controller needs to know of it."""

    role: str
    # As the user gave them, templated. There is a placeholder for each that is `unknown`.
    options: Params = field(default_factory=dict)
    # What `site` refuses before its first write.
    mistakes: list[str] = field(default_factory=list)
    # As `cluster_ids` gives them, or none if the cluster cannot be told here.
    cluster_ids: tuple[str, ...] = ()
    # The options that could not be templated, with the reasons.
    unknown: dict[str, str] = field(default_factory=dict)
    # The parts that use a report or a lookup, and so may have to be templated again.
    uses: dict[str, Uses] = field(default_factory=dict)
    # Each text that came from Vault, and the option that has it.
    vaulted: Mapping[str, str] = field(default_factory=dict)
    conflict: str | None = None

    @property
    def feature(self) -> Feature:
        return BY_ROLE[self.role]

    @property
    def title(self) -> str:
        return f"{self.label} ({self.name})" if self.name else self.label

    @property
    def all_uses(self) -> Uses:
        return reduce(operator.or_, self.uses.values(), NO_USES)

    def as_other_item(self) -> OtherItem:
        return (self.footprint or Footprint(is_complete=False)).as_other_item(self.label, self.cluster_ids)

    def refuse(self, conflict: str) -> None:
        """Mark it as one that cannot be run, because it conflicts with another item. The first conflict counts."""
        if not self.conflict:
            self.error, self.conflict, self.footprint = conflict, conflict, None
            self.mistakes.append(conflict)


@dataclass(frozen=True)
class PreparedRole:
    items: list[PreparedItem]
    connection: Connection
    # Of a template that gives the whole list.
    uses: Uses = NO_USES

    @property
    def selected(self) -> PreparedRole:
        return replace(self, items=[item for item in self.items if item.is_selected])

    def has_secrets_to_back_up(self, feature: Feature) -> bool:
        option = feature.backed_up_only_with
        return bool(
            feature.backup_policies and (option is None or any(each.options.get(option) for each in self.items))
        )

    @property
    def all_vaulted(self) -> dict[str, str]:
        parts: list[Connection | PreparedItem] = [self.connection, *self.items]
        return {text: place for each in parts for text, place in each.vaulted.items()}


class Preparation:
    """Templates a role's items, and with `checks` validates them. `shared` has the task's own options."""

    def __init__(
        self,
        action: OperationAction,
        shared: Params,
        selection: Selection,
        *,
        checks: bool,
        is_teardown: bool = False,
        is_offline: bool = False,
    ) -> None:
        self._action = action
        self._selection = selection
        self._shared = shared
        self._checks = checks
        self._is_teardown = is_teardown
        self._removals = {role: teardown_options(action, each) for role, each in BY_ROLE.items() if is_teardown}
        self._is_direct = action.can_run_here()
        self._is_offline = is_offline
        self._rotate_before = None if is_teardown else action.rotate_before
        self._cluster_ids: dict[str, tuple[str, ...]] = {}

    def prepare(self, feature: Feature, listed: RoleLists, connection: Connection) -> PreparedRole:
        return PreparedRole([self._item(feature, connection, each) for each in listed.entries], connection, listed.uses)

    def at_its_turn(self, feature: Feature, role: PreparedRole, *, has_anything_changed: bool) -> PreparedRole:
        """Return the role with each part prepared again that may give something else by now."""
        if (role.uses | role.connection.uses).is_due(has_anything_changed=has_anything_changed):
            return self.prepare(feature, RoleLists.of(self._action, feature), Connection.of(self._action))
        due = {
            at: {part for part, uses in each.uses.items() if uses.is_due(has_anything_changed=has_anything_changed)}
            for at, each in enumerate(role.items)
        }
        if not any(due.values()):
            return role
        # Where only files are due, the list may be one that a lookup has given.
        entries = RoleLists.of(self._action, feature).entries if any(parts - {_FILES} for parts in due.values()) else []
        items = list(role.items)
        for at in filter(due.get, due):
            earlier, is_whole = items[at], _WHOLE in due[at]
            value = entries[at].value if is_whole else {name: entries[at].value[name] for name in due[at] - {_FILES}}
            entry = Entry(earlier.label, earlier.application, value)
            items[at] = self._item(feature, role.connection, entry, None if is_whole else earlier)
            if earlier.conflict:
                items[at].refuse(earlier.conflict)
        return replace(role, items=items)

    def _item(
        self, feature: Feature, connection: Connection, listed: Entry, earlier: PreparedItem | None = None
    ) -> PreparedItem:
        """Prepare one entry. With `earlier`, the entry has only the options that are to be templated again."""
        item = PreparedItem(listed.label, None, None, application=listed.application, role=feature.role)
        item.is_selected = self._selection.has(feature.role, listed.application)
        entry = listed.value
        if listed.error:
            item.error = listed.error
            item.unknown = {_WHOLE: listed.error}
            item.mistakes = [] if self._action.awaits(listed.uses) else [listed.error]
            item.why_unknown = NEEDS_VAULT if self._action.lacks_vault_password(listed.uses) else None
            return item
        given, unknown, uses = self._templated(entry)
        vaulted = self._action.vaulted_in(feature.operation, given)
        try:
            options = plain(given)
        except Failure as failure:
            options, unknown = {}, {**unknown, _WHOLE: str(failure)}
        if earlier and isinstance(entry, dict):
            options = {**without_keys(earlier.options, entry), **options}
            unknown = {**without_keys(earlier.unknown, entry), **unknown}
            vaulted = {**earlier.vaulted, **vaulted}
        options = {**connection.item_defaults, **options}
        named = without_keys(options, unknown)
        name = name_of(named, feature.operation.argument_spec["name"].get("default")) if _WHOLE not in unknown else None
        item.name = None if "name" in unknown else name
        item.namespace = namespace_of(named)
        item.options, item.unknown, item.uses, item.vaulted = options, unknown, uses, vaulted
        if unknown:
            self._check_partly(item, connection)
        else:
            self._check(item, connection)
        item.why_unknown = NEEDS_VAULT if self._action.lacks_vault_password(item.all_uses) else None
        return item

    def _templated(self, entry: object) -> tuple[dict[str, Any], dict[str, str], dict[str, Uses]]:
        """Return the options, why some could not be templated, and what they use. Each is templated on its own."""
        if isinstance(entry, dict) and not may_have_template(entry):
            return entry, {}, {}
        parts = {name: {name: value} for name, value in entry.items()} if isinstance(entry, dict) else {_WHOLE: entry}
        options, unknown, uses = {}, {}, {}
        for name, part in parts.items():
            with noting_uses() as noted:
                try:
                    options.update(options_of(self._action, part))
                except Failure as failure:
                    unknown[str(plain(name))] = str(failure)
                    if isinstance(part, dict):
                        options[name] = self._placeholder(name, part[name])
            if used := noted.uses:
                uses[str(plain(name))] = used
        return options, unknown, uses

    def _placeholder(self, name: str | None, value: object) -> Any:
        """Return what can be told of an option that cannot be templated: of a mapping, at least its keys."""
        if isinstance(value, dict):
            return {key: self._templated_or_placeholder(each) for key, each in value.items()}
        return UNTEMPLATED_NAME if name is None or name in _NAMING_OPTIONS else None

    def _templated_or_placeholder(self, value: object) -> Any:
        try:
            return self._action.templated(value)
        except Failure:
            return self._placeholder(None, value)

    def _check_partly(self, item: PreparedItem, connection: Connection) -> None:
        """Check an item with options that could not be templated.

        If those await a report, that is no mistake yet, and its other options may tell what it declares.
        """
        reasons = (why for name, why in item.unknown.items() if not self._action.awaits(item.uses.get(name, NO_USES)))
        item.mistakes = list(dict.fromkeys(reasons))
        item.error = (item.mistakes or list(item.unknown.values()))[0]
        if self._action.lacks_vault_password(item.all_uses):
            try:
                item.feature.operation.validate(without_keys(item.options, item.unknown), is_partial=True)
            except Failure as failure:
                item.mistakes.append(str(failure))
        if self._is_checked(item) and not item.mistakes:
            naming = without_keys(item.options, item.unknown.keys() - set(_NAMING_OPTIONS))
            # To remove its objects, an item needs only the options that name them.
            removal = PreparedItem(item.label, None, None, role=item.role, options={**naming, **item.feature.teardown})
            removal.is_selected = item.is_selected
            self._check(removal, connection)
            item.footprint = removal.footprint if removal.footprint and removal.footprint.declares else None

    def _check(self, item: PreparedItem, connection: Connection) -> None:
        """Give the item its arguments and files. With `checks`, also validate it and find its footprint."""
        with noting_uses() as noted:
            try:
                item.params = self._arguments(item, connection)
            except Exception as error:
                item.error = str(as_failure(error))
                item.mistakes = item.error.splitlines()
        if used := noted.uses:
            item.uses[_FILES] = used
        if item.error or not self._is_checked(item):
            return
        # An ordinary module validates for itself, since a path is one of its own machine.
        checked = item if self._is_direct else replace(item)
        try:
            checked.validate(item.feature, no_log=self._action.is_no_log)
            item.spec = checked.parse(item.feature)
            footprint = item.spec.footprint()
            item.cluster_ids = self._cluster_ids_of(checked.params)
            # Last, since an item with a mistake has no footprint.
            item.footprint = footprint
            self._action.credentials.add(item.footprint.credentials)
        except Exception as error:
            item.mistakes = str(as_failure(error)).splitlines()

    def _is_checked(self, item: PreparedItem) -> bool:
        """Say whether its footprint is needed. In a teardown, that of an item which stays protects its objects."""
        return self._checks or (self._is_teardown and not item.is_selected)

    def _arguments(self, item: PreparedItem, connection: Connection) -> Params:
        feature, options = item.feature, item.options
        if feature.named_apart_from and not options.get("name"):
            raise Failure(f"name is required in {item.label.partition('[')[0]}")
        removal = self._removals[feature.role] if self._is_teardown and item.is_selected else {}
        arguments = {**self._shared, **feature.role_defaults(options), **connection.options, **options, **removal}
        connection.check_is_chosen(arguments)
        arguments = with_rotate_before(feature, arguments, self._rotate_before)
        return completed_arguments(self._action, feature, arguments)

    def _cluster_ids_of(self, params: Params) -> tuple[str, ...]:
        """Return the IDs of its cluster. Only the machine that runs the module can tell them.

        Offline there may be no kubeconfig, so the options stand for the cluster.
        """
        key = json.dumps([params.get(name) for name in CONNECTION_OPTIONS], sort_keys=True)
        if self._is_offline:
            return (digest(key),)
        if key not in self._cluster_ids:
            self._cluster_ids[key] = cluster_ids(resolve(params, os.environ)) if self._is_direct else ()
        return self._cluster_ids[key]


def completed_arguments(action: OperationAction, feature: Feature, arguments: Params) -> Params:
    """Return the arguments with what the feature's action plugin adds, such as the content of files."""
    module = import_module(f"..action.{feature.module}", __package__).ActionModule
    return module.complete_arguments(action, action.with_anchored_paths(arguments))  # type: ignore[no-any-return]


def teardown_options(action: OperationAction, feature: Feature) -> Params:
    """Return the options that turn an item into its removal."""
    removes_secrets = action.switch("operatorless_teardown_secrets", is_strict=False)
    runs_hooks = action.switch("operatorless_teardown_hooks", default=True)
    return {
        **feature.teardown,
        **(feature.teardown_with_secrets if removes_secrets else {}),
        **({} if runs_hooks else feature.teardown_without_hooks),
    }


def with_rotate_before(feature: Feature, options: Params, moment: datetime | None) -> Params:
    """Return an item's options with the later of its own `rotate_before` and the run's."""
    if not (moment and "rotate_before" in feature.operation.options):
        return options
    own = times.past_moment(str(options.get("rotate_before") or ""), "rotate_before")
    return {**options, "rotate_before": times.to_text(max(moment, own or moment))}
