"""Finds the items that cannot both have their way, and the names in `after` that lead nowhere."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..module_utils._client.connection import CONNECTION_OPTIONS
from ..module_utils._failure import Failure
from ..module_utils._jobs.job import Footprint, Job
from ..module_utils._objects.resources import Ref
from ..module_utils._run.schedule import positions_after
from ..module_utils._task.operation import Params
from ._preparation import PreparedItem, PreparedRole, refused

_NOTHING = Footprint()


class _Member(NamedTuple):
    job: Job
    position: int
    prepared: PreparedItem

    @property
    def footprint(self) -> Footprint:
        return self.prepared.footprint or _NOTHING

    @property
    def params(self) -> Params:
        """An item with a footprint is validated already, and Ansible would refuse the nulls that this left in it."""
        item = self.prepared.item
        return item.params if item.footprint else self.job.operation.validate(item.params)

    def wants(self, ref: Ref) -> object:
        params = self.params
        return self.job.wants(params, ref) if self.job.wants and params.get("state") != "absent" else None


def without_conflicts(roles: Mapping[Job, PreparedRole]) -> dict[Job, PreparedRole]:
    """Return the roles with each such item refused."""
    items = {job: list(role.items) for job, role in roles.items()}
    members = [_Member(job, at, each) for job, role in roles.items() for at, each in enumerate(role.items)]
    finders = (_contested_objects, _sets_of_one_name, _shared_accounts, _bad_orders, _late_sources)
    for member, conflict in (found for find in finders for found in find(members)):
        if not items[member.job][member.position].conflict:
            items[member.job][member.position] = refused(member.prepared, conflict)
    return {job: replace(role, items=items[job]) for job, role in roles.items()}


def _contested_objects(members: list[_Member]) -> Iterator[tuple[_Member, str]]:
    declarers: dict[Ref, list[_Member]] = defaultdict(list)
    for member in members:
        if member.job.wants and member.prepared.footprint and not member.prepared.unknown:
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
            if (member.job, wanted) != (first.job, wanted_first):
                for one, other in (member, first), (first, member):
                    advice = "so each would undo the other's work; declare it in one item"
                    yield one, f"{ref}: {other.prepared.item.label} declares it differently, {advice}"


def _sets_of_one_name(members: list[_Member]) -> Iterator[tuple[_Member, str]]:
    """Two items with one name are one set."""
    earlier: dict[tuple[object, ...], list[PreparedItem]] = defaultdict(list)
    for member in (each for each in members if each.job.applies_sets and each.prepared.item.name):
        item, own = member.prepared.item, set(member.prepared.cluster_signs)
        place = str(member.prepared.options.get("name")), item.namespace
        earlier[member.job.role, *place].append(member.prepared)
        for other in earlier[member.job.named_apart_from, *place]:
            if not (own and other.cluster_signs) or own.intersection(other.cluster_signs):
                yield member, f"{other.item.label} has the same name and namespace; rename one, or move all of it here"


def _shared_accounts(members: list[_Member]) -> Iterator[tuple[_Member, str]]:
    """Kubeconfigs whose accounts have one name by default get each other's rights."""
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
            earlier = [each.prepared.item for each in members if each.job is member.job][: member.position]
            try:
                positions_after(member.params["after"], earlier)
            except Failure as failure:
                yield member, str(failure)


def _late_sources(members: list[_Member]) -> Iterator[tuple[_Member, str]]:
    """A chart would get such a Secret's value one run late, and on an empty cluster never."""
    for position, member in ((at, each) for at, each in enumerate(members) if each.footprint.reads):
        later = (each for each in members[position:] if each.job is not member.job)
        for other in (each for each in later if _cluster_of(each.prepared) == _cluster_of(member.prepared)):
            for ref in set(member.footprint.reads).intersection(other.footprint.declares):
                label = other.prepared.item.label
                yield member, f"values_from names {ref}, which {label} keeps only later; move this item to workloads"


def _cluster_of(prepared: PreparedItem) -> str:
    """Return something that is the same only for items that are certainly for one cluster."""
    return str(prepared.cluster_signs[:1] or [prepared.options.get(name) for name in CONNECTION_OPTIONS])
