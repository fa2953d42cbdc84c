"""The action of a feature's module: one task, the entries of `each`, or the items of its role."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..module_utils._features.all_features import BY_ROLE
from ..module_utils._features.feature import Feature, ReportEntry
from ..module_utils._input.arguments import plain
from ..module_utils._input.failure import Failure
from ..module_utils._input.text import listed
from ..module_utils._objects.resources import without_keys
from ..module_utils._run.each import execute_each, with_possible_rolls
from ..module_utils._run.execute import Result
from ..module_utils._run.items import Batch, Item
from ..module_utils._write.context import Params
from ._action import OperationAction
from ._applications import Selection, project_label
from ._conflicts import refuse_conflicts
from ._markdown import unified
from ._preparation import Preparation, PreparedRole
from ._reports import report_entry, with_earlier_turn
from ._role_variables import Connection, RoleLists, inherited, list_entries, name_of, namespace_of, options_of
from ._run_state import RunState, StepResult, state_of_the_run

# Enough to end one rotation and take the next. An item that changes at each turn must not go on for ever.
_MOST_TURNS = 12


class RoleRun:
    """Runs one role's items, and builds its report.

    In our playbooks, only the summary tells each error. Ansible would print the whole result of a task that fails, and
    publish none of it. So that task fails with one line, and the task that rescues it returns the result.
    """

    def __init__(self, action: OperationAction, feature: Feature, state: RunState | None, *, is_teardown: bool) -> None:
        self._action = action
        self._feature = feature
        self._state = state
        self._is_teardown = is_teardown

    def perform(self, shared: Params, execute: Callable[[Batch], Result]) -> Result:
        state, role = self._state, self._feature.role
        earlier = state.steps.get(role) if state else None
        if state and earlier and (state.is_stopped or not state.is_advancing):
            return {"changed": False, "report": earlier.report}
        if state and state.is_stopped and state.playbook != "drift":
            state.steps[role] = StepResult([f"{role}: not reached"])
            # It does not say `skipped`, since ansible-core is going to deprecate that in an action's result.
            return {"changed": False, "report": []}
        try:
            items = self._items(shared)
        except Failure as failure:
            items = [Item(f"{self._feature.items_variable}[0]", None, None, error=str(failure))]
        stopped = state.stopped_applications if state and state.playbook in ("site", "plan") else {}
        for item in items:
            item.stopped_by = stopped.get(item.application or "")
        other_items = state.other_items if state and self._feature.applies_sets else ()
        gets_another_turn = bool(state and role in state.repeated and not earlier)
        is_drift = bool(state and state.playbook == "drift")
        batch = Batch(items, self._is_teardown, other_items, gets_another_turn, is_drift, project_label(self._action))
        result = execute(batch) if any(item.is_selected for item in items) else {"changed": False}
        return self._result(items, self._action.masked(result), earlier.report if earlier else ())

    def _items(self, shared: Params) -> list[Item]:
        action, feature, state = self._action, self._feature, self._state
        # A set goes on past a bad document. Only a playbook checks it first, since it needs the set's footprint.
        checks = not self._is_teardown and bool(state or not feature.applies_sets)
        selection = state.selection if state else Selection.in_another_play(action.variables, action.tags)
        preparation = Preparation(action, shared, selection, checks=checks, is_teardown=self._is_teardown)
        earlier = state.role(feature.role) if state else None
        if state and earlier:
            role = preparation.at_its_turn(feature, earlier, has_anything_changed=state.has_changed)
        else:
            role = preparation.prepare(feature, RoleLists.of(action, feature), Connection.of(action))
        if role is not earlier:
            refuse_conflicts(role.items)
            if state:
                state.store_role(feature.role, role)
        action.vaulted.update(role.all_vaulted)
        if state and state.playbook == "plan":
            _mark_unknown(role, state, is_in_a_fleet=len(action.variables["groups"].get("operatorless", ())) > 1)
        return list(role.items)

    def _result(self, items: list[Item], result: Result, earlier: Sequence[ReportEntry]) -> Result:
        # Without `results`, the module could not be run at all.
        results = result.get("results") or [result] * len(items)
        results = [
            with_possible_rolls(each, item.footprint, item.why_unknown)
            if item.why_unknown and item.footprint and not self._feature.applies_sets
            else each
            for item, each in zip(items, results, strict=True)
        ]
        report = [
            {
                **report_entry([each], item.name or item.label, item.namespace, self._feature.published),
                **({"application": item.application} if item.application else {}),
            }
            for item, each in zip(items, results, strict=True)
            if item.is_selected
        ]
        report = with_earlier_turn(report, earlier)
        outcome: Result = {
            **{key: result[key] for key in ("changed", "diff", "warnings") if key in result},
            "report": report,
        }
        has_failed = any(entry["failed"] for entry in report)
        if not self._state:
            return {**outcome, "failed": True, "msg": result["msg"]} if has_failed else outcome
        role = self._feature.role
        self._stop_applications(self._state, report)
        if [role] == self._state.repeated[:1]:
            outcome["is_advancing"] = self._note_turn(self._state, report)
        self._state.steps[role] = self._step(self._state, report, outcome)
        if not self._action.shows_diffs:
            # A plan has them all the same, for its Markdown.
            outcome.pop("diff", None)
        if not has_failed:
            return {**outcome, **self._action.published({role: report})}
        self._state.result_of_failed_role = self._action.mask().with_masked_diffs(outcome)
        return {"changed": False, "failed": True, "msg": f"{role} has failed; the summary says why"}

    def rescue(self) -> Result:
        """Return the result of the role's task, which has just failed."""
        if not (self._state and (outcome := self._state.result_of_failed_role)):
            raise Failure(f"{self._feature.role} has failed; see the error above")
        self._state.result_of_failed_role = None
        return {**outcome, **self._action.published({self._feature.role: outcome["report"]})}

    def _step(self, state: RunState, report: Sequence[ReportEntry], outcome: Result) -> StepResult:
        feature, action = self._feature, self._action
        step = StepResult.of(feature.role, report, state.wording, [feature])
        if step.has_failed:
            step.lines = list(map(action.mask().text, step.lines))
        if any("unknown" in entry for entry in report):
            state.unknown_reports.add(feature.report_variable)
        if state.plan_file:
            step.warnings = outcome.get("warnings", ())
            step.diffs = list(map(unified, action.mask().with_masked_diffs(outcome).get("diff", ())))
        stops_the_run = any(each["failed"] or "not_reached" in each for each in report if "application" not in each)
        return replace(
            step,
            has_failed=step.has_failed or stops_the_run,
            is_failure_confined=not (stops_the_run or self._is_teardown),
            needs_attention=any(entry.get(key) for entry in report for key in ("pending", "expiring", "held_back")),
            report=report if feature.role in state.repeated else (),
        )

    def _stop_applications(self, state: RunState, report: Sequence[ReportEntry]) -> None:
        for entry in (each for each in report if "application" in each):
            if entry["failed"] or "not_reached" in entry:
                reason = (
                    f"{entry['name']} of {self._feature.role} has failed" if entry["failed"] else entry["not_reached"]
                )
                state.stopped_applications.setdefault(entry["application"], reason)

    def _note_turn(self, state: RunState, report: Sequence[ReportEntry]) -> bool:
        """Say whether a login's rotation can go on, once the later roles have followed it."""
        state.turns += 1
        is_advancing = any(
            entry.get("pending") and not entry["held"] and entry.get("application") not in state.stopped_applications
            for entry in report
        )
        state.is_advancing = is_advancing and state.turns <= _MOST_TURNS
        return state.is_advancing


