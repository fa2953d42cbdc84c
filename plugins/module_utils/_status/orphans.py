"""Finds the orphans: the objects that we made and that no item declares, by the item that each came from."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from .._client.progress import in_parallel
from .._features import agent_token
from .._features.all_features import BY_ROLE
from .._features.backing_resources.feature import UNNAMED_SET
from .._features.certificate_authority.spec import MODULE as AUTHORITIES
from .._features.charts.objects import MODULE as SETS
from .._features.charts.options import chart_record_of
from .._features.charts.release import with_its_objects
from .._features.generated_secret.fields import MODULE as GENERATED
from .._features.kubeconfig_secret.formats import MODULE as KUBECONFIGS
from .._features.node_ca_daemonset import SET_PREFIX as NODE_CA_SETS
from .._features.node_key_secret.feature import MODULE as NODE_KEYS
from .._features.node_key_secret.feature import PEERS_SET
from .._input.failure import Failure
from .._input.text import listed
from .._manifests.job_runs import job_record_of
from .._manifests.sets import ManifestSet, has_applied, is_copy, projects_of_set
from .._manifests.sync import applyset_id, parent_of
from .._objects.fieldsets import entries_of
from .._objects.marks import (
    CA_LABEL,
    DECLARED,
    FOLLOWERS_LABEL,
    FROM_CHART,
    HOOK,
    JOB_RUNS,
    KEEPER,
    MANAGER,
    PART_OF,
    SET_LABEL_START,
    TOKEN_OF,
)
from .._objects.resources import CONFIG_MAP, SECRET, Object, Ref, annotations_of, is_being_deleted, labels_of
from .._objects.stored import project_labels
from .._objects.workloads import needs_of
from .._write.context import Context
from .._write.other_items import ChartOfItem, Identities
from .declared import DeclaredItem, read_release

Subject = TypeVar("Subject")
Answer = TypeVar("Answer")

# The server warns whoever lists Endpoints, and Events are many. Manifests hardly ever have either.
_NOT_LISTED = ("Event", "Endpoints")
_APPLYSET = "-applyset"
# By a Secret's keeper, what its name has beyond its item's.
_SUFFIXES = {KUBECONFIGS: "-kubeconfig$", agent_token.MODULE: "-auth-token$", GENERATED: "-(users|accepted)$"}


class Name(NamedTuple):
    # Empty if all its objects are cluster-wide.
    namespace: str
    item: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.item}".lstrip("/")


@dataclass
class Orphan:
    """What is left of one item. It has only the metadata of each object."""

    name: Name
    # What sets have applied, by the set's name.
    applied: dict[str, dict[Ref, Object]] = field(default_factory=lambda: defaultdict(dict))
    # Secrets, and CAs' bundles.
    kept: dict[Ref, Object] = field(default_factory=dict)
    # Its records. An item that is still declared keeps them.
    applyset: dict[Ref, Object] = field(default_factory=dict)
    chart: Ref | None = None
    job_runs: Ref | None = None

    @property
    def objects(self) -> dict[Ref, Object]:
        return {**{ref: live for each in self.applied.values() for ref, live in each.items()}, **self.kept}


class OrphanSearch:
    """Lists the metadata of every kind, since only a pruned set records which kinds it has applied."""

    def __init__(self, context: Context, items: Sequence[DeclaredItem]) -> None:
        self._context = context
        # Why there may be more orphans, or fewer.
        self.doubts: list[str] = []
        self.found = self._list_all()
        completed = in_parallel(lambda item: _with_its_chart(context, item), items)
        # The items that may take over any object at their next run.
        self.uncertain_sets = [each.footprint.label for each in completed if each.is_set and each.is_uncertain]
        self.footprints = [item.footprint for item in completed]
        if uncertain := [item.footprint.label for item in completed if item.is_here and item.is_uncertain]:
            self.doubts.append(f"only a run of site tells all that {listed(uncertain)} declares")
        self._declared = Identities(identity for each in self.footprints for identity in each.objects)
        self._uncertain = [item for item in items if item.is_uncertain]
        self._declared_names = {
            (BY_ROLE[each.role].module, Name(each.namespace or "", each.name or "")) for each in items
        }
        # The sets that see to the objects which they have dropped, and to all others of a chart.
        self._pruned = {
            Name(item.namespace or "", item.name or "")
            for item in items
            if item.footprint.applyset or item.footprint.chart
        }
        self._applysets = {
            applyset_id(ref): Name(ref.namespace or "", ref.name.removesuffix(_APPLYSET))
            for ref in (*self.found, *(parent_of(name.item, name.namespace) for name in self._pruned))
            if ref.resource == CONFIG_MAP and ref.name.endswith(_APPLYSET)
        }

    def orphans(self) -> list[Orphan]:
        """Return them with the newest first, which is the order for removing them."""
        orphans: dict[Name, Orphan] = {}
        for ref, live in self.found.items():
            if ref in self._declared or is_being_deleted(live):
                continue
            sets, label = _sets_of(live), self._context.project_label
            # A set that has only patched another repository's object has labelled it too.
            ours = [name for name in sets if not label or label in projects_of_set(ManifestSet(name), live)]
            sources = {name: self._item_of_set(name, ref, live) for name in ours}
            if not all(sources.values()):
                continue
            for set_name, name in sources.items():
                if name:
                    orphans.setdefault(name, Orphan(name)).applied[set_name][ref] = live
            if not sets and (name := self._item_of_kept(ref, live)):
                orphans.setdefault(name, Orphan(name)).kept[ref] = live
        for orphan in (each for each in orphans.values() if (SETS, each.name) not in self._declared_names):
            namespace, item = orphan.name
            parent = parent_of(item, namespace)
            orphan.applyset = {parent: self.found[parent]} if parent in self.found else {}
            jobs = job_record_of(item, namespace)
            orphan.job_runs = jobs if JOB_RUNS in labels_of(self.found.get(jobs)) else None
            if any(map(_is_from_a_chart, orphan.objects.values())):
                orphan.chart = chart_record_of({"name": item, "namespace": namespace}) if namespace else None
        return sorted(orphans.values(), key=_creation, reverse=True)

    def _list_all(self) -> dict[Ref, Object]:
        api, label = self._context.api, self._context.project_label
        unlisted: list[str] = []

        def for_each(ask: Callable[[Subject], list[Answer]], subjects: Iterable[Subject]) -> list[Answer]:
            def answer(subject: Subject) -> list[Answer]:
                try:
                    return ask(subject)
                except Failure:
                    unlisted.append(getattr(subject, "kind", str(subject)))
                    return []

            return [each for answers in in_parallel(answer, list(subjects)) for each in answers]

        served = for_each(api.discovery.kinds_in, api.discovery.api_versions())
        kinds = {(each.group, each.kind): each for each in reversed(served) if each.kind not in _NOT_LISTED}
        found = for_each(
            lambda kind: list(kind.by_ref(api.select(kind, None, label or "", metadata_only=True)).items()),
            kinds.values(),
        )
        if unlisted:
            self.doubts.append(f"{listed(sorted(unlisted))} cannot be listed")
        return {ref: live for ref, live in sorted(found, key=lambda each: each[0]) if label or not project_labels(live)}

    def _item_of_set(self, set_name: str, ref: Ref, live: Object) -> Name | None:
        """Return the orphan that an object of this set is part of. None if an item sees to it, or may declare it."""
        manifest_set, labels = ManifestSet(set_name), labels_of(live)
        applyset = self._applysets.get(labels.get(manifest_set.second_part_of_label) or labels.get(PART_OF, ""))
        namespace = ref.namespace or self._namespace_of_set(set_name)
        module = SETS
        if set_name == UNNAMED_SET:
            name = Name(namespace, namespace or "unnamed")
        elif set_name == PEERS_SET:
            name = Name(namespace, ref.name.removesuffix("-peers"))
            module = NODE_KEYS
        elif set_name.startswith(NODE_CA_SETS):
            name = Name(namespace, set_name.removeprefix(NODE_CA_SETS))
            module = BY_ROLE["registry_trust"].module
        elif set_name != set_name.lower():
            # It goes along with its item, as a kubeconfig's account does, or is never deleted, as a chart's CRD.
            return None
        elif applyset and applyset.item == set_name:
            name = applyset
        elif _is_from_a_chart(live) and any(each.item == set_name for each in self._pruned):
            return None
        else:
            name = Name(namespace, set_name)
        is_pruned = module == SETS and name in self._pruned
        return None if is_pruned or self._may_be_declared(module, name) else self._unless_declared(module, name, ref)

    def _may_be_declared(self, module: str, name: Name) -> bool:
        """Say whether an item whose objects are not all known may be this one."""
        of_the_module = (each for each in self._uncertain if BY_ROLE[each.role].module == module)
        return any(each.name in (None, name.item) for each in of_the_module)

    def _namespace_of_set(self, set_name: str) -> str:
        """Return the one namespace that has objects of the set, if there is only one."""
        label = ManifestSet(set_name).label
        namespaces = {ref.namespace for ref, live in self.found.items() if ref.namespace and label in labels_of(live)}
        return namespaces.pop() if len(namespaces) == 1 else ""

    def _item_of_kept(self, ref: Ref, live: Object) -> Name | None:
        """Return the orphan that a Secret or a bundle is part of. None for a record, and for what is not ours."""
        labels = labels_of(live)
        annotations = annotations_of(live)
        namespace = ref.namespace or ""
        keeper = annotations.get(KEEPER)
        is_ours = DECLARED in annotations and any(entry["manager"] == MANAGER for entry in entries_of(live))
        is_record = (
            (ref.resource != SECRET and CA_LABEL not in labels)
            or not labels.keys().isdisjoint((FOLLOWERS_LABEL, TOKEN_OF))
            or ref.name.endswith("-replaced")
        )
        if is_record or not is_ours or any(not each.is_set for each in self._uncertain):
            return None
        if keeper == SETS:
            sets = _sets_in_labels(live)
            return self._item_of_set(sets[0], ref, live) if sets else None
        if keeper == NODE_KEYS:
            name = Name(namespace, ref.name.rpartition("-node-key-")[0])
            # The key of a replica that was scaled down is still its item's.
            return None if (keeper, name) in self._declared_names else name
        if CA_LABEL in labels:
            namespace, _, item = labels[CA_LABEL].partition(".")
            return self._unless_declared(AUTHORITIES, Name(namespace, item or ref.name), ref)
        item = re.sub(_SUFFIXES[keeper], "", ref.name) if keeper in _SUFFIXES else ref.name
        return self._unless_declared(keeper or GENERATED, Name(namespace, item), ref)

    def _unless_declared(self, module: str, name: Name, ref: Ref) -> Name:
        """Return `name`, or the object's own if it is only this object that an item has dropped."""
        return Name(ref.namespace or "", ref.name) if (module, name) in self._declared_names else name


