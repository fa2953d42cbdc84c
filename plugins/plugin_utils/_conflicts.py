"""What a playbook refuses before its first write: misspelt variables, unknown tags and conflicting items."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ansible import context

from ..module_utils._client.connection import CONNECTION_OPTIONS
from ..module_utils._features.all_features import BY_ROLE, FEATURES
from ..module_utils._features.feature import Feature, Footprint
from ..module_utils._input.failure import Failure
from ..module_utils._objects.resources import Ref
from ..module_utils._run.schedule import positions_after
from ..module_utils._write.context import Params
from ._preparation import PreparedItem, PreparedRole, refused

PREFIX = "operatorless_"
# A test holds this list to the manual.
SETTINGS = (
    *("auto_backup", "backup_branch", "backup_dir", "backup_repository", "backup_vault_id", "connection", "direct"),
    *("drift_on_expiry", "project_dir", "report", "restore_as_of", "restore_from_cluster", "rotate_before"),
    *("teardown_hooks", "teardown_secrets", "watch"),
)
_VARIABLES = (*(PREFIX + name for name in SETTINGS), *(feature.items_variable for feature in FEATURES))
_ALIKE = 0.87
# All settings share their prefix, so only what follows it is compared.
_ALIKE_AFTER_PREFIX = 0.75

_NOTHING = Footprint()


def near_misses(variables: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each variable that nearly spells one of ours which is not set, with the right spelling."""
    for name in sorted(variables):
        if name not in _VARIABLES and not name.startswith(("_", "ansible_")):
            meant = _meant_by(name.lower().replace("-", "_"))
            if meant and meant not in variables:
                yield name, meant


def selected_roles(variables: Mapping[str, Any], playbook_tags: Iterable[str]) -> list[str]:
    wanted, skipped = (set(variables.get(f"ansible_{kind}_tags", ())) for kind in ("run", "skip"))
    # A playbook of the user's own that imports ours may have other tags, and may have given ours some.
    is_imported = not all(name.startswith("operatorless.k8s.") for name in context.CLIARGS.get("args", ()))
    for tag in sorted((wanted | skipped) - {*BY_ROLE, "all", "always", "never", "tagged", "untagged"}):
        if not is_imported:
            raise Failure(f"there is no tag {tag}; the tags are {', '.join(BY_ROLE)}")
    wants_all = wanted & ({"all", "tagged", *playbook_tags} - {"always"})
    return [role for role in BY_ROLE if (wants_all or role in wanted) and role not in skipped]


def _meant_by(name: str) -> str | None:
    if not name.startswith(PREFIX):
        return next(iter(difflib.get_close_matches(name, _VARIABLES, 1, _ALIKE)), None)
    suffixes = {variable.removeprefix(PREFIX): variable for variable in _VARIABLES}
    alike = difflib.get_close_matches(name.removeprefix(PREFIX), suffixes, 1, _ALIKE_AFTER_PREFIX)
    return suffixes[alike[0]] if alike else None


class _Member(NamedTuple):
    feature: Feature
    position: int
    prepared: PreparedItem

    @property
    def footprint(self) -> Footprint:
        return self.prepared.footprint or _NOTHING

    @property
    def params(self) -> Params:
        """The validated options.

        An item with a footprint has them already, and Ansible would refuse the nulls in those.
        """
        item = self.prepared.item
        return item.params if item.footprint else self.feature.operation.validate(item.params)

    def wants(self, ref: Ref) -> object:
        params = self.params
        return self.feature.wants(params, ref) if self.feature.wants and params.get("state") != "absent" else None


def without_conflicts(roles: Mapping[Feature, PreparedRole]) -> dict[Feature, PreparedRole]:
    """Return the roles, with an error on each conflicting item, and on each whose `after` names no item."""
    items = {feature: list(role.items) for feature, role in roles.items()}
    members = [_Member(feature, at, each) for feature, role in roles.items() for at, each in enumerate(role.items)]
    finders = (_contested_objects, _sets_of_one_name, _shared_accounts, _bad_orders, _late_sources)
    for member, conflict in (found for find in finders for found in find(members)):
        if not items[member.feature][member.position].conflict:
            items[member.feature][member.position] = refused(member.prepared, conflict)
    return {feature: replace(role, items=items[feature]) for feature, role in roles.items()}


