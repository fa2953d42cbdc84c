"""Whether a new value has reached its servers, copies and pods, and how a copy in another cluster reports that."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from ..._input import times
from ..._input.text import from_base64, listed
from ..._manifests.job_runs import has_completed_with
from ..._objects.marks import LOGINS, POD_NAMESPACES
from ..._objects.mask import forms_of, is_credential
from ..._objects.resources import CONFIG_MAP, JOB, SECRET, Object, Ref, annotations_of, dig
from ..._objects.stored import Stored
from ..._objects.workloads import checksum_key, checksums_in, inputs_of, pod_annotations
from ..._secrets.followers import Follower, Registration, why_followers_hold
from ..._secrets.rollout import checksum_of, checksum_of_keys, report_held_back, roll
from ..._secrets.rotation import WORKLOADS, Listing, StageCheck, fail_drift_if_held_for_a_day, why_pods_hold
from ..._secrets.values import SHORTEST_TELLING_VALUE
from ..._secrets.versions import Logins, copies_of, login_versions, logins_in
from ..._write.context import Context
from ..._write.read import read_all
from ..._write.report import Outcome
from .copies import Copied, Source

_HOW_A_JOB_RUNS = "apply it with workloads. A chart's hook has to mount that Secret, and to run at upgrades too"


class NewValue(NamedTuple):
    """What a stage of a login's rotation hands out, or what a copy from another cluster has taken."""

    # The Secret that others copy it from.
    secret: Ref
    # All that takes it has this name among its LOGINS, with this generation once it has followed.
    name: str
    generation: int
    # The passwords by which it is also found in objects that have no such mark, as a chart's.
    texts: Sequence[str]
    # The password that must no longer be in use.
    former: str = ""
    # If it is for servers: each of them, with the Secret that it has to read.
    servers: Mapping[Ref, Ref] = {}
    # The Secrets that hold it, but not for those that it is meant for.
    excluded: Collection[Ref] = ()
    # False where a pod that keeps the old value does no harm.
    waits_for_other_pods: bool = True


