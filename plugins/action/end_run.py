"""Ends a playbook's run: shows its summary, frees its state, and fails if anything has."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._input.text import listed
from ..module_utils._run.execute import Result
from ..plugin_utils._action import published
from ..plugin_utils._internals import core_for
from ..plugin_utils._run_state import RunState, state_of_the_run


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        variables, step = task_vars or {}, self._task.args["step"]
        host = variables["inventory_hostname"]
        with state_of_the_run(variables) as state:
            if state is None:
                return {"failed": True, "msg": "this module is for the collection's own playbooks alone"}
            if state.postponed_steps:
                return {"changed": False, "skipped": True}
            if step == "publish":
                return published(core_for(self, variables), host, {"drift": _drift(state)})
            if step == "summary":
                return {"msg": _summary(state), "_ansible_verbose_always": True}
            state.is_over = True
            failure = _failure(state)
            return {"failed": True, "msg": f"{host} {failure} above."} if failure else {"changed": False}


def _lines(state: RunState) -> list[str]:
    steps = dict(state.steps)
    # Teardown does this first, and says last what it has left.
    closing = [steps.pop("release")] if "release" in steps else []
    return [line for step in (*steps.values(), *closing) for line in step.lines]


def _summary(state: RunState) -> list[str]:
    clusters = dict.fromkeys(cluster for step in state.steps.values() for cluster in step.clusters)
    return [*(f"cluster {cluster}" for cluster in clusters), *_lines(state)]


def _drift(state: RunState) -> Result:
    return {
        "drifted": state.has_changed,
        "failed": state.has_failed,
        "expiring": any(step.needs_attention for step in state.steps.values()),
        "lines": _lines(state),
    }


def _failure(state: RunState) -> str | None:
    late = state.read_meanwhile & {name for step in state.steps.values() for name in step.objects}
    if late and not state.has_failed:
        return f"has changed {listed(sorted(late))} too late for the hosts that read it, so run again; see the summary"
    if state.playbook != "drift":
        is_refused = state.playbook == "site" and state.has_failed and not state.prepared
        return f"has failed{' before any write' * is_refused}; see the summary" if state.has_failed else None
    drift = _drift(state)
    verdicts = {
        "has drifted": drift["drifted"],
        "fails a check": drift["failed"],
        "has a credential that is held back, pending or about to expire": drift["expiring"] and state.fails_on_expiry,
    }
    return next((f"{verdict}; see the report" for verdict, applies in verdicts.items() if applies), None)
