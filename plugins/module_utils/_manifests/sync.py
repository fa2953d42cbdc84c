"""Applies and prunes, or removes, a whole set of manifests. Its ApplySet remembers where its objects are."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import replace

from .._client.progress import in_parallel
from .._input import names
from .._input.failure import Failure, about
from .._input.text import listed
from .._objects.marks import MANAGER, PART_OF
from .._objects.resources import (
    BUILT_IN,
    CONFIG_MAP,
    NAMESPACE,
    SECRET,
    Object,
    Ref,
    Resource,
    annotate,
    annotations_of,
    controller_of,
    dig,
    labels_of,
)
from .._objects.workloads import needs_of
from .._write.change import Removal, run_or_stop
from .._write.context import Context
from .._write.edit import Edit, ensure_namespace
from .._write.guards import Act
from .._write.read import read, read_ahead_from_shared_lists, read_all, read_each, select_in, shared_list
from .._write.report import Outcome
from .job_runs import JobRuns
from .manifest import RBAC
from .remove import RemoveFromSet, ToRemove, pods_that_need, remove_objects, warn_of_remade
from .sets import ManifestSet, co_owners, has_applied, is_copy, was_applied_before_its_creation
from .stages import StagedApply
from .targets import Target

_ID = "applyset.kubernetes.io/id"
_TOOLING = "applyset.kubernetes.io/tooling"
_KINDS = "applyset.kubernetes.io/contains-group-kinds"
_NAMESPACES = "applyset.kubernetes.io/additional-namespaces"


def warn_if_role_is_missing(context: Context, name: str, option: str, declared: Container[Ref] = ()) -> None:
    """Warn if the ClusterRole does not exist, since Kubernetes accepts a binding to it.

    Whoever may not read the role gets no warning.
    """
    role = BUILT_IN[f"{RBAC}/v1", "ClusterRole"].named(name)
    if role not in declared and read_each(context.api, [role])[role] is None:
        context.report.warn(f"{role} does not exist, so the account may do nothing; create it, or correct {option}")


def parent_of(name: str, namespace: str) -> Ref:
    # The suffix leaves the set's own name free for a member.
    return CONFIG_MAP.named(f"{name}-applyset", namespace)


def applyset_id(parent: Ref) -> str:
    group, kind, namespace, name = parent.identity
    digest = hashlib.sha256(f"{name}.{namespace}.{kind}.{group}".encode()).digest()
    return f"applyset-{base64.urlsafe_b64encode(digest).decode().rstrip('=')}-v1"


class ApplySetParent:
    """Lists the set's kinds and namespaces. Widened before applying and narrowed after pruning, it orphans nothing."""

    def __init__(self, context: Context, manifest_set: ManifestSet) -> None:
        self._context = context
        self._set = manifest_set
        self._ref = parent_of(manifest_set.name, context.namespace)
        read_ahead_from_shared_lists(context, [self._ref], _ID)
        self._live = read(context, self._ref)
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
        self._context.report.record([Removal(self._context, self._ref, self._live).run()])

    def dropped_objects(self, members: Iterable[Ref]) -> dict[Ref, Object]:
        """Return the metadata of the objects that the set has applied and no longer declares."""
        api = self._context.api
        manifest_set = self._set
        known = {ref.identity for ref in members}
        namespaces = {self._context.namespace, *_listed(self._live, _NAMESPACES)}
        kinds = (entry.partition(".") for entry in sorted(_listed(self._live, _KINDS)))
        resources = list(filter(None, (api.discovery.find_in_group(group, kind) for kind, _, group in kinds)))

        def has_our_marks(live: Object) -> bool:
            as_named = manifest_set.named_apart_in(live)
            ids = (labels_of(live).get(label) for label in (PART_OF, as_named.second_part_of_label))
            return manifest_set.applyset_id in ids and not is_copy(as_named, live)

        def find(resource: Resource) -> dict[Ref, Object]:
            shared = shared_list(self._context, resource, PART_OF) if manifest_set.shares_list_of(resource) else None
            if shared is not None:
                ours = (ref for ref, live in shared.items() if manifest_set.label in labels_of(live))
                within = (ref for ref in ours if not resource.namespaced or ref.namespace in namespaces)
                return {ref: shared[ref] for ref in within if has_our_marks(shared[ref])}
            try:
                with about(f"cannot list {resource.kind} objects in order to prune"):
                    return resource.by_ref(
                        filter(has_our_marks, select_in(api, resource, namespaces, manifest_set.label))
                    )
            except Failure as failure:
                if not self._context.report.why_unknown(failure):
                    raise
            if resource != SECRET or manifest_set.may_prune_secrets:
                # If the set declares none of this kind any more, it is likely that one goes.
                is_declared = any(identity[:2] == (resource.group, resource.kind) for identity in known)
                reason = "these credentials may not list them"
                self._context.report.note_unknown("prune" if is_declared else "delete", f"any {resource.kind}", reason)
            return {}

        found = {ref: live for listed in in_parallel(find, resources) for ref, live in listed.items()}
        dropped = {ref: live for ref, live in found.items() if ref.identity not in known}
        # A hash covers its object's name, so two objects have the same one only if one is a copy.
        hashes = Counter(annotations_of(live).get(manifest_set.hash_annotation) for live in found.values())

        def is_original(live: Object) -> bool:
            as_named = manifest_set.named_apart_in(live)
            digest = annotations_of(live).get(manifest_set.hash_annotation)
            is_suspect = (digest and hashes[digest] > 1) or was_applied_before_its_creation(as_named, live)
            return has_applied(as_named, live) and not (is_suspect and is_copy(as_named, live) is None)

        dropped_objects = {ref: live for ref, live in dropped.items() if is_original(live)}
        # A controller may copy its owner's labels to what it makes.
        self._remade = [ref for ref, live in dropped.items() if not (ref in dropped_objects or controller_of(live))]
        for ref in self._remade:
            warn_of_remade(self._context, ref)
        return dropped_objects

    def _write(self, members: Collection[Ref], *, keeps_listed: bool) -> None:
        kinds = {f"{ref.resource.kind}.{ref.resource.group}".rstrip(".") for ref in members}
        namespaces = {ref.namespace for ref in members if ref.namespace and ref.namespace != self._ref.namespace}

        def revise(draft: Object, live: Object | None) -> None:
            _check_is_ours(self._ref, live)
            annotate(draft, {_TOOLING: f"{MANAGER}/v1"})
            for key, entries in (_KINDS, kinds), (_NAMESPACES, namespaces):
                annotate(draft, {key: ",".join(sorted(entries | _listed(live if keeps_listed else None, key)))})

        edit = Edit(self._context, self._ref, self._live, revise, {_ID: applyset_id(self._ref)})
        outcome = run_or_stop(self._context, edit)
        self._live = outcome.after
        self.has_changed = self.has_changed or outcome.changed