def _contested_objects(members: list[_Member]) -> Iterator[tuple[_Member, str]]:
    declarers: dict[Ref, list[_Member]] = defaultdict(list)
    for member in members:
        if member.feature.wants and member.prepared.footprint and not member.prepared.unknown:
            for ref in member.prepared.footprint.declares:
                declarers[ref].append(member)
    for ref, all_of_them in declarers.items():
        if len(all_of_them) == 1:
            continue
        first_in: dict[str, tuple[_Member, object]] = {}
        for member in all_of_them:
            if (wanted := member.wants(ref)) is None:
                continue
            first, wanted_first = first_in.setdefault(_cluster_of(member.prepared), (member, wanted))
            if (member.feature, wanted) != (first.feature, wanted_first):
                for one, other in (member, first), (first, member):
                    advice = "so each would undo the other's work; declare it in one item"
                    yield one, f"{ref}: {other.prepared.item.label} declares it differently, {advice}"


def _sets_of_one_name(members: list[_Member]) -> Iterator[tuple[_Member, str]]:
    """Yield the sets that have the name of an earlier role's set, since both would be one set."""
    earlier: dict[tuple[object, ...], list[PreparedItem]] = defaultdict(list)
    for member in (each for each in members if each.feature.applies_sets and each.prepared.item.name):
        item, own = member.prepared.item, set(member.prepared.cluster_ids)
        place = str(member.prepared.options.get("name")), item.namespace
        earlier[member.feature.role, *place].append(member.prepared)
        for other in earlier[member.feature.named_apart_from, *place]:
            if not (own and other.cluster_ids) or own.intersection(other.cluster_ids):
                yield member, f"{other.item.label} has the same name and namespace; rename one, or move all of it here"


def _shared_accounts(members: list[_Member]) -> Iterator[tuple[_Member, str]]:
    """Yield the kubeconfigs that share an account by its default name, and so would get each other's rights."""
    first_with: dict[tuple[str, ...], _Member] = {}
    for member in (each for each in members if each.footprint.rights and not each.prepared.unknown):
        account = tuple(member.footprint.shares or [_cluster_of(member.prepared), *map(str, member.footprint.uses)])
        first = first_with.setdefault(account, member)
        if first.footprint.rights != member.footprint.rights:
            yield (
                member,
                (
                    f"{first.prepared.item.label} gives the same account other rights, which both would get; "
                    "set service_account.name, to another name or, to share the account, to the same"
                ),
            )


def _bad_orders(members: list[_Member]) -> Iterator[tuple[_Member, str]]:
    for member in members:
        if member.prepared.footprint and member.prepared.options.get("after") and not member.prepared.unknown:
            earlier = [each.prepared.item for each in members if each.feature is member.feature][: member.position]
            try:
                positions_after(member.params["after"], earlier)
            except Failure as failure:
                yield member, str(failure)


def _late_sources(members: list[_Member]) -> Iterator[tuple[_Member, str]]:
    """Yield the charts that read a Secret which only a later role keeps.

    They would get its value one run late, and on an empty cluster never.
    """
    for position, member in ((at, each) for at, each in enumerate(members) if each.footprint.reads):
        later = (each for each in members[position:] if each.feature is not member.feature)
        for other in (each for each in later if _cluster_of(each.prepared) == _cluster_of(member.prepared)):
            for ref in set(member.footprint.reads).intersection(other.footprint.declares):
                label = other.prepared.item.label
                yield member, f"values_from names {ref}, which {label} keeps only later; move this item to workloads"


def _cluster_of(prepared: PreparedItem) -> str:
    """Return something that is the same only for items that are certainly for one cluster."""
    return str(prepared.cluster_ids[:1] or [prepared.options.get(name) for name in CONNECTION_OPTIONS])