def _with_its_chart(context: Context, item: DeclaredItem) -> DeclaredItem:
    """Return the item with the objects of its chart's revision, and with what the pods of those need."""
    if not (item.is_here and item.footprint.chart):
        return item
    chart = ChartOfItem(*item.footprint.chart)
    footprint = with_its_objects(context, item.footprint)
    try:
        bodies = [each.body for each in read_release(context, chart).objects]
    except Failure:
        return item._replace(footprint=footprint._replace(unnamed_kinds=None))
    needs = (
        ref.identity for body in bodies for ref in needs_of(body, body["metadata"].get("namespace") or chart.namespace)
    )
    return item._replace(footprint=footprint._replace(needs=[*footprint.needs, *needs]))


def _is_from_a_chart(live: Object) -> bool:
    annotations = annotations_of(live)
    return FROM_CHART in annotations or HOOK in annotations or annotations.get(KEEPER) == SETS


def _sets_in_labels(live: Object) -> list[str]:
    return [key.removeprefix(SET_LABEL_START) for key in labels_of(live) if key.startswith(SET_LABEL_START)]


def _sets_of(live: Object) -> list[str]:
    """Return the sets that have applied the object. Labels alone do not show that, since controllers copy them."""
    sets = map(ManifestSet, _sets_in_labels(live))
    return [each.name for each in sets if has_applied(each, live) and not is_copy(each, live)]


def _creation(orphan: Orphan) -> tuple[str, Name]:
    return min(live["metadata"]["creationTimestamp"] for live in orphan.objects.values()), orphan.name
