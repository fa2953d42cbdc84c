"""Starts a playbook's run: checks its variables, prepares its items, and plans which roles run, in which order."""

from __future__ import annotations

import atexit
import gc
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote

from ..module_utils._client.view import Overlay
from ..module_utils._features.all_features import BY_ROLE, FEATURES
from ..module_utils._features.feature import Feature
from ..module_utils._input.failure import Failure
from ..module_utils._objects.mask import Mask
from ..module_utils._run.execute import Result
from ..module_utils._write.context import Operation, Params
from ..plugin_utils._action import OperationAction
from ..plugin_utils._applications import Selection, lists_without_suffix, project_label
from ..plugin_utils._conflicts import PREFIX, near_misses, refuse_conflicts
from ..plugin_utils._internals import NO_USES, noting_uses
from ..plugin_utils._preparation import Preparation, PreparedItem, PreparedRole
from ..plugin_utils._reports import report_entry
from ..plugin_utils._role_variables import Connection, RoleLists
from ..plugin_utils._run_state import RunState, StepResult
from ..plugin_utils._site_steps import note_reads, plan_of_later_round, repeated_roles, site_steps
from ..plugin_utils._summary import Wording, headline, indented, role_lines
from ..plugin_utils._vaulted import has_vaulted_variables

Roles = Mapping[Feature, PreparedRole]

# Python would otherwise spend a tenth of a converged run looking for garbage as it exits. Only our playbooks load this.
atexit.register(gc.freeze)


