"""What a playbook refuses before its first write: misspelt variables and conflicting items."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from ..module_utils._client.connection import CONNECTION_OPTIONS
from ..module_utils._features.all_features import FEATURES
from ..module_utils._features.feature import Footprint
from ..module_utils._objects.resources import Ref
from ..module_utils._run.order import Order, Relations
from ._applications import ALIKE
from ._preparation import PreparedItem

PREFIX = "operatorless_"
# A test holds this list to the manual.
SETTINGS = (
    *("auto_backup", "backup_branch", "backup_dir", "backup_repository", "backup_vault_id", "connection", "direct"),
    *(
        "drift_on_expiry",
        "import_dir",
        "import_namespaces",
        "orphans",
        "plan_dir",
        "project",
        "project_dir",
        "report",
        "restore_as_of",
    ),
    *("restore_from_cluster", "rotate_before", "teardown_hooks", "teardown_secrets", "watch"),
)
_VARIABLES = (*(PREFIX + name for name in SETTINGS), *(feature.items_variable for feature in FEATURES))
# All settings share their prefix, so only what follows it is compared.
_ALIKE_AFTER_PREFIX = 0.75

_NOTHING = Footprint()
# Each item that has to be refused, with the reason.
_Conflicts = Iterator[tuple[PreparedItem, str]]


def near_misses(variables: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each variable that nearly spells one of ours which is not set, with the right spelling."""
    for name in sorted(variables):
        if name not in _VARIABLES and not name.startswith(("_", "ansible_")) and "__" not in name:
            meant = _meant_by(name.lower().replace("-", "_"))
            if meant and meant not in variables:
                yield name, meant


def _meant_by(name: str) -> str | None:
    if not name.startswith(PREFIX):
        return next(iter(difflib.get_close_matches(name, _VARIABLES, 1, ALIKE)), None)
    suffixes = {variable.removeprefix(PREFIX): variable for variable in _VARIABLES}
    alike = difflib.get_close_matches(name.removeprefix(PREFIX), suffixes, 1, _ALIKE_AFTER_PREFIX)
    return suffixes[alike[0]] if alike else None


def refuse_conflicts(items: Sequence[PreparedItem]) -> None:
    """Refuse each item that conflicts with another, and each that has no place in its role's order."""
    finders = (_contested_objects, _sets_of_one_name, _shared_accounts, _bad_orders, _late_sources)
    for item, conflict in [found for find in finders for found in find(items)]:
        item.refuse(conflict)


def _contested_objects(items: Sequence[PreparedItem]) -> _Conflicts:
    """Yield the items that declare one object in different ways."""
    declarers: dict[Ref, list[PreparedItem]] = defaultdict(list)
    for item in items:
        if not item.unknown:
            for ref in _footprint(item).declares:
                declarers[ref].append(item)
    for ref, all_of_them in declarers.items():
        first_in: dict[str, tuple[PreparedItem, object]] = {}
        if len(all_of_them) > 1:
            for item in all_of_them:
                if (wanted := _conflict_key_of(item, ref)) is None:
                    continue
                first, wanted_first = first_in.setdefault(_cluster_of(item), (item, wanted))
                if (item.role, wanted) != (first.role, wanted_first):
                    advice = "so each would undo the other's work; declare it in one item"
                    for one, other in (item, first), (first, item):
                        yield one, f"{ref}: {other.label} declares it differently, {advice}"


def _sets_of_one_name(items: Sequence[PreparedItem]) -> _Conflicts:
    """Yield the sets that have the name of a set in an earlier list, since both would be one set."""
    earlier: dict[tuple[object, ...], list[PreparedItem]] = defaultdict(list)
    for item in (each for each in items if each.feature.applies_sets and each.name):
        own = set(item.cluster_ids)
        place = (str(item.options.get("name")), item.namespace)
        in_other_lists = (each for each in earlier[item.role, *place] if each.application != item.application)
        others = [
            *earlier[item.feature.named_apart_from, *place],
            *(in_other_lists if item.options.get("name") else ()),
        ]
        earlier[item.role, *place].append(item)
        for other in others:
            if not (own and other.cluster_ids) or own.intersection(other.cluster_ids):
                yield item, f"{other.label} has the same name and namespace; rename one, or move all of it here"
                if other.role == item.role:
                    yield other, f"{item.label} has the same name and namespace; rename one, or move all of it here"


def _shared_accounts(items: Sequence[PreparedItem]) -> _Conflicts:
    """Yield the kubeconfigs that share an account by its default name, and so would get each other's rights."""
    first_with: dict[tuple[str, ...], PreparedItem] = {}
    for item in (each for each in items if _footprint(each).rights and not each.unknown):
        footprint = _footprint(item)
        first = first_with.setdefault(
            tuple(footprint.lock_keys or [_cluster_of(item), *map(str, footprint.uses)]), item
        )
        if _footprint(first).rights != footprint.rights:
            advice = "set service_account.name, to another name or, to share the account, to the same"
            yield item, f"{first.label} gives the same account other rights, which both would get; {advice}"


def _bad_orders(items: Sequence[PreparedItem]) -> _Conflicts:
    """Yield the items whose `after` names no other item of their role, and those that wait for each other."""
    for feature in FEATURES:
        of_role = [item for item in items if item.role == feature.role]
        relations = {
            at: Relations(_cluster_of(item), item.footprint, _after_of(item))
            for at, item in enumerate(of_role)
            if item.footprint
        }
        mistakes = Order(of_role, relations, applies_sets=feature.applies_sets).mistakes
        yield from ((of_role[at], mistake) for at, mistake in mistakes.items() if not of_role[at].unknown)


def _after_of(item: PreparedItem) -> list[str] | None:
    return item.spec.params["after"] if item.spec else None


def _late_sources(items: Sequence[PreparedItem]) -> _Conflicts:
    """Yield the charts that read a Secret which only a later role keeps.

    They would get its value one run late, and on an empty cluster never.
    """
    for position, item in ((at, each) for at, each in enumerate(items) if _footprint(each).value_sources):
        later = (each for each in items[position:] if each.role != item.role)
        for other in (each for each in later if _cluster_of(each) == _cluster_of(item)):
            for ref in set(_footprint(item).value_sources).intersection(_footprint(other).declares):
                advice = "move this item to workloads"
                yield item, f"values_from names {ref}, which {other.label} keeps only later; {advice}"


def _footprint(item: PreparedItem) -> Footprint:
    return item.footprint or _NOTHING


def _conflict_key_of(item: PreparedItem, ref: Ref) -> object:
    return item.spec.conflict_key(ref) if item.spec and item.spec.params.get("state") != "absent" else None


def _cluster_of(item: PreparedItem) -> str:
    """Return something that is the same only for items that are certainly for one cluster."""
    return str(item.cluster_ids[:1] or [item.options.get(name) for name in CONNECTION_OPTIONS])
