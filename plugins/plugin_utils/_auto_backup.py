"""The steps that `operatorless_auto_backup` puts around the roles of `site`, and their part in its summary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..module_utils._failure import Failure
from ..module_utils._input.wording import shortened
from ..module_utils._jobs.job import Job
from ..module_utils._run.execute import Result
from ._action import OperationAction
from ._preparation import PreparedRole
from ._reports import failure_lines, report_entry
from ._run_state import RunState, Step

_VARIABLE = "operatorless_auto_backup"
_TITLES = {"restore": "restore", "first": "backup before the roles", "last": "backup"}


def is_wanted(action: OperationAction, roles: Mapping[Job, PreparedRole]) -> bool:
    if not (action.switch(_VARIABLE) and any(role.keeps_something(job) for job, role in roles.items())):
        return False
    if not action.core.has_vault_password:
        raise Failure(f"{_VARIABLE} needs a Vault password; give one with --vault-password-file or -J")
    return True


class AutoStep:
    """As with a role, the task itself never fails: the summary tells the failure, and the roles are not reached."""

    def __init__(self, action: OperationAction, state: RunState, name: str) -> None:
        self._action = action
        self._steps = state.steps
        self._name = name

    def is_too_late(self) -> bool:
        """Say whether an earlier step has failed. A backup might then add this cluster to another's file."""
        return any(step.has_failed for name, step in self._steps.items() if name in _TITLES)

    def not_reached(self) -> Result:
        self._steps[self._name] = Step(["backup: not reached"] if self._name == "last" else [])
        return {"changed": False}

    def already_saved(self) -> set[str]:
        """Return what check mode has said that the first backup would save, unless a role has changed it since."""
        changed = {name for role, step in self._steps.items() if role not in _TITLES for name in step.objects}
        return {name.removeprefix("Secret ") for name in self._saved_first if name not in changed}

    def result(self, result: Result) -> Result:
        entry = report_entry([self._action.masked(result)], None, None, ())
        if self._name == "restore":
            done = [change["object"] for change in entry["changes"]]
            lines, stat = self._lines(entry, done, "restored", f"from {result.get('path')}"), "restore"
            published = {"restored": done}
        else:
            done = [f"Secret {name}" for name in result.get("saved", ())]
            lines, stat = self._lines(entry, done, "saved", f"in {result.get('path')}"), "backup"
            published = {"saved": sorted({*done, *self._saved_first})}
        has_changed = stat == "restore" and bool(done)
        self._steps[self._name] = Step(lines, objects=done, has_changed=has_changed, has_failed=entry["failed"])
        return {
            **{key: result[key] for key in ("changed", "diff", "warnings") if key in result},
            **self._action.published({stat: {"path": result.get("path"), "errors": entry["errors"], **published}}),
        }

    @property
    def _saved_first(self) -> Sequence[str]:
        return self._steps.get("first", Step()).objects

    def _lines(self, entry: Result, done: list[str], verb: str, place: str) -> list[str]:
        if self._name == "first" and not (done or entry["failed"]):
            return []
        counts = [f"{len(done)} {'would be ' if self._action.is_check_mode else ''}{verb} {place}"] if done else []
        headline = ", ".join(counts + ["failed"] * entry["failed"]) or "unchanged"
        return [f"{_TITLES[self._name]}: {headline}", *(f"  {x}" for x in (*shortened(done), *failure_lines([entry])))]