def _listed(parent: Object | None, key: str) -> set[str]:
    return set(filter(None, annotations_of(parent).get(key, "").split(",")))


def _check_is_ours(ref: Ref, live: Object | None) -> None:
    is_our_tooling = annotations_of(live).get(_TOOLING, "").startswith(f"{MANAGER}/")
    if live and not (is_our_tooling and labels_of(live).get(_ID) == applyset_id(ref)):
        raise Failure("it exists, and is not an ApplySet of ours; give the set another name")


def named_set(context: Context, name: str, *, prune: bool = False) -> ManifestSet:
    names.LABEL_VALUE.check(name or None, "the set's name")
    return ManifestSet(name, applyset_id(parent_of(name, context.namespace)) if prune else None)


def apply_manifests(context: Context, manifest_set: ManifestSet, targets: Sequence[Target]) -> list[Outcome]:
    """Converge the targets, and prune at once if nothing has failed. Errors are reported, not raised."""
    sync = SetSync(context, manifest_set, targets)
    sync.apply()
    sync.prune()
    return sync.outcomes


class SetSync:
    """Applies a set, and prunes it. These are two steps, so that a caller can wait for the new pods in between."""

    def __init__(
        self, context: Context, manifest_set: ManifestSet, targets: Sequence[Target], earlier: Sequence[Outcome] = ()
    ) -> None:
        """Set up the sync. `earlier` is what this run has done to the targets before."""
        self._context = context
        self._set = manifest_set
        self.targets = targets
        self.runs = JobRuns(context, manifest_set, targets)
        self._outcomes = {each.ref: each for each in earlier}
        self._applyset: ApplySetParent | None = None
        # The objects that the set has dropped, and those of them that no other item takes over.
        self._dropped_objects: dict[Ref, Object] = {}
        self._to_prune: list[Ref] = []

    @property
    def outcomes(self) -> list[Outcome]:
        """What has become of each target so far."""
        return list(self._outcomes.values())

    @property
    def has_something_to_prune(self) -> bool:
        return bool(self._to_prune) and not self._context.report.error

    def apply(self, *, expects_inputs: bool = False) -> None:
        """Converge the targets, and find what to prune. What a newer run adds later is then not taken for that."""
        context, targets = self._context, self.targets
        own_namespace = [target for target in targets if target.ref == NAMESPACE.named(context.namespace)]
        if not (own_namespace or self._set.patch) and (targets or not context.report.error):
            ensure_namespace(context)
        early: list[Target] = []
        if self._set.applyset_id:
            self._applyset = self._applyset or ApplySetParent(context, self._set)
            # The parent lives in the task's namespace, which may be one of the members.
            early = [] if self._applyset.exists else own_namespace
            self._apply(early)
            self._applyset.widen(self._members)
        self._apply([target for target in targets if target not in early], expects_inputs=expects_inputs)
        if self._applyset and not context.report.error:
            self._dropped_objects = self._applyset.dropped_objects(self._members)
            self._to_prune = _unclaimed(context, self._set, self._dropped_objects)
            _refuse_to_delete_inputs(context, self._set, targets, self._to_prune)
            if not self._to_prune:
                self._narrow(left=())

    def prune(self) -> list[Outcome]:
        """Prune if nothing has failed. Return the workloads that then roll, because an optional input has gone."""
        context = self._context
        if not self.has_something_to_prune:
            return []
        in_use = pods_that_need(context, self._to_prune, self.outcomes)
        for ref, pod in in_use.items():
            context.report.warn(f"{ref} was not pruned, because {pod} still needs it; a later run prunes it")
        to_remove = {ref: ToRemove(Act.PRUNE) for ref in self._to_prune if ref not in in_use}
        outcomes = remove_objects(context, self._set, to_remove)
        self._narrow(left={each.ref for each in outcomes if _has_left(each)})
        deleted = {each.ref for each in outcomes if each.action == "deleted"}
        return self._apply(
            [each for each in self.targets if self._set.restart_on_change and each.inputs.keys() & deleted]
        )

    def awaiting_pruning(self) -> list[Ref]:
        """Return the objects that `prune` would change."""
        found = read_each(self._context.api, self._to_prune, self._set.label)
        return [
            ref
            for ref, live in found.items()
            if isinstance(live, Failure)
            or not RemoveFromSet(self._context, self._set, ref, live, None, Act.PRUNE).is_up_to_date()
        ]

    def check_not_overtaken(self) -> None:
        """Raise Failure if another run has applied other manifests since `apply`. Those may need what is to go."""
        key = self._set.hash_annotation
        applied = self._outcomes if self._to_prune else {}
        self._context.api.forget(applied)
        found = read_all(self._context, list(applied), self._set.label)
        if changed := [
            ref
            for ref, live in found.items()
            if live and annotations_of(live).get(key) != annotations_of(applied[ref].after).get(key)
        ]:
            raise Failure(f"another run has changed {listed(changed)} meanwhile, so this one has pruned nothing")

    @property
    def _members(self) -> list[Ref]:
        return [target.ref for target in self.targets]

    def _apply(self, targets: Sequence[Target], *, expects_inputs: bool = False) -> list[Outcome]:
        outcomes = StagedApply(self._context, replace(self._set, expects_inputs=expects_inputs), self.runs).apply(
            targets
        )
        for each in outcomes:
            self._outcomes[each.ref] = (
                self._outcomes[each.ref].followed_by(each) if each.ref in self._outcomes else each
            )
        return outcomes

    def _narrow(self, left: Collection[Ref]) -> None:
        # A kind that stays listed costs only a request, so narrowing alone is no reason to write.
        if self._applyset and not self._context.report.error and (left or self._applyset.has_changed):
            self._applyset.narrow([*self._members, *(self._dropped_objects.keys() - left)])


