"""Takes objects out of a set, backwards by stage. The guards decide whether each is deleted, withdrawn from or kept."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from .._client.errors import Refusal, unless_forbidden
from .._input.failure import Failure
from .._input.text import listed
from .._objects.fieldsets import (
    FieldSet,
    describe,
    entries_of,
    fields_of,
    from_paths,
    leave_behind,
    leaves,
    owned_by,
    set_of,
    union,
)
from .._objects.marks import MANAGER, PART_OF
from .._objects.resources import (
    CONFIG_MAP,
    JOB,
    POD,
    SECRET,
    Object,
    Ref,
    annotations_of,
    content_of,
    controller_of,
    dig,
    is_being_deleted,
    labels_of,
    merge_patch,
    with_metadata,
)
from .._objects.stored import Stored
from .._objects.workloads import is_workload, needs_of, workload_of
from .._secrets.adoption import NOT_FINISHED
from .._secrets.rollout import why_pods_stay
from .._write.change import Removal, run_all
from .._write.context import Context
from .._write.guards import Act, PlannedWrite, Remedy, check, first_objection
from .._write.read import Reading, read_afresh, read_each
from .._write.report import Outcome
from .._write.wait import wait_until_gone
from .apply import SetChange
from .declaration import Appending
from .manifest import Manifest, stage_of
from .sets import AGGREGATOR, ManifestSet, has_applied, is_own, merged_regions, only_ours, overridden

_AGGREGATION_SECONDS = 0.5


def warn_of_remade(context: Context, ref: Ref) -> None:
    context.report.warn(
        f"{ref} stays: it has the set's marks, but another tool has made it again; delete it if it can go"
    )


class RemoveFromSet(SetChange):
    """Takes one object out of a set. The guards decide whether it is deleted, loses the set's fields, or stays."""

    def __init__(
        self,
        context: Context,
        manifest_set: ManifestSet,
        ref: Ref,
        live: Object | None,
        manifest: Manifest | None,
        act: Act,
    ) -> None:
        super().__init__(context, manifest_set.named_apart_in(live), ref, live)
        self.origin = manifest.origin if manifest else ""
        self.reason = "" if manifest else "its item no longer has it"
        self._manifest = manifest
        self._act = act
        self.is_kept = False

    @property
    def will_delete(self) -> bool:
        return self.before is not None and not self.is_up_to_date() and not self._withdraws(self.before)

    def is_needed(self, live: Object | None) -> bool:
        if live is None or is_being_deleted(live):
            return False
        remedy = self._remedy(live)
        self.is_kept = remedy is Remedy.KEEP or (remedy is Remedy.WITHDRAW and not has_applied(self.manifest_set, live))
        return not self.is_kept

    def carry_out(self, live: Object | None) -> Object | None:
        if live is not None and self._remedy(live) is Remedy.WITHDRAW:
            return self._withdraw(live)
        if live is not None:
            self.delete(self._deletion(live))
        return None

    def _withdraws(self, live: Object) -> bool:
        try:
            return self._remedy(live) is Remedy.WITHDRAW
        except Failure:
            # It fails again at its turn, where that is reported.
            return False

    def _remedy(self, live: Object) -> Remedy | None:
        objection = first_objection(self._deletion(live))
        return objection.remedy if objection else None

    def _deletion(self, live: Object) -> PlannedWrite:
        body = self._manifest.body if self._manifest else None
        if body:
            # A keep annotation counts even if it has not been applied yet.
            live = with_metadata(live, labels_of(live), {**annotations_of(body), **annotations_of(live)})
        return self.deletion(self._act, live, body, is_borrowed=not self._is_own(live))

    def _is_own(self, live: Object) -> bool:
        if self.manifest_set.patch or not has_applied(self.manifest_set, live):
            return False
        return bool(self._manifest and self._manifest.is_always_own) or is_own(self.manifest_set, live)

    def _withdraw(self, live: Object) -> Object:
        check(self.overwrite(live))
        if self.manifest_set.own_annotation in annotations_of(live) and not self._is_own(live):
            warn_of_remade(self.context, self.ref)
        ours = owned_by(live, self.manifest_set.manager)
        if ours is None and self.manifest_set.appended_annotation not in annotations_of(live):
            return self._unmark(live)
        staying = {} if self._is_own(live) else overridden(self.manifest_set, live)
        if self.ref.resource == SECRET:
            write_once = from_paths(("f:data", f"f:{key}") for key in Stored(live).write_once_keys)
            staying = merged_regions(staying, write_once)
        try:
            return self._apply_nothing(live, staying, "the set had overridden them")
        except Refusal as refusal:
            if not refusal.invalid_fields:
                raise
        content: FieldSet = {step: {} for step in ours or () if step != "f:metadata"}
        staying = merged_regions(staying, content)
        return self._apply_nothing(live, staying, "the object would not be valid without them")

    def _apply_nothing(self, live: Object, staying: FieldSet, reason: str) -> Object:
        appending = Appending(self.manifest_set, {}, live)
        left = leave_behind(live, self.manifest_set.manager, merged_regions(staying, from_paths(appending.lists)))
        after = self.apply(live, appending.onto(left), self.ref.blank())
        self.changed = True
        if kept := list(leaves(only_ours(self.manifest_set, live, staying))):
            self.context.report.warn(f"{self.ref}: these fields keep their values, as {reason}: {describe(kept)}")
        return self._unmark(after)

    def _unmark(self, live: Object) -> Object:
        """Remove the marks that no apply can, since the object has lost its `managedFields` at some time."""

        # A set of the same name needs the label too.
        of_other_sets = union(
            *(fields_of(each) for each in entries_of(live) if set_of(each) not in (None, self.manifest_set.name))
        )
        is_shared = dig(of_other_sets, "f:metadata", "f:labels", f"f:{self.manifest_set.label}") is not None
        marks = [key for key in self.manifest_set.marks if not (is_shared and key == self.manifest_set.label)]

        def unmarked(entries: dict[str, str]) -> dict[str, str]:
            ours = {key: entries[key] for key in marks if key in entries}
            ours[PART_OF] = self.manifest_set.applyset_id or ""
            return {key: value for key, value in entries.items() if ours.get(key) != value}

        draft = with_metadata(content_of(live), unmarked(labels_of(live)), unmarked(annotations_of(live)))
        if (labels_of(draft), annotations_of(draft)) == (labels_of(live), annotations_of(live)):
            return live
        if not self.context.check_mode:
            draft = self.api.patch(self.ref, live, merge_patch(content_of(live), draft), MANAGER)
        self.changed = True
        return draft


