"""Prepares a list's items once: templated, validated and checked, with their files. A mistake in one stops no other."""

from __future__ import annotations

import json
import operator
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import reduce
from importlib import import_module
from typing import Any, NamedTuple

from ..module_utils._client.connection import CONNECTION_OPTIONS, cluster_ids, resolve
from ..module_utils._features.all_features import BY_ROLE
from ..module_utils._features.feature import UNTEMPLATED_NAME, Feature, Footprint
from ..module_utils._input import limits, names, times
from ..module_utils._input.arguments import plain
from ..module_utils._input.failure import Failure, about, as_failure
from ..module_utils._objects.resources import digest
from ..module_utils._run.items import Item
from ..module_utils._write.context import COMMON_OPTIONS, OtherItem, Params
from ._action import OperationAction
from ._applications import Selection, lists_of
from ._internals import NO_USES, Uses, may_have_template, noting_uses

_ONE_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_LOGIN = ("kubeconfig", "context", "host", "api_key", "client_cert", "client_key")
_TRUST = ("ca_cert", "validate_certs", "plain_http")

NEEDS_VAULT = "it needs the Vault password"

_NAMING_OPTIONS = ("name", "namespace", "secret_name", "config_map")
# What else an item's `uses` are by, besides its options: the whole item where it is one template, and its files.
_WHOLE, _FILES = "(item)", "(files)"


def entries_of(action: OperationAction, value: object, what: str) -> list[Any] | None:
    """Return the list that `value` is or gives, if any, with its entries left to be templated where they can be."""
    variable = _ONE_VARIABLE.fullmatch(value) if isinstance(value, str) else None
    if variable and isinstance(action.variables.get(variable[1]), list):
        value = action.variables[variable[1]]
    entries = value if isinstance(value, list) else action.templated(value)
    if entries and not isinstance(entries, list):
        raise Failure(f"{what} must be a list; begin each of its items with '- '")
    limits.check_objects(len(entries or ()), what)
    return None if entries is None else entries or []


def options_of(action: OperationAction, entry: object) -> dict[str, Any]:
    """Return a templated entry, whose values still say whether they came from Vault."""
    options = action.templated(entry)
    if not isinstance(options, dict):
        raise Failure("it must be a mapping of options")
    return options


def inherited(task: Params, entry: Params) -> Params:
    """Return the task's options with the entry's in their place. An entry for another cluster gets no credential."""
    dropped = {name for name in CONNECTION_OPTIONS if spellings_of(name) & entry.keys()}
    if entry.get("host") or entry.get("kubeconfig"):
        dropped.update(_LOGIN, _TRUST if entry.get("kubeconfig") else ())
    spellings = {spelling for name in dropped for spelling in spellings_of(name)}
    return {**{name: value for name, value in task.items() if name not in spellings}, **entry}


def name_of(entry: object, default: str | None = None) -> str | None:
    """Return the entry's name, or else its namespace, if that is valid and so safe to show."""
    candidates = (entry.get("name"), default, entry.get("namespace")) if isinstance(entry, Mapping) else ()
    return next((str(each) for each in candidates if names.NAME.accepts(each)), None)


def namespace_of(entry: object) -> str | None:
    """Return the entry's namespace, unless it is not valid and so may be a secret in the wrong place."""
    namespace = entry.get("namespace") if isinstance(entry, Mapping) else None
    return str.__str__(namespace) if isinstance(namespace, str) and names.NAMESPACE.accepts(namespace) else None


def spellings_of(name: str) -> set[str]:
    return {name, *CONNECTION_OPTIONS[name].get("aliases", ())}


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
        item.is_selected, entry = self._selection.has(feature.role, listed.application), listed.value
        if listed.error:
            item.error, item.unknown = listed.error, {_WHOLE: listed.error}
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
            options = {**_without(earlier.options, entry), **options}
            unknown, vaulted = {**_without(earlier.unknown, entry), **unknown}, {**earlier.vaulted, **vaulted}
        options = {**connection.item_defaults, **options}
        named = _without(options, unknown)
        name = name_of(named, feature.operation.argument_spec["name"].get("default")) if _WHOLE not in unknown else None
        item.name, item.namespace = None if "name" in unknown else name, namespace_of(named)
        item.options, item.unknown, item.uses, item.vaulted = options, unknown, uses, vaulted
        (self._check_partly if unknown else self._check)(item, connection)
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
                    options.update({name: self._placeholder(name, part[name])} if isinstance(part, dict) else {})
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
                item.feature.operation.validate(_without(item.options, item.unknown), is_partial=True)
            except Failure as failure:
                item.mistakes.append(str(failure))
        if self._is_checked(item) and not item.mistakes:
            naming = _without(item.options, item.unknown.keys() - set(_NAMING_OPTIONS))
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
            item.footprint, item.cluster_ids = item.spec.footprint(), self._cluster_ids_of(checked.params)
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
        return with_controllers_parts(self._action, feature, arguments)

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