class ActionModule(OperationAction):
    operation = Operation(
        lambda _params, _context: None,
        {
            "playbook": {"type": "str", "required": True},
            "_round": {"type": "int", "default": 1},
            "_rounds": {"type": "int", "default": 1},
        },
        common_options={},
    )

    _supports_async = False

    def perform(self, arguments: Params) -> Result:
        params = self.operation.validate(arguments)
        if params["_round"] > 1:
            return plan_of_later_round(self, is_last=params["_round"] == params["_rounds"])
        playbook = params["playbook"]
        self._has_later_rounds = params["_rounds"] > 1
        wording = Wording.of(is_drift=playbook == "drift", is_check_mode=self.is_check_mode)
        state = RunState(playbook, wording, overlay=Overlay(is_for_plan=playbook == "plan"))
        self.lists_unknowns = playbook in ("plan", "validate")
        self._is_offline = playbook == "validate"
        misses = {
            name: f"{name} is not a variable of this collection; did you mean {meant}?"
            for name, meant in near_misses(self.variables)
        }
        warnings = [miss for name, miss in misses.items() if not name.startswith(PREFIX)]
        result = {"changed": False, "warnings": [*warnings, *lists_without_suffix(self.variables)]}
        try:
            state.plan_file = self._cleared_plan_file() if playbook == "plan" else None
            if refused := [miss for name, miss in misses.items() if name.startswith(PREFIX)]:
                raise Failure("\n".join(refused))
            plan, roles = self._plan(state)
        except Failure as failure:
            return {**result, "failed": True, "msg": str(failure)}
        state.prepared = [feature.role for feature in roles]
        for feature, role in roles.items():
            state.store_role(feature.role, role)
        state.store()
        return {
            **result,
            "roles": [],
            "steps": [],
            "is_postponed": False,
            "compares": False,
            **plan,
            "state": state.key,
        }

    def _cleared_plan_file(self) -> Path | None:
        """Return the file for the Markdown, if that is wanted. Delete an earlier one, lest it pass for this run's."""
        if not (folder := self.variable(f"{PREFIX}plan_dir")):
            return None
        path = self.project_path(str(folder)) / f"{quote(self.variables['inventory_hostname'], safe='')}.md"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
        except OSError as error:
            raise Failure(f"{PREFIX}plan_dir: cannot write {path}: {error.strerror}") from None
        return path

    def _plan(self, state: RunState) -> tuple[Result, Roles]:
        """Return what the playbook needs to know, and the roles that its tasks need."""
        if state.playbook == "import":
            return {}, {}
        state.selection = self._selection = Selection.in_our_playbook(self.variables, self.tags)
        lists = {feature: RoleLists.of(self, feature) for feature in FEATURES}
        self._lists = {feature: listed for feature, listed in lists.items() if listed.applications}
        has_project = bool(project_label(self))
        removes_orphans = state.playbook == "teardown" and f"{PREFIX}orphans" in self.variables
        if state.playbook == "status" or removes_orphans:
            return self._plan_comparison()
        features = self._selected()
        state.roles_with_secrets = [feature.role for feature in features]
        if not features:
            # The tags are meant for another play, so not even a Secret is freed from its owner.
            return {}, {}
        if state.playbook == "validate":
            return self._validate(state, features), {}
        self._connection_options = Connection.of(self)
        if state.playbook in ("site", "plan", "drift"):
            plan, roles = self._plan_convergence(state, features)
            return {**plan, "compares": bool(roles) and has_project and self._selection.is_everything}, roles
        if state.playbook == "teardown":
            return self._plan_teardown(state, features)
        is_list = state.playbook == "credentials"
        self._lists = {each: self._lists[each].where(partial(self._selection.has, each.role)) for each in features}
        sets = self._prepared([feature for feature in features if is_list and feature.applies_sets], checks=True)
        self._lists = {
            feature: listed.only_with(feature.backed_up_only_with) for feature, listed in self._lists.items()
        }
        wanted = [
            feature
            for feature in features
            if feature not in sets and (feature.backup_policies or (is_list and feature.renews))
        ]
        return {}, {**sets, **self._prepared(wanted, checks=False)}

    def _selected(self) -> list[Feature]:
        """Return the roles that have items which the tags select."""
        lists, selection = self._lists, self._selection
        if not lists:
            variables = ", ".join(feature.items_variable for feature in FEATURES)
            raise Failure(f"No role has items. Set one of {variables} in the inventory or with -e @vars.yml.")
        features = [each for each in lists if any(selection.has(each.role, app) for app in lists[each].applications)]
        if not features and not selection.is_for_another_play:
            having = ", ".join(feature.role for feature in lists)
            raise Failure(f"No role that the tags select has items; these have: {having}")
        return features

    def _prepared(
        self, features: Sequence[Feature], *, checks: bool, is_teardown: bool = False
    ) -> dict[Feature, PreparedRole]:
        preparation = Preparation(
            self, {}, self._selection, checks=checks, is_teardown=is_teardown, is_offline=self._is_offline
        )
        roles = {}
        for feature in features:
            self.reports_to_come = {each.report_variable for each in FEATURES[: FEATURES.index(feature)]}
            roles[feature] = preparation.prepare(feature, self._lists[feature], self._connection_options)
        return roles

    def _validate(self, state: RunState, features: list[Feature]) -> Result:
        """Make the checks with which `site` begins, and those of the settings that it would make later."""
        with noting_uses() as noted:
            try:
                self._connection_options = Connection.of(self)
            except Failure:
                if not self.lacks_vault_password(noted.uses):
                    raise
                self._connection_options = Connection({}, NO_USES, {}, is_missing=False)
        for name in ("auto_backup", "drift_on_expiry", "teardown_hooks"):
            self.switch(PREFIX + name)
        everything = self._prepared(list(self._lists), checks=True)
        refuse_conflicts([item for role in everything.values() for item in role.items])
        self.vaulted.update(each for role in everything.values() for each in role.all_vaulted.items())
        roles = {feature: everything[feature].selected for feature in features}
        lines = [self.mask().text(line) for feature, role in roles.items() for line in _verdict(feature, role)]
        has_mistakes = any(item.mistakes for role in roles.values() for item in role.items)
        state.steps["check"] = StepResult(lines, has_failed=has_mistakes)
        return {}

    def _plan_convergence(self, state: RunState, features: list[Feature]) -> tuple[Result, Roles]:
        everything = self._prepared(list(self._lists), checks=True)
        refuse_conflicts([item for role in everything.values() for item in role.items])
        if state.playbook == "plan" and not self.core.has_vault_password:
            needs_it = any(item.why_unknown for role in everything.values() for item in role.items)
            state.overlay.lacks_passwords = needs_it or has_vaulted_variables(self.core, self.variables)
        roles = {feature: everything[feature].selected for feature in features}
        items = [item for role in roles.values() for item in role.items]
        clusters = list(dict.fromkeys(item.cluster_ids[0] for item in items if item.cluster_ids))
        if state.playbook != "drift" and any(item.mistakes for item in items):
            self.vaulted.update(each for role in roles.values() for each in role.all_vaulted.items())
            lines, reports = _refusal(roles, self.mask())
            state.steps["check"] = StepResult(lines, clusters=clusters, has_failed=True)
            return self.published(reports), {}
        features = _in_order(roles)
        steps = []
        if state.playbook != "drift":
            in_order = {feature: roles[feature] for feature in features}
            steps = site_steps(self, in_order)
            state.repeated = repeated_roles(self, in_order)
        on_expiry = state.playbook == "drift" and self.switch(f"{PREFIX}drift_on_expiry")
        state.steps["check"] = StepResult(clusters=clusters)
        state.fails_on_expiry = on_expiry
        if any(feature.applies_sets for feature in features):
            state.store_other_items([item.as_other_item() for role in everything.values() for item in role.items])
        reads = note_reads(self, roles) if self._has_later_rounds and not self.is_check_mode else 0
        if reads:
            state.postponed_steps, steps = steps, []
        plan = {"steps": steps, "repeated": state.repeated, "reads": reads, "is_postponed": bool(state.postponed_steps)}
        return {"roles": [feature.role for feature in features], **plan}, {each: everything[each] for each in roles}

    def _plan_comparison(self) -> tuple[Result, Roles]:
        """Plan the search for orphans. Every item counts as declared, whether or not the tags select it."""
        if self._selection.is_for_another_play:
            return {}, {}
        self._connection_options = Connection.of(self)
        return {"compares": True}, self._prepared(list(self._lists), checks=True)

    def _plan_teardown(self, state: RunState, features: list[Feature]) -> tuple[Result, Roles]:
        removes_secrets = self.switch(f"{PREFIX}teardown_secrets", is_strict=False)
        removed = [feature for feature in features if removes_secrets or not feature.outlasts_teardown]
        staying = self._prepared([feature for feature in self._lists if feature not in removed], checks=True)
        roles = {**staying, **self._prepared(removed, checks=False, is_teardown=True)}
        items = [item for role in roles.values() for item in role.items]
        leaving = {item.label: item for item in items if item.is_selected and item.feature in removed}
        touched = {item.application for item in leaving.values()}
        # What a plain list has made may own any application's Secrets, and any application those of a plain list.
        released = [
            item
            for item in items
            if not (item.feature.applies_sets or (item.label in leaving and item.feature.outlasts_teardown))
            and (None in touched or item.application in (None, *touched) or item.is_selected)
        ]
        state.roles_with_secrets = [*{item.role for item in released}]
        state.to_release = {item.label for item in released}
        state.steps["check"] = StepResult([f"{feature.role}: kept" for feature in features if feature not in removed])
        # What stays is handed over by a set that it has left. A mistake there must not hold up the teardown.
        known = [item for item in items if item.footprint and item.footprint.is_complete]
        state.store_other_items([item.as_other_item() for item in known])
        return {"roles": [feature.role for feature in reversed(removed)]}, roles