def pods_that_need(context: Context, to_remove: Collection[Ref], members: Iterable[Outcome]) -> dict[Ref, Ref]:
    """Return such a pod for each of the `to_remove` that has one.

    The pods that the set itself replaces or deletes do not count, since its wait has seen to those.
    """
    rolling = (each.ref for each in members if is_workload(each.ref) and not (each.after and why_pods_stay(each.after)))
    going = {*to_remove, *rolling}
    namespaces = sorted({ref.namespace or "" for ref in to_remove if ref.resource in (CONFIG_MAP, SECRET)})
    return {
        needed: POD.ref_of(pod)
        for namespace in namespaces
        for pod in _pods_in(context, namespace)
        if not is_being_deleted(pod) and going.isdisjoint([POD.ref_of(pod), workload_of(pod), _job_of(pod)])
        for needed in needs_of(pod, namespace)
        if needed in to_remove
    }


def _pods_in(context: Context, namespace: str) -> list[Object]:
    with unless_forbidden():
        return context.api.select(POD, namespace, fields=NOT_FINISHED)
    return []


def _job_of(pod: Object) -> Ref | None:
    owner = controller_of(pod)
    return JOB.named(owner["name"], pod["metadata"]["namespace"]) if owner and owner["kind"] == JOB.kind else None


class ToRemove(NamedTuple):
    act: Act
    manifest: Manifest | None = None


def remove_objects(context: Context, manifest_set: ManifestSet, to_remove: Mapping[Ref, ToRemove]) -> list[Outcome]:
    """Take the objects out of the set, stage by stage. After an error or a timeout, the later stages stay."""
    readings = read_each(context.api, to_remove, manifest_set.label)

    def position(ref: Ref) -> tuple[int, bool]:
        return stage_of(ref), _is_aggregated(readings[ref])

    outcomes: dict[Ref, Outcome] = {}
    for _, refs in groupby(sorted(to_remove, key=position, reverse=True), key=position):
        removals_from_set = []
        for ref in refs:
            live, (act, manifest) = readings[ref], to_remove[ref]
            if isinstance(live, Failure):
                outcomes[ref] = Outcome(ref, "failed", error=live)
            else:
                removals_from_set.append(RemoveFromSet(context, manifest_set, ref, live, manifest, act))
        outcomes.update((outcome.ref, outcome) for outcome in _remove_stage(context, manifest_set, removals_from_set))
        context.removals.is_held |= any(
            each.error and not context.report.why_unknown(each.error) for each in outcomes.values()
        )
    for ref, reason in ((ref, context.report.why_unknown(each.error)) for ref, each in outcomes.items()):
        if reason:
            context.report.note_unknown("delete", outcomes[ref].ref, reason)
    context.report.record(outcomes[ref] for ref in to_remove if not context.report.why_unknown(outcomes[ref].error))
    _delete_revived_roles(context, list(outcomes.values()))
    return list(outcomes.values())


def _remove_stage(context: Context, manifest_set: ManifestSet, removals_from_set: list[RemoveFromSet]) -> list[Outcome]:
    removals = context.removals
    if not removals.is_held and any(removal.will_delete for removal in removals_from_set):
        removals.is_held = not wait_until_gone(context, removals.terminating, manifest_set.timeout)
        removals.terminating = {}
    if removals.is_held:
        if staying := [each.ref for each in removals_from_set if not each.is_up_to_date()]:
            context.report.fail(f"{listed(staying, 1)} must stay until what is removed before it has gone; run again")
        return [Outcome(each.ref, "kept" if each.before else "unchanged") for each in removals_from_set]

    outcomes = []
    for removal, outcome in zip(removals_from_set, run_all(removals_from_set)):
        is_terminating = outcome.action == "deleted" and not removal.is_gone
        if outcome.before and (is_terminating or is_being_deleted(outcome.before)):
            removals.terminating[outcome.ref] = outcome.before
        is_kept = outcome.action == "unchanged" and removal.is_kept
        outcomes.append(replace(outcome, action="kept") if is_kept else outcome)
    return outcomes


def _is_aggregated(live: Reading) -> bool:
    return dig(live, "aggregationRule") is not None


def _delete_revived_roles(context: Context, outcomes: list[Outcome]) -> None:
    """Delete the roles that the aggregating controller has made again, as it does while it writes their rules."""
    roles = [outcome.ref for outcome in outcomes if outcome.action == "deleted" and _is_aggregated(outcome.before)]
    if not roles or context.check_mode:
        return
    time.sleep(_AGGREGATION_SECONDS)
    found = read_afresh(context.api, roles).items()
    revived = [Removal(context, ref, live) for ref, live in found if isinstance(live, dict) and _is_revived(live)]
    context.report.record(run_all(revived))


def _is_revived(role: Object) -> bool:
    return not _is_aggregated(role) and all(entry["manager"] == AGGREGATOR for entry in entries_of(role))
