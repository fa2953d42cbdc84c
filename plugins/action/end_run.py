"""Ends a playbook's run: shows its summary, writes a plan's Markdown, frees its state, and fails if anything has."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase

from ..module_utils._input.text import listed, printable
from ..module_utils._run.execute import Result
from ..plugin_utils._action import published
from ..plugin_utils._internals import core_for
from ..plugin_utils._markdown import Plan, markdown
from ..plugin_utils._run_state import RunState, state_of_the_run
from ..plugin_utils._summary import Notice, headline, in_order

_DEFAULT_CALLBACK = ("default", "ansible.builtin.default", "ansible.legacy.default")


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        variables = task_vars or {}
        host = variables["inventory_hostname"]
        with state_of_the_run(variables) as state:
            if state is None:
                return {"failed": True, "msg": "this module is for the collection's own playbooks alone"}
            if state.postponed_steps:
                return {"changed": False, "skipped": True}
            if self._task.args.get("step") == "publish":
                return published(core_for(self, variables), host, {"drift": _drift(state)})
            state.is_over = True
            result = self._show(host, list(map(printable, _summary(state))))
            failure = _write_plan(host, state) or _failure(state)
            return {**result, "failed": True, "msg": printable(f"{host} {failure}")} if failure else result

    def _show(self, host: str, lines: list[str]) -> Result:
        """Print the lines as they are under the default callback. Any other gets them in the task's result.

        The default callback would print a result as JSON, and another may be read by a program.
        """
        if constants.DEFAULT_STDOUT_CALLBACK not in _DEFAULT_CALLBACK or self._task.no_log:
            return {"changed": False, "summary": lines, "_ansible_verbose_always": True}
        banner = printable(f"SUMMARY [{host}] ").ljust(self._display.columns + 1, "*")
        # In one piece, so that no other host's line gets in between.
        self._display.display("\n".join(["", banner, *lines]))
        return {"changed": False}


def _notices(state: RunState) -> list[Notice]:
    return in_order(each for step in state.steps.values() for each in step.notices)


def _clusters(state: RunState) -> list[str]:
    return list(dict.fromkeys(f"cluster {cluster}" for step in state.steps.values() for cluster in step.clusters))


def _lines(state: RunState) -> list[str]:
    steps = dict(state.steps)
    # Teardown does this first, and says last what it has left.
    closing = [steps.pop("release")] if "release" in steps else []
    return [line for step in (*steps.values(), *closing) for line in step.lines]


def _summary(state: RunState) -> list[str]:
    total = [_total(state)] if state.playbook == "plan" else []
    return [*_clusters(state), *map(str, _notices(state)), *_lines(state), *total]


def _total(state: RunState) -> str:
    counts = sum((step.counts for step in state.steps.values()), Counter[str]())
    del counts["to keep"]
    if state.has_failed:
        return f"The plan has failed, and is incomplete{f': {headline(counts)}' if counts else ''}."
    return f"Plan: {headline(counts)}." if counts else "Plan: no changes."


def _write_plan(host: str, state: RunState) -> str | None:
    """Write the Markdown, if it was asked for. Return what went wrong."""
    if not state.plan_file:
        return None
    steps = state.steps.values()
    warnings = list(dict.fromkeys(each for step in steps for each in step.warnings))
    # A later item may have shown that, after an earlier one has made its diffs.
    diffs = [] if state.overlay.lacks_passwords else [each for step in steps for each in step.diffs]
    plan = Plan(host, _total(state), _notices(state), [*_clusters(state), *_lines(state)], warnings, diffs)
    try:
        state.plan_file.write_text(markdown(plan), encoding="utf-8")
    except OSError as error:
        return f"cannot write {state.plan_file}: {error.strerror}."
    return None


def _drift(state: RunState) -> Result:
    return {
        "drifted": state.has_changed,
        "failed": state.has_failed,
        "expiring": any(step.needs_attention for step in state.steps.values()),
        "lines": [*map(str, _notices(state)), *_lines(state)],
    }


def _failure(state: RunState) -> str | None:
    late = state.read_meanwhile & {name for step in state.steps.values() for name in step.objects}
    if late and not state.has_failed:
        advice = "so run again; see the summary above."
        return f"has changed {listed(sorted(late))} too late for the hosts that read it, {advice}"
    if state.playbook != "drift":
        is_refused = state.playbook == "site" and not state.prepared
        verdict = "has failed before any write" if is_refused else "has failed"
        return f"{verdict}; see the summary above." if state.has_failed else None
    drift = _drift(state)
    verdicts = {
        "has drifted": drift["drifted"],
        "fails a check": drift["failed"],
        "has a credential that is held back, pending or about to expire": drift["expiring"] and state.fails_on_expiry,
    }
    return next((f"{verdict}; see the summary above." for verdict, applies in verdicts.items() if applies), None)