class Entry(NamedTuple):
    """One item as it is written. With `error`, it stands for a whole list that cannot be read."""

    label: str
    application: str | None
    value: Any
    error: str | None = None
    uses: Uses = NO_USES


@dataclass(frozen=True)
class RoleLists:
    """A role's plain list and those of its applications, with the entries left to be templated where they can be."""

    entries: list[Entry]
    uses: Uses
    # Those that have items, or may have once a report is there. None stands for the plain list.
    applications: Sequence[str | None]

    @classmethod
    def of(cls, action: OperationAction, feature: Feature) -> RoleLists:
        entries, uses, applications = [], NO_USES, []
        for application, variable in lists_of(feature, action.variables).items():
            with noting_uses() as noted:
                try:
                    values = entries_of(action, action.variables.get(variable), variable) or []
                    found = [Entry(f"{variable}[{at}]", application, value) for at, value in enumerate(values)]
                except Failure as failure:
                    found = [Entry(variable, application, None, str(failure), noted.uses)]
            entries += found
            uses |= noted.uses
            applications += [application] if found or noted.uses.report else []
        return cls(entries, uses, applications)

    def only_with(self, option: str | None) -> RoleLists:
        """Return the lists with the entries emptied that certainly lack the option, so that they are not templated."""

        def emptied(entry: Entry) -> Entry:
            return entry._replace(value={}) if isinstance(entry.value, dict) and option not in entry.value else entry

        return replace(self, entries=list(map(emptied, self.entries))) if option else self

    def where(self, is_wanted: Callable[[str | None], bool]) -> RoleLists:
        """Return the lists of the applications that are wanted."""
        return replace(self, entries=[each for each in self.entries if is_wanted(each.application)])


@dataclass(frozen=True)
class Connection:
    """`operatorless_connection`, templated."""

    options: Params
    uses: Uses
    vaulted: Mapping[str, str]
    # Whether it is not set on a local host that is one of several, each of which is to be a cluster of its own.
    is_missing: bool
    # The options that all modules have, such as `namespace`, where it gives those to every item.
    item_defaults: Params = field(default_factory=dict)

    def check_is_chosen(self, arguments: Params) -> None:
        """Raise Failure if a host that was given no connection would get kubectl's current cluster."""
        if self.is_missing and not any(map(arguments.get, ("kubeconfig", "context", "host"))):
            raise Failure(
                "this host is one of several, and has no operatorless_connection, so it would get kubectl's current "
                "cluster; give it one, or to ask for that cluster, set operatorless_connection: {}"
            )

    @classmethod
    def of(cls, action: OperationAction) -> Connection:
        value = action.variables.get("operatorless_connection")
        with about("operatorless_connection"), noting_uses() as noted:
            given = action.templated(value)
            options = given or {}
            if not isinstance(options, dict):
                raise Failure("it must be a mapping of connection options")
        is_missing = given in (None, "") and _shares_the_controllers_cluster(action)
        defaults = {name: value for name, value in plain(options).items() if name in COMMON_OPTIONS}
        vaulted = action.vaulted_in(action.operation, options)
        return cls(_without(plain(options), defaults), noted.uses, vaulted, is_missing, defaults)


def _shares_the_controllers_cluster(action: OperationAction) -> bool:
    """Say whether other hosts would get the same cluster by default. With --limit, the group still has them."""
    variables = action.variables
    group = variables.get("groups", {}).get("operatorless", ())
    hosts = group if variables.get("inventory_hostname") in group else variables.get("ansible_play_hosts_all", ())
    return len(hosts) > 1 and action.is_local and not re.search("KUBECONFIG|K8S_AUTH_", action.environment)


def with_controllers_parts(action: OperationAction, feature: Feature, arguments: Params) -> Params:
    """Return the arguments with what the feature's action plugin adds, such as the content of files."""
    module = import_module(f"..action.{feature.module}", __package__).ActionModule
    return module.prepare(action, action.with_anchored_paths(arguments))  # type: ignore[no-any-return]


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


def _without(mapping: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}
