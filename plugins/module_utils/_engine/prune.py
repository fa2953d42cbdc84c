"""The ApplySet that remembers where a set's objects are, so that those dropped from its manifests can be found."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable

from .._client.api import selector
from .._client.resources import CONFIG_MAP, Object, Ref, Resource
from .._failure import Failure, about
from .applied_set import AppliedSet
from .change import Removal
from .cluster import Cluster
from .edit import Edit
from .fieldsets import owned_by
from .manifest import PART_OF
from .objects import MANAGER, annotations_of, labels_of
from .read import in_parallel, read
from .report import Outcome

_ID = "applyset.kubernetes.io/id"
_TOOLING = "applyset.kubernetes.io/tooling"
_KINDS = "applyset.kubernetes.io/contains-group-kinds"
_NAMESPACES = "applyset.kubernetes.io/additional-namespaces"


def parent_of(name: str, namespace: str) -> Ref:
    # The suffix leaves the set's own name free for a member.
    return CONFIG_MAP.named(f"{name}-applyset", namespace)


def applyset_id(parent: Ref) -> str:
    group, kind, namespace, name = parent.identity
    digest = hashlib.sha256(f"{name}.{namespace}.{kind}.{group}".encode()).digest()
    return f"applyset-{base64.urlsafe_b64encode(digest).decode().rstrip('=')}-v1"


class ApplySet:
    """Widened before its members are applied and narrowed only after they are pruned, so no failure orphans one."""

    def __init__(self, cluster: Cluster, group: AppliedSet) -> None:
        self._cluster = cluster
        self._group = group
        self._ref = parent_of(group.name, cluster.namespace)
        self._live = read(cluster, self._ref)
        self._outcome: Outcome | None = None
        with about(self._ref):
            _check_is_ours(self._ref, self._live)

    @property
    def exists(self) -> bool:
        return self._live is not None

    def widen(self, members: Iterable[Ref]) -> None:
        self._write(members, keeps_listed=True)

    def narrow(self, members: Iterable[Ref]) -> None:
        self._write(members, keeps_listed=False)

    def delete(self) -> None:
        self._cluster.report.record([Removal(self._cluster, self._ref, self._live).run()])

    def strays(self, members: Iterable[Ref]) -> list[Ref]:
        """Return the objects that the set has applied and no longer declares."""
        api, known = self._cluster.api, {ref.identity for ref in members}
        namespaces = sorted({self._cluster.namespace, *_listed(self._live, _NAMESPACES)})
        kinds = (entry.partition(".") for entry in sorted(_listed(self._live, _KINDS)))
        resources = filter(None, (api.discovery.find_in_group(group, kind) for kind, _, group in kinds))
        places = [(each, namespace) for each in resources for namespace in (namespaces if each.namespaced else [None])]

        def find(place: tuple[Resource, str | None]) -> list[Ref]:
            with about(f"cannot list {place[0].kind} objects in order to prune"):
                found = api.select(*place, selector({PART_OF: applyset_id(self._ref)}), metadata_only=True)
            # Some controllers copy labels to what they make, so the label alone does not make an object ours.
            applied = (live for live in found if owned_by(live, self._group.manager) is not None)
            return [place[0].named(live["metadata"]["name"], place[1]) for live in applied]

        return [ref for refs in in_parallel(find, places) for ref in refs if ref.identity not in known]

    def _write(self, members: Iterable[Ref], *, keeps_listed: bool) -> None:
        edit = _ParentEdit(self._cluster, self._ref, self._live, {_ID: applyset_id(self._ref)}, owned=None)
        edit.members, edit.keeps_listed = list(members), keeps_listed
        if self._cluster.check_mode and self._outcome and self._outcome.changed:
            return
        outcome, report = edit.run(), self._cluster.report
        self._live = outcome.after
        if self._outcome is None or outcome.error:
            self._outcome = outcome
            report.record([outcome])
        elif outcome.changed:
            self._outcome.action = "created" if self._outcome.action == "created" else "updated"
            self._outcome.after, self._outcome.changed = outcome.after, True
        if outcome.error:
            report.stop_if_failed()


class _ParentEdit(Edit):
    members: list[Ref]
    keeps_listed: bool

    def revise(self, draft: Object, live: Object | None) -> list[str]:
        _check_is_ours(self.ref, live)
        kinds = {f"{ref.resource.kind}.{ref.resource.group}".rstrip(".") for ref in self.members}
        namespaces = {ref.namespace for ref in self.members if ref.namespace and ref.namespace != self.ref.namespace}
        annotations = {**annotations_of(draft), _TOOLING: f"{MANAGER}/v1"}
        for key, entries in ((_KINDS, kinds), (_NAMESPACES, namespaces)):
            annotations[key] = ",".join(sorted(entries | (_listed(live, key) if self.keeps_listed else set())))
        draft["metadata"]["annotations"] = annotations
        return []


def _listed(parent: Object | None, key: str) -> set[str]:
    return set(filter(None, annotations_of(parent).get(key, "").split(",")))


def _check_is_ours(ref: Ref, live: Object | None) -> None:
    is_ours = annotations_of(live).get(_TOOLING, "").startswith(f"{MANAGER}/") and labels_of(live).get(
        _ID
    ) == applyset_id(ref)
    if live and not is_ours:
        raise Failure("it exists, and is not an ApplySet of ours; give the set another name")