class NewValueCheck:
    """Checks whether a new value has reached the servers, the copies and the pods that take it."""

    def __init__(self, context: Context, value: NewValue) -> None:
        self._context = context
        self._value = value
        self._listing = Listing(context)
        self._forms = {form for text in value.texts for form in forms_of(text)}

    def obstacle(self, settle: int | None, timeout: float) -> str | None:
        """Roll what has yet to roll, and wait for it. Return what still stands in the way of the next stage."""
        context, value = self._context, self._value
        marked = self._listing.everywhere([SECRET], LOGINS)
        seen_versions = login_versions(value.name, marked)
        holders = {each.source for each in seen_versions}
        behind = [each.source for each in seen_versions if each.generation.number < value.generation]
        if behind := sorted({*behind, *(copies_of(context, [value.secret]).keys() - holders)}):
            return f"{listed(behind)}: it takes the password, and has yet to follow; run its item, or delete it"
        elsewhere = (name for ref in holders for name in annotations_of(marked[ref]).get(POD_NAMESPACES, "").split(","))
        namespaces = sorted({*(ref.namespace or "" for ref in holders), *filter(None, elsewhere)})
        found = self._listing.within([SECRET, CONFIG_MAP], namespaces)
        inputs = self._inputs(holders, found)
        workloads = self._listing.within(WORKLOADS, namespaces)
        servers = read_all(context, list(value.servers))
        followers = why_followers_hold(context, self._listing, holders)
        if self._listing.failures:
            return f"what uses the password is unknown, because {'; '.join(sorted(self._listing.failures))}"
        if reasons := list(filter(None, (self._why_not_accepting(ref, live, inputs) for ref, live in servers.items()))):
            return "; ".join(reasons)
        stage_check = self._rolled(workloads, servers, inputs)
        obstacle = (
            stage_check.wait_until_rolled(timeout)
            or self._why_former_is_in_use(stage_check, namespaces)
            or self._why_pods_hold(stage_check, settle)
        )
        if obstacle:
            fail_drift_if_held_for_a_day(context, value.secret, obstacle, stage_check.written_at(inputs))
        return obstacle or followers

    def _why_pods_hold(self, stage_check: StageCheck, settle: int | None) -> str | None:
        old_pods = stage_check.old_pods(stage_check.objects) if self._value.waits_for_other_pods else []
        obstacle = why_pods_hold(old_pods, stage_check.written_at(stage_check.objects), settle)
        if old_pods and self._value.former and not obstacle:
            self._context.report.warn(
                f"{listed(old_pods)}: not ours to renew, and left with a password that is now retired"
            )
        return obstacle

    def _rolled(
        self, workloads: Mapping[Ref, Object], servers: Mapping[Ref, Object | None], inputs: Mapping[Ref, Object]
    ) -> StageCheck:
        """Roll the servers, and the workloads that have a checksum of ours, for all of `inputs` that they read."""
        context, keys = self._context, set(map(checksum_key, inputs))
        ours = (ref for ref, live in workloads.items() if ref in servers or keys.intersection(checksums_in(live)))
        rolled = roll(context, workloads, inputs, {ref: inputs_of(workloads[ref], ref.namespace) for ref in ours})
        context.report.stop_if_failed()
        jobs = {ref: live for ref, live in servers.items() if live and ref.resource == JOB}
        inline = {ref: live for ref, live in workloads.items() if self._holds(_text_of(ref, live))}
        awaited = {ref: Outcome(ref, "unchanged", live, live) for ref, live in {**jobs, **inline}.items()}
        awaited.update((each.ref, each) for each in rolled)
        return StageCheck(
            context, self._listing, inputs, list(awaited.values()), report_held_back(context, rolled, keys)
        )

    def _why_former_is_in_use(self, stage_check: StageCheck, namespaces: list[str]) -> str | None:
        """Name the objects that still have the former password.

        A chart may prefer what its `lookup` finds, and a pod may have the password in its own spec.
        """
        if len(self._value.former) < SHORTEST_TELLING_VALUE:
            return None
        forms = forms_of(self._value.former)
        found = {**self._listing.within([SECRET, CONFIG_MAP], namespaces), **stage_check.running_pods()}
        texts = {ref: _text_of(ref, live) for ref, live in found.items() if not ref.name.endswith("-replaced")}
        former = (ref for ref, text in texts.items() if any(form in text for form in forms))
        stale = sorted(ref for ref in former if not self._holds(texts[ref]))
        return (
            f"{listed(stale)}: it still has the former password; give it the new one, or delete it" if stale else None
        )

    def _inputs(self, holders: Collection[Ref], found: Mapping[Ref, Object]) -> dict[Ref, Object]:
        """Return the Secrets and ConfigMaps that have the new value. Only their content tells a chart's."""
        value = self._value
        holding = {ref for ref, live in found.items() if self._holds(_text_of(ref, live))}
        refs = {*holding, *(value.servers.values() or holders)}.difference(value.excluded)
        return {ref: found[ref] for ref in refs if ref in found}

    def _holds(self, text: str) -> bool:
        return any(form in text for form in self._forms)

    def _why_not_accepting(self, ref: Ref, live: Object | None, inputs: Mapping[Ref, Object]) -> str | None:
        accepted = self._value.servers[ref]
        if accepted not in inputs:
            return f"{accepted} is missing"
        if live and not (inputs_of(live, ref.namespace).keys() & inputs.keys() or self._holds(_text_of(ref, live))):
            return f"{ref} does not read {accepted}; mount that, or correct accepted_by"
        if ref.resource != JOB:
            return None if live else f"{ref} does not exist; create it, or correct accepted_by"
        checksums = {checksum_key(accepted): checksum_of(self._context, accepted, inputs[accepted])}
        if live is None:
            has_completed = has_completed_with(self._context, ref, checksums)
            return None if has_completed else f"{ref} has yet to complete with {accepted}; {_HOW_A_JOB_RUNS}"
        is_current = checksums.items() <= pod_annotations(live).items()
        return None if is_current else f"{ref} has yet to run with what {accepted} says now; {_HOW_A_JOB_RUNS}"


def _text_of(ref: Ref, live: Object) -> str:
    if ref.resource == SECRET:
        return _decoded(*(live.get("data") or {}).values())
    return "\n".join((dig(live, "data") or {}).values()) if ref.resource == CONFIG_MAP else json.dumps(live["spec"])


