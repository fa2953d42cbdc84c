"""The steps that `operatorless_auto_backup` puts around the roles of `site`, and their part in its summary."""

from __future__ import annotations

from collections.abc import Sequence

from ..module_utils._failure import Failure
from ..module_utils._input.wording import shortened
from ..module_utils._jobs.job import Job
from ._action import OperationAction, Result
from ._reports import failure_lines, report_entry

_VARIABLE = "operatorless_auto_backup"
# In playbooks/roles, since it is of no use in any other play.
_ROLE = "operatorless_auto_backup"
_TITLES = {"restore": "restore", "first": "backup before the roles", "last": "backup"}


def site_steps(action: OperationAction, jobs: Sequence[Job]) -> Result:
    """Return what `site` includes, and where the results will be. A run without auto backup gets no task for it."""
    steps = [{"name": job.role, "role": f"operatorless.k8s.{job.role}", "tasks": "converge"} for job in jobs]
    results = [job.result_variable for job in jobs]
    if action.switch(_VARIABLE) and any(job.keeps for job in jobs):
        if not action.vault.secrets:
            raise Failure(f"{_VARIABLE} needs a Vault password; give one with --vault-password-file or -J")
        before, after = ({"name": f"{when} the roles", "role": _ROLE, "tasks": when} for when in ("before", "after"))
        steps = [before, *steps, after]
        results = [_result_variable("restore"), _result_variable("first"), *results, _result_variable("last")]
    return {"steps": steps, "result_variables": results}


class AutoStep:
    """As with a role, the task itself never fails: the summary tells the failure, and the roles are not reached."""

    def __init__(self, action: OperationAction, name: str) -> None:
        self._action = action
        self._name = name
        self.is_last = name == "last"

    def is_too_late(self) -> bool:
        """After a refusal to restore, a backup would add this cluster to what may be another's file."""
        earlier = list(_TITLES)[: list(_TITLES).index(self._name)]
        return any(self._result_of(name).get("has_failed") for name in earlier)

    def not_reached(self) -> Result:
        return {"changed": False, "lines": ["backup: not reached"] if self.is_last else []}

    def changed_by_roles(self) -> set[str]:
        variables = self._action.variables
        names = set(variables["__operatorless_plan"]["result_variables"]) - set(map(_result_variable, _TITLES))
        entries = (entry for name in names for entry in variables.get(name, {}).get("report", ()))
        return {change["object"] for entry in entries for change in entry["changes"]}

    def result(self, result: Result) -> Result:
        entry = report_entry([self._action.masked(result)], None, None, ())
        if self._name == "restore":
            done = [change["object"] for change in entry["changes"]]
            lines, stat = self._lines(entry, done, "restored", f"from {result.get('path')}"), "restore"
            published = {"restored": done}
        else:
            done = [f"Secret {name}" for name in result.get("saved", ())]
            lines, stat = self._lines(entry, done, "saved", f"in {result.get('path')}"), "backup"
            earlier = self._result_of("first").get("done", ()) if self.is_last else ()
            published = {"saved": sorted({*done, *earlier})}
        return {
            **{key: result[key] for key in ("changed", "diff", "warnings", "assumed") if key in result},
            "has_failed": entry["failed"],
            "report": [entry],
            "done": done,
            "lines": lines,
            **self._action.published({stat: {"path": result.get("path"), "errors": entry["errors"], **published}}),
        }

    def _lines(self, entry: Result, done: list[str], verb: str, place: str) -> list[str]:
        if self._name == "first" and not (done or entry["failed"]):
            return []
        counts = [f"{len(done)} {'would be ' if self._action.is_check_mode else ''}{verb} {place}"] if done else []
        headline = ", ".join(counts + ["failed"] * entry["failed"]) or "unchanged"
        return [f"{_TITLES[self._name]}: {headline}", *(f"  {x}" for x in (*shortened(done), *failure_lines([entry])))]

    def _result_of(self, name: str) -> Result:
        return self._action.variables.get(_result_variable(name)) or {}


def _result_variable(step: str) -> str:
    return f"__{_ROLE}_{step}"
