"""What a role adds to its module: defaults, `operatorless_connection`, a report, and its part in a playbook."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ..module_utils._failure import Failure, about
from ..module_utils._input.plain import plain
from ..module_utils._jobs.job import Job
from ..module_utils._run.each import Batch
from ..module_utils._task.context import Foreseen
from ..module_utils._task.operation import Params
from ._action import OperationAction, Result
from ._entries import namespace_of
from ._reports import report_entry, role_lines


def role_arguments(job: Job, connection: Params, item: Params) -> Params:
    if job.named_apart_from and not item.get("name"):
        raise Failure(f"name is required in {job.items_variable}")
    return {**job.role_defaults(item), **connection, **item}


def role_connection(action: OperationAction) -> Params:
    with about("operatorless_connection"):
        connection = action.templated(action.variables.get("operatorless_connection")) or {}
        if not isinstance(connection, dict):
            raise Failure("it must be a mapping of connection options")
    action.given.append((action.operation, connection))
    return dict(plain(connection))


class RoleRun:
    """In one of our playbooks the task itself never fails: the summary tells each failure, once, and then fails."""

    def __init__(self, action: OperationAction, job: Job, step: str) -> None:
        self._action = action
        self._job = job
        self.is_teardown = step == "teardown"
        self._playbook = action.variables.get("__operatorless_playbook")
        self._plan = action.variables["__operatorless_plan"] if self._playbook else {}

    def is_too_late(self) -> bool:
        """Say whether an earlier role has failed, which ends all playbooks but drift."""
        return self._playbook != "drift" and any(result.get("has_failed") for result in self._earlier_results())

    def not_reached(self) -> Result:
        return {"changed": False, "report": [], "lines": [f"{self._job.role}: not reached"]}

    def merger(self, shared: Params) -> Callable[[int, Params], Params]:
        """Return the function that turns an item into the arguments of its module."""
        connection, job = role_connection(self._action), self._job
        footprints = self._plan.get("footprints")
        clashes = {each["label"]: each["clash"] for each in footprints or ()}

        def merge(position: int, item: Params) -> Params:
            label = f"{job.items_variable}[{position}]"
            if clash := clashes.get(label):
                raise Failure(clash)
            arguments = {
                **shared,
                **role_arguments(job, connection, item),
                **(job.teardown if self.is_teardown else {}),
            }
            if footprints and job.applies_sets:
                arguments["_site"] = {"items": footprints, "label": label}
            return arguments

        return merge

    def planned(self) -> dict[str, list[Foreseen]]:
        """Return, for each cluster, the changes that check mode has said that the earlier roles would make."""
        planned: dict[str, list[Foreseen]] = defaultdict(list)
        for result in self._earlier_results() if self._action.is_check_mode else ():
            for entry in result.get("report", ()):
                planned[entry.get("cluster") or ""].extend(
                    change for change in entry["changes"] if change["action"] != "kept"
                )
        return dict(planned)

    def assumed(self) -> dict[str, list[Any]]:
        """Return, for each cluster, the objects as check mode has said that auto backup would restore them."""
        sealed = next(filter(None, (result.get("assumed") for result in self._earlier_results())), None)
        return json.loads(self._action.vault.decrypt(sealed)) if sealed else {}

    def result(self, batch: Batch, result: Result) -> Result:
        # Without `results`, the module could not be run at all.
        results = result.get("results") or [result] * len(batch.entries)
        report = [
            report_entry(
                [each], name or f"{self._job.items_variable}[{position}]", namespace_of(entry), self._job.published
            )
            for position, (name, entry, each) in enumerate(zip(batch.names, batch.entries, results, strict=True))
        ]
        outcome: Result = {key: result[key] for key in ("changed", "diff", "warnings") if key in result}
        has_failed = any(entry["failed"] for entry in report)
        if self._playbook:
            return {**outcome, "report": report, "has_failed": has_failed, **self._for_the_playbook(report)}
        return {**outcome, "report": report, **({"failed": True, "msg": result["msg"]} if has_failed else {})}

    def _for_the_playbook(self, report: list[dict[str, Any]]) -> Result:
        lines = role_lines(self._job.role, report, [self._job], drift=self._playbook == "drift")
        if any(entry["failed"] for entry in report):
            self._action.tell(f"{self._job.role} has failed; the summary says why")
            lines = list(map(self._action.mask().text, lines))
        return {
            "clusters": list(dict.fromkeys(filter(None, (entry.get("cluster") for entry in report)))),
            "lines": lines,
            "is_expiring": any(entry.get(key) for entry in report for key in ("pending", "expiring", "held_back")),
            **self._action.published({self._job.role: report}),
        }

    def _earlier_results(self) -> list[Result]:
        variables = list(self._plan.get("result_variables", ()))
        earlier = variables[: variables.index(self._job.result_variable)] if variables else []
        return [self._action.variables.get(name) or {} for name in earlier]