@lru_cache(maxsize=4096)
def _decoded(*values: str | None) -> str:
    """Return a Secret's values as one text. Each login of a namespace searches all of its Secrets."""
    return b"\n".join(from_base64(value or "") for value in values).decode(errors="replace")


class CopyRegistration:
    """Registers a copy with its source in another cluster, so that the source's rotations wait for it.

    The copy also gets a mark of its own among LOGINS, which further copies and charts take over as they follow.
    """

    def __init__(self, context: Context, copy: Ref) -> None:
        self._context = context
        self._copy = copy
        self.marks: Logins = {}
        # By a field that copies from the Secret.
        self._entries: dict[str, tuple[Registration, Follower]] = {}
        self._passwords: list[str] = []

    def register(self, sources: Mapping[str, Source], copied: Copied, stored: Stored, *, has_changes: bool) -> bool:
        """Say beside each source what the copy is about to take. Return whether that has changed a record.

        The source then has to be read again, since a stage may have ended before the rotation saw the record.
        """
        has_written = False
        for field, live in copied.rotating.items():
            source = sources[field]
            keys = tuple(sorted({each.key for each in sources.values() if each._replace(key=source.key) == source}))
            wanted = Follower(self._context.api.url, checksum_of_keys(live, keys), keys=keys)
            registration = registration_of(self._context, self._copy, field, source)
            entry = registration.revise(partial(_on_taking, wanted, has_changes=has_changes, exists=bool(stored.live)))
            if registration.has_written:
                self._context.session.to(source.connection or {}).api.forget([source.secret])
                has_written = True
            self._entries[field] = registration, entry
        name = self._copy.place
        generation = logins_in([stored.live]).get(name, 0)
        if has_changes or not generation:
            # From the clock, so that it still rises after the copy was lost.
            generation = max(generation + 1, int(times.now().timestamp()))
        self.marks = {name: generation} if copied.rotating else {}
        texts = (value.decode(errors="replace") for key, value in copied.values.items() if is_credential(key, value))
        self._passwords = [text for text in texts if len(text) >= SHORTEST_TELLING_VALUE and "\n" not in text]
        return has_written

    def conclude(self, settle: int | None, timeout: float) -> None:
        """Say beside the sources that the pods have the new values, or else report why they do not yet."""
        context, name = self._context, self._copy.place
        unfinished = [(registration, entry) for registration, entry in self._entries.values() if not entry.done]
        if not unfinished:
            return
        if context.gets_another_turn:
            self._report("its workloads have yet to roll", is_held=False)
        elif obstacle := NewValueCheck(context, NewValue(self._copy, name, self.marks[name], self._passwords)).obstacle(
            settle, timeout
        ):
            # Check mode cannot tell what later items will do about it.
            if not context.api.is_predicted(self._copy):
                context.report.warn(f"{self._copy} holds any rotation of its source: {obstacle}")
            self._report(f"{obstacle}; then run again", is_held=True)
        else:
            for registration, taken in unfinished:
                registration.revise(partial(_on_finishing, taken))

    def _report(self, next_step: str, *, is_held: bool) -> None:
        """Report what the copy waits for, unless the item's own login is waiting too."""
        if not self._context.report.values.get("pending"):
            self._context.report.values.update(pending=True, held=is_held, stage=None, next_step=next_step)


def registration_of(context: Context, copy: Ref, field: str, source: Source) -> Registration:
    follower = f"copy.{copy.namespace}.{copy.name}"
    return Registration(context, source.secret, source.connection, f"fields.{field}.from", follower)


def _on_taking(wanted: Follower, entry: Follower | None, *, has_changes: bool, exists: bool) -> bytes | None:
    """Return the new entry. No pod can have an old value of a first copy, or of one that is right already."""
    if entry and (entry.stage, entry.keys) == (wanted.stage, wanted.keys):
        return None
    is_unfinished = bool(entry and entry.stage and not entry.done)
    replaces_a_value = has_changes and (exists or entry is not None)
    return wanted._replace(done=not (is_unfinished or replaces_a_value)).encode()


def _on_finishing(taken: Follower, entry: Follower | None) -> bytes | None:
    return taken._replace(done=True).encode() if entry == taken else None