def _verdict(feature: Feature, role: PreparedRole) -> list[str]:
    """Return what `validate` says of a role."""
    counts, lines = Counter[str](), list[str]()
    for item in role.items:
        is_complete = not item.unknown and item.footprint and item.footprint.is_complete
        reason = item.why_unknown or (None if is_complete else "it uses the report of an earlier role")
        counts["failed" if item.mistakes else "unknown" if reason else "valid"] += 1
        lines += (f"failed: {item.title}: {mistake}" for mistake in item.mistakes)
        if reason and not item.mistakes:
            lines.append(f"{item.title}: unknown, because {reason}")
    if not role.items:
        return [f"{feature.role}: unknown, because its list uses the report of an earlier role"]
    return [f"{feature.role}: {headline(counts)}", *indented(lines)]


def _refusal(roles: Roles, mask: Mask) -> tuple[list[str], Result]:
    """Return the summary's lines, and the report of each role that has a mistake."""

    def entry(prepared: PreparedItem, name: str) -> Result:
        result = {"failed": bool(prepared.mistakes), "msg": mask.text("\n".join(prepared.mistakes)), "conditions": []}
        cluster = next(iter(prepared.cluster_ids), None)
        return report_entry([{**result, "cluster": cluster}], mask.text(name), prepared.namespace)

    lines, reports = [], {}
    for feature, role in roles.items():
        if any(item.mistakes for item in role.items):
            reports[feature.role] = [entry(each, each.name or each.label) for each in role.items]
            lines += role_lines(feature.role, [entry(each, each.title) for each in role.items], [], Wording.DONE)
        else:
            lines.append(f"{feature.role}: not reached")
    return lines, reports


def _in_order(roles: Roles) -> list[Feature]:
    """Return the features in their order. One moves up if an earlier role may wait for it, and uses its Secrets."""
    footprints = {
        feature.role: [item.footprint for item in role.items if item.footprint] for feature, role in roles.items()
    }
    order = list(footprints)
    for feature in roles:
        if feature.runs_after_if_needed is not None and feature.runs_after_if_needed in order:
            used = {ref for footprint in footprints[feature.role] for ref in footprint.uses}
            if any(used.intersection(footprint.declares) for footprint in footprints[feature.runs_after_if_needed]):
                order.remove(feature.runs_after_if_needed)
                order.insert(order.index(feature.role), feature.runs_after_if_needed)
    return [BY_ROLE[role] for role in order]
