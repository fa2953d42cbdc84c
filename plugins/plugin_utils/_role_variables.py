"""Reads what the user has written: the lists of items, their entries, and the connection."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..module_utils._client.connection import CONNECTION_OPTIONS
from ..module_utils._features.feature import Feature
from ..module_utils._input import limits, names
from ..module_utils._input.arguments import plain
from ..module_utils._input.failure import Failure, about
from ..module_utils._objects.resources import without_keys
from ..module_utils._write.context import COMMON_OPTIONS, Params
from ._action import OperationAction
from ._applications import lists_of
from ._internals import NO_USES, Uses, noting_uses

_ONE_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_LOGIN = ("kubeconfig", "context", "host", "api_key", "client_cert", "client_key")
_TRUST = ("ca_cert", "validate_certs", "plain_http")


def list_entries(action: OperationAction, value: object, what: str) -> list[Any] | None:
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
    return {**without_keys(task, spellings), **entry}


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
                    values = list_entries(action, action.variables.get(variable), variable) or []
                    found = [Entry(f"{variable}[{at}]", application, value) for at, value in enumerate(values)]
                except Failure as failure:
                    found = [Entry(variable, application, None, str(failure), noted.uses)]
            entries += found
            uses |= noted.uses
            if found or noted.uses.report:
                applications.append(application)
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
        return cls(without_keys(plain(options), defaults), noted.uses, vaulted, is_missing, defaults)


def _shares_the_controllers_cluster(action: OperationAction) -> bool:
    """Say whether other hosts would get the same cluster by default. With --limit, the group still has them."""
    variables = action.variables
    group = variables.get("groups", {}).get("operatorless", ())
    hosts = group if variables.get("inventory_hostname") in group else variables.get("ansible_play_hosts_all", ())
    return len(hosts) > 1 and action.is_local and not re.search("KUBECONFIG|K8S_AUTH_", action.environment)
