"""Decides whether a stage of a login's rotation has reached its servers, or its clients."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime

from ...._input import times
from ...._input.wording import listed
from ...._manifests.job_runs import has_completed_with
from ...._objects.managers import entries_of
from ...._objects.metadata import dig, secret_data
from ...._objects.resources import CONFIG_MAP, JOB, SECRET, Object, Ref
from ...._objects.workloads import checksum_key, pod_annotations
from ...._rollout.checksums import checksum_of
from ...._rollout.gate import Gate
from ...._rollout.held_back import report_held_back
from ...._rollout.listing import WORKLOADS, Listing
from ...._rollout.pod_inputs import inputs_of
from ...._rollout.restart import roll
from ...._rollout.stages import why_settling
from ...._secrets.latest import copies_of
from ...._secrets.logins import LOGINS, login_name, login_traces
from ...._secrets.values import SHORTEST_TELLING_VALUE
from ...._task.context import Task
from ...._task.mask import forms_of
from ...._task.report import Outcome
from ...._write.read import read_all
from .fields import TwoUsers
from .state import State


class Progress:
    def __init__(self, task: Task, field: TwoUsers, state: State) -> None:
        self._task = task
        self._field = field
        self._state = state
        self._listing = Listing(task)
        self._is_for_clients = state.stage == "switch"
        present, idle = (each.password.decode(errors="replace") for each in (state.present, state.idle))
        self._forms = forms_of(present if self._is_for_clients else idle)
        self._former_forms = forms_of(idle) if self._is_for_clients and len(idle) >= SHORTEST_TELLING_VALUE else ()

    def obstacle(self, settle: int, timeout: float) -> str | None:
        """Roll what has yet to roll, and wait for it. Return what still stands in the way of the next stage."""
        task, marked = self._task, self._listing.everywhere([SECRET], LOGINS)
        traces = login_traces(login_name(self._field.home), marked)
        followers = {each.witness: marked[each.witness] for each in traces}
        behind = [each.witness for each in traces if each.generation.number < self._state.generation]
        if behind := sorted({*behind, *(copies_of(task, [self._field.secret]).keys() - followers.keys())}):
            return f"{listed(behind)}: it takes the password, and has yet to follow; run its item, or delete it"
        namespaces = sorted({ref.namespace or "" for ref in followers})
        inputs = self._inputs(followers, namespaces)
        workloads = self._listing.within(WORKLOADS, namespaces)
        servers = {} if self._is_for_clients else read_all(task, self._field.servers)
        if self._listing.failures:
            return f"what uses the password is unknown, because {'; '.join(sorted(self._listing.failures))}"
        if reasons := list(filter(None, (self._why_not_accepting(ref, live, inputs) for ref, live in servers.items()))):
            return "; ".join(reasons)

        gate = self._rolled(workloads, servers, inputs)
        if obstacle := gate.wait_until_rolled(timeout) or self._why_former_is_in_use(gate, namespaces):
            return obstacle
        reached = _last_write(followers)
        others = [] if self._state.stage == "retire" else gate.others(made_until=reached)
        obstacle = why_settling(others, reached, settle)
        if others and self._is_for_clients and not obstacle:
            task.report.warn(f"{listed(others)}: not ours to renew, and left with a password that is now retired")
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
        return Gate(task, self._listing, set(inputs), list(awaited.values()), report_held_back(task, rolled, keys))

    def _why_former_is_in_use(self, gate: Gate, namespaces: list[str]) -> str | None:
        """A chart may prefer what its `lookup` finds, and a pod may have the password in its own spec."""
        if not self._former_forms:
            return None
        found = {**self._listing.within([SECRET, CONFIG_MAP], namespaces), **gate.running_pods()}
        texts = {ref: _text_of(ref, live) for ref, live in found.items() if not ref.name.endswith("-replaced")}
        former = (ref for ref, text in texts.items() if any(form in text for form in self._former_forms))
        stale = sorted(ref for ref in former if not self._holds(texts[ref]))
        return (
            f"{listed(stale)}: it still has the former password; give it the new one, or delete it" if stale else None
        )

    def _inputs(self, followers: Mapping[Ref, Object], namespaces: list[str]) -> dict[Ref, Object]:
        """Return the Secrets and ConfigMaps that have the stage's new password. Only their content tells a chart's."""
        field, found = self._field, self._listing.within([SECRET, CONFIG_MAP], namespaces)
        holding = {ref for ref, live in found.items() if self._holds(_text_of(ref, live))}
        refs = {*holding, *followers} - set(field.accepted) if self._is_for_clients else {*holding, *field.accepted}
        return {ref: found[ref] for ref in refs if ref in found and ref != field.home}

    def _holds(self, text: str) -> bool:
        return any(form in text for form in self._forms)

    def _why_not_accepting(self, ref: Ref, live: Object | None, inputs: Mapping[Ref, Object]) -> str | None:
        accepted = self._field.accepted_in(ref.namespace)
        if accepted not in inputs:
            return f"{accepted} is missing"
        if live and not (inputs_of(live, ref.namespace).keys() & inputs.keys() or self._holds(_text_of(ref, live))):
            return f"{ref} does not read {accepted}; mount that, or correct accepted_by"
        if ref.resource != JOB:
            return None if live else f"{ref} does not exist; create it, or correct accepted_by"
        checksums = {checksum_key(accepted): checksum_of(self._task, accepted, inputs[accepted])}
        if live is None:
            has_completed = has_completed_with(self._task, ref, checksums)
            return None if has_completed else f"{ref} has yet to complete with {accepted}; apply it with workloads"
        is_current = checksums.items() <= pod_annotations(live).items()
        return None if is_current else f"{ref} has yet to run with what {accepted} says now; apply it with workloads"


def _text_of(ref: Ref, live: Object) -> str:
    if ref.resource == SECRET:
        return b"\n".join(secret_data(live).values()).decode(errors="replace")
    return "\n".join((dig(live, "data") or {}).values()) if ref.resource == CONFIG_MAP else json.dumps(live["spec"])


def _last_write(followers: Mapping[Ref, Object]) -> datetime:
    """Return when the stage had reached all of them, by the clock that also says when a pod was made."""
    moments = (entry["time"] for live in followers.values() for entry in entries_of(live) if entry.get("time"))
    return max(map(times.from_text, moments), default=times.now())
