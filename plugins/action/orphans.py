"""Runs the module `orphans` for each cluster that the items are for, and adds what it finds to the summary."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..module_utils._client.connection import CONNECTION_OPTIONS
from ..module_utils._features.all_features import FEATURES
from ..module_utils._input.arguments import plain
from ..module_utils._input.failure import Failure
from ..module_utils._input.text import did_you_mean, listed
from ..module_utils._objects.workloads import is_workload
from ..module_utils._run.execute import Result
from ..module_utils._status.declared import DeclaredItem
from ..module_utils._status.operation import OPERATION
from ..module_utils._status.orphans import Name
from ..module_utils._write.context import Params
from ..module_utils._write.other_items import OtherItem
from ..plugin_utils._action import OperationAction
from ..plugin_utils._applications import project_label
from ..plugin_utils._preparation import PreparedItem, completed_arguments, teardown_options
from ..plugin_utils._reports import orphan_lines, report_entry, status_table
from ..plugin_utils._role_variables import Connection, spellings_of
from ..plugin_utils._run_state import RunState, StepResult, state_of_the_run
from ..plugin_utils._summary import failure_lines

_VARIABLE = "operatorless_orphans"
_SPELLINGS = {spelling for name in CONNECTION_OPTIONS for spelling in spellings_of(name)}


class ActionModule(OperationAction):
    operation = OPERATION

    _supports_async = False

    def perform(self, _arguments: Params) -> Result:
        with state_of_the_run(self.variables) as state:
            if state is None:
                raise Failure("this module is for the collection's own playbooks alone")
            roles = {each.role: state.role(each.role) for each in FEATURES if each.role in state.prepared}
            self.vaulted.update(each for role in roles.values() for each in role.all_vaulted.items())
            self._items = [item for role in roles.values() for item in role.items]
            # Only `drift` and `plan` run the roles. Without their reports, a default in a template takes over.
            self._has_reports = state.playbook in ("drift", "plan")
            self._unknown_lists = [name for name, role in roles.items() if role.uses.report and not self._has_reports]
            self._shows_items = state.playbook == "status"
            return self._remove(state) if state.playbook == "teardown" else self._list(state)

    def _list(self, state: RunState) -> Result:
        results = self._in_each_cluster()
        lines = []
        for result in results:
            if self._shows_items and result.get("cluster"):
                lines.append(f"cluster {result['cluster']}")
            lines += status_table(result.get("items", []))
            lines += failure_lines([report_entry([result])])
            if not result.get("failed"):
                lines += orphan_lines(result["orphans"], result["doubts"])
        mistakes = [f"{item.title}: {line}" for item in self._items if self._shows_items for line in item.mistakes]
        lines += (self.mask().text(f"failed: {line}") for line in mistakes)
        orphans = [{**each, "cluster": result["cluster"]} for result in results for each in result.get("orphans", ())]
        has_failed = bool(mistakes) or any(result.get("failed") for result in results)
        state.steps["orphans"] = StepResult(lines, has_changed=bool(orphans), has_failed=has_failed)
        is_complete = not (has_failed or any(result["doubts"] for result in results))
        rows = [{**row, "cluster": result["cluster"]} for result in results for row in result.get("items", ())]
        report = {
            "orphans": orphans,
            "orphans_complete": is_complete,
            **({"status": rows} if self._shows_items else {}),
        }
        return {"changed": False, **self.published(report)}

    def _remove(self, state: RunState) -> Result:
        wanted = self._wanted()
        if not wanted:
            state.steps["orphans"] = StepResult([f"orphans: none is named in {_VARIABLE}"])
            return {"changed": False}
        if not state.selection.is_everything:
            raise Failure(f"{_VARIABLE} cannot go with tags, since an orphan has none; name the orphans to remove")
        removes_secrets = self.switch("operatorless_teardown_secrets", is_strict=False)
        options = {
            each.role: completed_arguments(self, each, teardown_options(self, each))
            for each in FEATURES
            if removes_secrets or not each.outlasts_teardown
        }
        warnings = self._check(wanted, self._in_each_cluster(wanted, options))
        results = self._in_each_cluster(wanted, options, is_confirmed=True)
        report = [report_entry([each]) for each in results]
        state.steps["orphans"] = StepResult.of("orphans", report, state.wording)
        diffs = [diff for each in results for diff in each.get("diff", ())]
        return {
            "changed": any(each["changed"] for each in report),
            "warnings": [*warnings, *(warning for each in results for warning in each.get("warnings", ()))],
            **({"diff": diffs} if diffs else {}),
            **self.published({"removed_orphans": report}),
        }

    def _wanted(self) -> str | list[str]:
        """Return `all`, or the names. On a command line, those have commas between them."""
        value = plain(self.variable(_VARIABLE)) or []
        wanted = [each.strip() for each in value.split(",")] if isinstance(value, str) else value
        if not (isinstance(wanted, list) and all(isinstance(each, str) for each in wanted)):
            raise Failure(
                f"{_VARIABLE} must be all, or a list of names in the form NAMESPACE/ITEM, as status shows them"
            )
        if wanted == ["all"] and not project_label(self):
            raise Failure(f"{_VARIABLE}: all needs operatorless_project, or it would remove what others have declared")
        if wanted == ["all"] and not self._items:
            raise Failure(f"{_VARIABLE}: no role has items, so all would be everything; name each orphan")
        return "all" if wanted == ["all"] else wanted

    def _check(self, wanted: str | list[str], results: Sequence[Result]) -> list[str]:
        """Raise Failure unless it is certain what is to be removed. Return a warning for each name that is none."""
        problems = [f"{item.title}: {line}" for item in self._items for line in item.mistakes]
        problems += (result["msg"] for result in results if result.get("failed"))
        if not problems and wanted == "all":
            problems += (
                f"all is refused, because {doubt}; name each orphan" for each in results for doubt in each["doubts"]
            )
        unknown = []
        found = [orphan["name"] for result in results for orphan in result.get("orphans", ())]
        if isinstance(wanted, list) and not problems:
            for name in sorted(set(wanted) - set(found)):
                if labels := [
                    each.label for each in self._items if str(Name(each.namespace or "", each.name or "")) == name
                ]:
                    problems.append(f"{listed(labels)} still declares {name}")
                else:
                    # So that a second run succeeds too.
                    unknown.append(f"{_VARIABLE}: there is no orphan {name}{did_you_mean(name, found)}")
        if problems:
            raise Failure("\n".join(f"{_VARIABLE}: {line}" for line in [*problems, "nothing was removed"]))
        return unknown

    def _in_each_cluster(
        self, remove: str | Sequence[str] = (), removal_options: Params | None = None, *, is_confirmed: bool = False
    ) -> list[Result]:
        """Run the module. Unless the removal is confirmed, that only checks it.

        Every item counts as declared in every cluster, since two addresses may lead to one.
        """
        request = {
            "project_label": project_label(self),
            "remove": remove,
            "removal_options": removal_options or {},
            "is_confirmed": is_confirmed,
        }
        results = []
        for connection, labels in self._clusters():
            items = [self._declared(item, is_here=item.label in labels) for item in self._items]
            items += map(_unknown_list, self._unknown_lists)
            arguments = {**connection, "_request": json.loads(json.dumps({**request, "items": items}))}
            results.append(self.masked(super().perform(arguments)))
        return results

    def _declared(self, item: PreparedItem, *, is_here: bool) -> DeclaredItem:
        footprint = item.as_other_item()
        if item.unknown or (not self._has_reports and any(uses.report for uses in item.uses.values())):
            # Its other options tell only a part of what it declares.
            footprint = footprint._replace(unnamed_kinds=None)
        if item.footprint:
            sources = item.footprint.value_sources if item.feature.applies_sets else item.footprint.uses
            needs = [*footprint.needs, *(ref.identity for ref in sources if not is_workload(ref))]
            footprint = footprint._replace(needs=needs)
        is_shown = is_here and self._shows_items and item.is_selected
        return DeclaredItem(item.role, item.application, item.name, item.namespace, is_here, is_shown, footprint)

    def _clusters(self) -> list[tuple[Params, set[str]]]:
        """Return each cluster's connection, and the labels of its items. One that cannot be told is the host's."""
        host = Connection.of(self)
        of_the_host = self.with_anchored_paths(host.options)
        clusters: dict[str, tuple[Params, set[str]]] = {}
        for item in self._items:
            own = {name: value for name, value in item.params.items() if name in _SPELLINGS and value is not None}
            connection = own if own and not item.options.keys().isdisjoint(_SPELLINGS) else of_the_host
            clusters.setdefault(json.dumps(connection, sort_keys=True), (connection, set()))[1].add(item.label)
        found = list(clusters.values()) or [(of_the_host, set())]
        for connection, _ in found:
            host.check_is_chosen(connection)
        return found


def _unknown_list(role: str) -> DeclaredItem:
    """Return an item that stands for whatever a role's lists give once the reports are there."""
    footprint = OtherItem(f"a list of {role}", cluster_ids=())
    return DeclaredItem(role, None, None, None, is_here=True, is_shown=False, footprint=footprint)
