"""The ApplySet that remembers where a set's objects are, so that those dropped from its manifests can be found."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from collections.abc import Collection, Iterable

from ..._client.parallel import in_parallel
from ..._failure import Failure, about
from ..._objects.marks import MANAGER, PART_OF
from ..._objects.metadata import annotate, annotations_of, controller_of, labels_of
from ..._objects.resources import CONFIG_MAP, Object, Ref, Resource
from ..._task.context import Task
from ..._write.change import Removal, run_or_stop
from ..._write.edit import Edit
from ..._write.read import read, select_in
from ..manifest_set import ManifestSet
from ..ownership import has_applied, is_copy, was_applied_before_its_creation
from .departure import warn_of_remade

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


class ApplySetParent:
    """Lists the set's kinds and namespaces. Widened before applying and narrowed after pruning, it orphans nothing."""

    def __init__(self, task: Task, manifest_set: ManifestSet) -> None:
        self._task = task
        self._set = manifest_set
        self._ref = parent_of(manifest_set.name, task.namespace)
        self._live = read(task, self._ref)
        self._remade: list[Ref] = []
        self.has_changed = False
        with about(self._ref):
            _check_is_ours(self._ref, self._live)

    @property
    def exists(self) -> bool:
        return self._live is not None

    def widen(self, members: Collection[Ref]) -> None:
        self._write(members, keeps_listed=True)

    def narrow(self, members: Iterable[Ref]) -> None:
        self._write([*members, *self._remade], keeps_listed=False)

    def delete(self) -> None:
        self._task.report.record([Removal(self._task, self._ref, self._live).run()])

    def strays(self, members: Iterable[Ref]) -> dict[Ref, Object]:
        """Return the metadata of the objects that the set has applied and no longer declares."""
        api, manifest_set, known = self._task.api, self._set, {ref.identity for ref in members}
        namespaces = {self._task.namespace, *_listed(self._live, _NAMESPACES)}
        kinds = (entry.partition(".") for entry in sorted(_listed(self._live, _KINDS)))
        resources = list(filter(None, (api.discovery.find_in_group(group, kind) for kind, _, group in kinds)))

        def has_our_marks(live: Object) -> bool:
            as_named = manifest_set.beside_namesake(live)
            ids = (labels_of(live).get(label) for label in (PART_OF, as_named.second_part_of_label))
            return manifest_set.applyset_id in ids and not is_copy(as_named, live)

        def find(resource: Resource) -> dict[Ref, Object]:
            with about(f"cannot list {resource.kind} objects in order to prune"):
                found = select_in(api, resource, namespaces, manifest_set.label)
            return resource.by_ref(filter(has_our_marks, found))

        found = {ref: live for listed in in_parallel(find, resources) for ref, live in listed.items()}
        dropped = {ref: live for ref, live in found.items() if ref.identity not in known}
        # A hash covers its object's name, so two objects have the same one only if one is a copy.
        hashes = Counter(annotations_of(live).get(manifest_set.hash_annotation) for live in found.values())

        def is_original(live: Object) -> bool:
            as_named = manifest_set.beside_namesake(live)
            digest = annotations_of(live).get(manifest_set.hash_annotation)
            is_suspect = (digest and hashes[digest] > 1) or was_applied_before_its_creation(as_named, live)
            return has_applied(as_named, live) and not (is_suspect and is_copy(as_named, live) is None)

        strays = {ref: live for ref, live in dropped.items() if is_original(live)}
        # A controller may copy its owner's labels to what it makes.
        self._remade = [ref for ref, live in dropped.items() if not (ref in strays or controller_of(live))]
        for ref in self._remade:
            warn_of_remade(self._task, ref)
        return strays

    def _write(self, members: Collection[Ref], *, keeps_listed: bool) -> None:
        kinds = {f"{ref.resource.kind}.{ref.resource.group}".rstrip(".") for ref in members}
        namespaces = {ref.namespace for ref in members if ref.namespace and ref.namespace != self._ref.namespace}

        def revise(draft: Object, live: Object | None) -> None:
            _check_is_ours(self._ref, live)
            annotate(draft, {_TOOLING: f"{MANAGER}/v1"})
            for key, entries in (_KINDS, kinds), (_NAMESPACES, namespaces):
                annotate(draft, {key: ",".join(sorted(entries | _listed(live if keeps_listed else None, key)))})

        edit = Edit(self._task, self._ref, self._live, revise, {_ID: applyset_id(self._ref)})
        outcome = run_or_stop(self._task, edit)
        self._live, self.has_changed = outcome.after, self.has_changed or outcome.changed


def _listed(parent: Object | None, key: str) -> set[str]:
    return set(filter(None, annotations_of(parent).get(key, "").split(",")))


def _check_is_ours(ref: Ref, live: Object | None) -> None:
    is_our_tooling = annotations_of(live).get(_TOOLING, "").startswith(f"{MANAGER}/")
    if live and not (is_our_tooling and labels_of(live).get(_ID) == applyset_id(ref)):
        raise Failure("it exists, and is not an ApplySet of ours; give the set another name")