def remove_manifests(context: Context, manifest_set: ManifestSet, targets: Sequence[Target], act: Act) -> None:
    """Remove the targets, and with an ApplySet withdraw from its other members. Errors are reported, not raised."""
    to_remove = {target.ref: ToRemove(act, target.manifest) for target in targets if target.is_served}
    context.report.record(Outcome(target.ref, "unchanged") for target in targets if not target.is_served)
    applyset = ApplySetParent(context, manifest_set) if manifest_set.applyset_id else None
    if applyset and not context.report.error:
        dropped_objects = _unclaimed(context, manifest_set, applyset.dropped_objects(to_remove))
        to_remove.update(dict.fromkeys(dropped_objects, ToRemove(Act.PRUNE)))
    remove_objects(context, manifest_set, to_remove)
    if not context.report.error:
        JobRuns(context, manifest_set, targets, is_leaving=True).forget()
    if applyset and not context.report.error:
        applyset.delete()


def _refuse_to_delete_inputs(
    context: Context, manifest_set: ManifestSet, targets: Sequence[Target], to_remove: Collection[Ref]
) -> None:
    """End the task if pods, of this set or of another item, could not start without something that would be pruned."""
    if not to_remove:
        return
    users = {ref: str(each.ref) for each in targets for ref in needs_of(each.manifest.body, each.ref.namespace)}
    needed = {ref: user for ref in to_remove if (user := users.get(ref) or context.other_items.item_that_needs(ref))}
    for ref, live in read_all(context, list(needed)).items():
        if RemoveFromSet(context, manifest_set, ref, live, None, Act.PRUNE).will_delete:
            advice = "declare it again, or drop that reference"
            context.report.fail_object(ref, f"the pods of {needed[ref]} still need it, so nothing was pruned; {advice}")
    context.report.stop_if_failed()


def _has_left(outcome: Outcome) -> bool:
    """Say whether the object is out of the set.

    One that a finalizer may hold stays listed, so that a later removal can wait for it.
    """
    return outcome.changed and not (outcome.after is None and dig(outcome.before, "metadata", "finalizers"))


def _unclaimed(context: Context, manifest_set: ManifestSet, dropped_objects: dict[Ref, Object]) -> list[Ref]:
    """Return the dropped objects that no other item of the site is to take over."""
    unclaimed = []
    for ref, live in dropped_objects.items():
        # A set that has the object already takes nothing over. But a Secret must not be without its keys meanwhile.
        has_a_successor = ref.resource == SECRET or not co_owners(manifest_set, live)
        if has_a_successor and ref in context.other_items.declared:
            continue
        if item := context.other_items.item_that_may_declare(ref):
            reason = f"it cannot be told yet whether {item} declares it"
            if context.report.is_for_plan:
                context.report.note_unknown("delete", ref, reason)
            else:
                context.report.warn(f"{ref} was not pruned, because {reason}")
        else:
            unclaimed.append(ref)
    return unclaimed