def _mark_unknown(role: PreparedRole, state: RunState, *, is_in_a_fleet: bool) -> None:
    """Mark the items that use what the plan cannot tell, and the objects of all that it cannot try."""
    for item in (each for each in role.items if each.is_selected):
        if reports := sorted((item.all_uses | role.uses).report & state.unknown_reports):
            item.why_unknown = item.why_unknown or f"it uses {listed(reports)}, which is partly unknown"
        if is_in_a_fleet and item.footprint and item.footprint.reads_elsewhere:
            item.why_unknown = item.why_unknown or "another host may change what it reads in another cluster"
        if item.why_unknown:
            declared = item.footprint.declares if item.footprint else ()
            state.overlay.mark_as_unknown(declared, item.name if item.feature.applies_sets else None)


class FeatureAction(OperationAction):
    feature: Feature

    def __init_subclass__(cls) -> None:
        cls.operation = cls.feature.operation

    @classmethod
    def finalize_task_arg(cls, name: str, value: Any, templar: Any, context: Any) -> Any:
        """Leave `each` to be templated entry by entry. Ansible asks this from 2.19 on."""
        return value if name == "each" else super().finalize_task_arg(name, value, templar, context)

    @staticmethod
    def complete_arguments(_action: OperationAction, arguments: Params) -> Params:
        """Add to the arguments of a task, or of one entry, what only the controller has."""
        return arguments

    def perform(self, arguments: Params) -> Result:
        each = self.task_arguments.get("each")
        role = arguments.get("_role")
        step = arguments.get("_step")
        shared = without_keys(arguments, ("each", "_role", "_step"))
        if role:
            self.feature = BY_ROLE[role]
            # The items are no argument of the task, since Ansible before 2.19 would print them all if one failed.
            with state_of_the_run(self.variables) as state:
                self.overlay = state.overlay if state else None
                self.lists_unknowns = bool(state and state.playbook == "plan")
                run = RoleRun(self, self.feature, state, is_teardown=step == "teardown")
                return run.rescue() if step == "report" else run.perform(shared, self._execute)
        entries = None if each is None else list_entries(self, each, "each")
        if entries is None:
            return super().perform(self.complete_arguments(self, shared))
        self.operation.validate(shared, is_partial=True)
        return self._execute(Batch([self._item(f"each[{at}]", shared, entry) for at, entry in enumerate(entries)]))

    def _item(self, label: str, shared: Params, entry: Any) -> Item:
        arguments, error = {}, None
        try:
            options = options_of(self, entry)
            self.vaulted.update(self.vaulted_in(self.operation, options))
            entry = inherited(shared, plain(options))
            arguments = self.complete_arguments(self, self.with_anchored_paths(entry))
        except Failure as failure:
            error = str(failure)
        name = name_of(entry, self.operation.argument_spec["name"].get("default"))
        return Item(label, name, namespace_of(entry), arguments, error=error)

    def _execute(self, batch: Batch) -> Result:
        if not self.can_run_here():
            return self.run_as_module({}, batch)
        with self.mode() as mode:
            return execute_each(self.feature, batch, mode)
