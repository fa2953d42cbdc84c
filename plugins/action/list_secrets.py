"""Compares what list_secrets has read with the Vault file on the controller."""

from __future__ import annotations

from collections.abc import Mapping

from ..module_utils._backup.history import History
from ..module_utils._backup.list_secrets import OPERATION
from ..module_utils._client.connection import CONNECTION_OPTIONS
from ..module_utils._features.feature import Feature
from ..module_utils._input import times
from ..module_utils._input.failure import Failure
from ..module_utils._input.text import joined
from ..module_utils._run.execute import Result
from ..module_utils._write.context import Params
from ..module_utils._write.report import SECRETS
from ..plugin_utils._backup_action import KeptItemsAction, without_failure
from ..plugin_utils._preparation import PreparedRole
from ..plugin_utils._reports import Row, older_line, report_entry, table
from ..plugin_utils._run_state import RunState, StepResult
from ..plugin_utils._summary import failure_lines, indented


class ActionModule(KeptItemsAction):
    operation = OPERATION
    _supports_async = False
    only_lists = True
    _remarks: list[str]

    def without_items(self, _roles: list[str], /) -> Result:
        return {"changed": False, "credentials": [], "table": [], "older": [], "cluster": None}

    def further_arguments(self, roles: Mapping[Feature, PreparedRole], /) -> Params:
        """Name the Secrets among the manifests for the run's own cluster, which only the controller can read."""
        found: list[list[str | None]] = []
        for feature, item in (
            (feature, item) for feature, role in roles.items() if feature.applies_sets for item in role.items
        ):
            if not (item.footprint and item.footprint.is_complete):
                self._remarks.append(f"{item.title} was left out, because its manifests cannot be read yet")
            elif item.options.keys().isdisjoint(CONNECTION_OPTIONS):
                refs = item.footprint.secrets if self.rotate_before else item.footprint.tls_secrets
                found += ([feature.role, ref.namespace, ref.name] for ref in refs)
        return {"_set_secrets": found}

    def perform_step(self, state: RunState, arguments: Params) -> Result:
        """Name in the summary of `site` what `rotate_before` has not replaced. That never fails the run."""
        try:
            result = self.perform_on_roles(state, arguments) if state.prepared else {}
        except Failure as failure:
            result = {"msg": str(failure)}
        older = [entry for entry in result.get("credentials", ()) if entry["older"]]
        unknown = [*self.masked(result).get("msg", "").splitlines(), *result.get("warnings", ()), *self._remarks]
        unknown += dict.fromkeys(each["reason"] for each in result.get("unknown", ()))
        counts = joined(f"{len(older)} left" if older else "", "some unknown" if unknown else "")
        lines = [*map(older_line, older), *(f"unknown: {line}" for line in unknown)]
        state.steps["older"] = StepResult([f"older credentials: {counts or 'none'}", *indented(lines)])
        return {"changed": False, **self.published({"older": older})}

    def conclude(self, state: RunState, result: Result, /) -> Result:
        entry, older = report_entry([result]), result.get("older", [])
        rows = (result.get("table") or ["credentials: none"]) if "credentials" in result else []
        lines = [*rows, *failure_lines([entry])]
        if older:
            lines += ["These are older than rotate_before:", *indented(older)]
        clusters = list(filter(None, [entry.get("cluster")]))
        state.steps["credentials"] = StepResult(lines, clusters=clusters, has_failed=entry["failed"] or bool(older))
        # What could be read is still published.
        report = self.published({"credentials": result["credentials"]}) if "credentials" in result else {}
        return {**without_failure(self, result), **report}

    def perform(self, arguments: Params) -> Result:
        self._remarks = []
        result = super().perform(arguments)
        return {**result, "warnings": [*result.get("warnings", ()), *self._remarks]}

    def perform_on_items(self, arguments: Params) -> Result:
        if self.rotate_before and self.is_in_a_playbook:
            arguments = {**arguments, "rotate_before": times.to_text(self.rotate_before)}
        params = self.operation.validate(arguments)
        result = super().perform_on_items(arguments)
        values = result.pop(SECRETS, None)
        if values is None:
            return result
        try:
            history = self._history(params)
        except Failure as failure:
            history = None
            result["warnings"] = [*result.get("warnings", ()), f"what the backup has is unknown: {failure}"]
        entries = [{**entry, "backup": _backup_of(entry, values, history)} for entry in result["credentials"]]
        return {
            **result,
            "credentials": entries,
            "table": table(entries, times.now()),
            "older": [older_line(entry) for entry in entries if entry["older"]],
        }

    def _history(self, params: Params) -> History | None:
        if not params["path"]:
            return None
        with self.backup_file(params) as file:
            history = file.read()
        if history and not file.exists:
            self._remarks.append(f"the backup {file} is not there yet, so this goes by {file.source}")
        return history or {}


def _backup_of(entry: Row, values: Mapping[str, Mapping[str, str]], history: History | None) -> str:
    name = f"{entry['namespace']}/{entry['secret']}"
    key = entry["key"]
    if name not in values:
        return "not needed"
    if history is None:
        return "unknown"
    saved = [version["data"] for version in history.get(name, ()) if not key or version["data"].get(key)]
    if not saved:
        return "no"
    return "yes" if not entry["exists"] or any(data[key] == values[name][key] for data in saved) else "another value"
