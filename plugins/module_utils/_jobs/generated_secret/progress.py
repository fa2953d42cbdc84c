"""Decides whether a new value has reached the servers, the copies and the pods that take it."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..._input.wording import listed
from ..._manifests.job_runs import has_completed_with
from ..._objects.marks import LOGINS, POD_NAMESPACES
from ..._objects.mask import forms_of
from ..._objects.metadata import annotations_of, dig, secret_data
from ..._objects.resources import CONFIG_MAP, JOB, SECRET, Object, Ref
from ..._objects.workloads import checksum_key, pod_annotations
from ..._rollout.checksums import checksum_of
from ..._rollout.followers import why_followers_hold
from ..._rollout.gate import Gate
from ..._rollout.held_back import report_held_back
from ..._rollout.listing import WORKLOADS, Listing
from ..._rollout.pod_inputs import inputs_of
from ..._rollout.restart import roll
from ..._rollout.stages import fail_drift_if_held_for_a_day, why_pods_hold
from ..._secrets.latest import copies_of
from ..._secrets.logins import login_traces
from ..._secrets.values import SHORTEST_TELLING_VALUE
from ..._task.context import Task
from ..._task.report import Outcome
from ..._write.read import read_all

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


class Progress:
    def __init__(self, task: Task, value: NewValue) -> None:
        self._task = task
        self._value = value
        self._listing = Listing(task)
        self._forms = {form for text in value.texts for form in forms_of(text)}

    def obstacle(self, settle: int | None, timeout: float) -> str | None:
        """Roll what has yet to roll, and wait for it. Return what still stands in the way of the next stage."""
        task, value = self._task, self._value
        marked = self._listing.everywhere([SECRET], LOGINS)
        traces = login_traces(value.name, marked)
        holders = {each.witness for each in traces}
        behind = [each.witness for each in traces if each.generation.number < value.generation]
        if behind := sorted({*behind, *(copies_of(task, [value.secret]).keys() - holders)}):
            return f"{listed(behind)}: it takes the password, and has yet to follow; run its item, or delete it"
        elsewhere = (name for ref in holders for name in annotations_of(marked[ref]).get(POD_NAMESPACES, "").split(","))
        namespaces = sorted({*(ref.namespace or "" for ref in holders), *filter(None, elsewhere)})
        found = self._listing.within([SECRET, CONFIG_MAP], namespaces)
        inputs = self._inputs(holders, found)
        workloads = self._listing.within(WORKLOADS, namespaces)
        servers = read_all(task, list(value.servers))
        followers = why_followers_hold(task, self._listing, holders)
        if self._listing.failures:
            return f"what uses the password is unknown, because {'; '.join(sorted(self._listing.failures))}"
        if reasons := list(filter(None, (self._why_not_accepting(ref, live, inputs) for ref, live in servers.items()))):
            return "; ".join(reasons)
        gate = self._rolled(workloads, servers, inputs)
        obstacle = (
            gate.wait_until_rolled(timeout)
            or self._why_former_is_in_use(gate, namespaces)
            or self._why_pods_hold(gate, settle)
        )
        if obstacle:
            fail_drift_if_held_for_a_day(task, value.secret, obstacle, gate.written_at(inputs))
        return obstacle or followers

    def _why_pods_hold(self, gate: Gate, settle: int | None) -> str | None:
        old_pods = gate.old_pods(gate.objects) if self._value.waits_for_other_pods else []
        obstacle = why_pods_hold(old_pods, gate.written_at(gate.objects), settle)
        if old_pods and self._value.former and not obstacle:
            self._task.report.warn(
                f"{listed(old_pods)}: not ours to renew, and left with a password that is now retired"
            )
        return obstacle

    def _rolled(
        self, workloads: Mapping[Ref, Object], servers: Mapping[Ref, Object | None], inputs: Mapping[Ref, Object]
    ) -> Gate:
        """Roll the servers, and the workloads that have a checksum of ours, for all of `inputs` that they read."""
        task, keys = self._task, set(map(checksum_key, inputs))
        ours = (ref for ref, live in workloads.items() if ref in servers or keys.intersection(pod_annotations(live)))
        rolled = roll(task, workloads, inputs, {ref: inputs_of(workloads[ref], ref.namespace) for ref in ours})
        task.report.stop_if_failed()
        jobs = {ref: live for ref, live in servers.items() if live and ref.resource == JOB}
        inline = {ref: live for ref, live in workloads.items() if self._holds(_text_of(ref, live))}
        awaited = {ref: Outcome(ref, "unchanged", live, live) for ref, live in {**jobs, **inline}.items()}
        awaited.update((each.ref, each) for each in rolled)
        return Gate(task, self._listing, inputs, list(awaited.values()), report_held_back(task, rolled, keys))

    def _why_former_is_in_use(self, gate: Gate, namespaces: list[str]) -> str | None:
        """A chart may prefer what its `lookup` finds, and a pod may have the password in its own spec."""
        if len(self._value.former) < SHORTEST_TELLING_VALUE:
            return None
        forms = forms_of(self._value.former)
        found = {**self._listing.within([SECRET, CONFIG_MAP], namespaces), **gate.running_pods()}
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
        checksums = {checksum_key(accepted): checksum_of(self._task, accepted, inputs[accepted])}
        if live is None:
            has_completed = has_completed_with(self._task, ref, checksums)
            return None if has_completed else f"{ref} has yet to complete with {accepted}; {_HOW_A_JOB_RUNS}"
        is_current = checksums.items() <= pod_annotations(live).items()
        return None if is_current else f"{ref} has yet to run with what {accepted} says now; {_HOW_A_JOB_RUNS}"


def _text_of(ref: Ref, live: Object) -> str:
    if ref.resource == SECRET:
        return b"\n".join(secret_data(live).values()).decode(errors="replace")
    return "\n".join((dig(live, "data") or {}).values()) if ref.resource == CONFIG_MAP else json.dumps(live["spec"])
