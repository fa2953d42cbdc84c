"""The action behind backup, restore, release and list, and the steps that `operatorless_auto_backup` adds to `site`."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from ..module_utils._backup.items import GIT_OPTIONS, RELEASED_OPTIONS
from ..module_utils._client.connection import CONNECTION_OPTIONS
from ..module_utils._client.progress import Progress
from ..module_utils._features.all_features import BY_ROLE, FEATURES
from ..module_utils._features.feature import Feature
from ..module_utils._input.arguments import plain
from ..module_utils._input.failure import Failure
from ..module_utils._input.text import joined, shortened
from ..module_utils._objects.resources import without_keys
from ..module_utils._run.execute import Result, failed, unknown
from ..module_utils._write.context import Params
from ._action import OperationAction
from ._git import GitFile
from ._preparation import NEEDS_VAULT, PreparedItem, PreparedRole, with_rotate_before
from ._reports import report_entry
from ._role_variables import Connection
from ._run_state import RunState, StepResult, state_of_the_run
from ._summary import failure_lines, indented
from ._vault_file import DiskFile, VaultFile

_TITLES = {"restore": "restore", "first": "backup before the roles", "last": "backup"}

_IDENTIFYING_OPTIONS = ("name", "namespace", "state", *CONNECTION_OPTIONS)


def without_failure(action: OperationAction, result: Result) -> Result:
    """Return what a playbook's task shows of its result. The summary tells any failure."""
    shown = ("changed", "warnings", *(["diff"] if action.shows_diffs else []))
    return {key: result[key] for key in shown if key in result}


def saved_lines(title: str, done: Sequence[str], words: str, entry: Result) -> list[str]:
    """Return the summary of a backup or a restore. `words` follow the number of Secrets that are `done`."""
    counts = joined(f"{len(done)} {words}" if done else "", "failed" if entry["failed"] else "")
    return [f"{title}: {counts or 'unchanged'}", *indented([*shortened(done), *failure_lines([entry])])]


class AutoStep:
    """A restore or a backup around the roles. The summary tells its failure, and the roles are then not reached."""

    def __init__(self, action: OperationAction, state: RunState, name: str) -> None:
        self._action = action
        self._steps = state.steps
        self._name = name

    def is_too_late(self) -> bool:
        """Say whether an earlier step has failed. A backup might then add this cluster to another's file."""
        return any(step.has_failed for name, step in self._steps.items() if name in _TITLES)

    def not_reached(self) -> Result:
        self._steps[self._name] = StepResult(["backup: not reached"] if self._name == "last" else [])
        return {"changed": False}

    def already_saved(self) -> set[str]:
        """Return what check mode has said that the first backup would save, unless a role has changed it since."""
        changed = {name for role, step in self._steps.items() if role not in _TITLES for name in step.objects}
        return {name.removeprefix("Secret ") for name in self._saved_first if name not in changed}

    def result(self, result: Result) -> Result:
        entry = report_entry([self._action.masked(result)])
        if entry.get("unknown"):
            return self._unknown(entry["unknown"][0]["reason"])
        if self._name == "restore":
            done = [change["object"] for change in entry["changes"]]
            lines = self._lines(entry, done, "restored", f"from {result.get('path')}")
            stat = "restore"
            published = {"restored": done}
        else:
            done = [f"Secret {name}" for name in result.get("saved", ())]
            lines = self._lines(entry, done, "saved", f"in {result.get('path')}")
            stat = "backup"
            published = {"saved": sorted({*done, *self._saved_first})}
        has_changed = stat == "restore" and bool(done)
        step = StepResult(lines, objects=done, has_changed=has_changed, has_failed=entry["failed"])
        if has_changed:
            step.counts["to restore"] = len(done)
        self._steps[self._name] = replace(step, warnings=result.get("warnings", ()))
        return {
            **without_failure(self._action, result),
            **self._action.published({stat: {"path": result.get("path"), "errors": entry["errors"], **published}}),
        }

    def _unknown(self, reason: str) -> Result:
        lines = [] if self._name == "first" else [f"{_TITLES[self._name]}: unknown, because {reason}"]
        self._steps[self._name] = StepResult(lines, counts=Counter(unknown=len(lines)))
        return {"changed": False}

    @property
    def _saved_first(self) -> Sequence[str]:
        return self._steps.get("first", StepResult()).objects

    def _lines(self, entry: Result, done: list[str], verb: str, place: str) -> list[str]:
        if self._name == "first" and not (done or entry["failed"]):
            return []
        words = f"would be {verb} {place}" if self._action.is_check_mode else f"{verb} {place}"
        return saved_lines(_TITLES[self._name], done, words, entry)


class KeptItemsAction(OperationAction):
    # Set if the task is a step of `site`.
    step: AutoStep | None = None
    # A list has what expires too, and needs no option that a report may fill in.
    only_lists = False
    is_in_a_playbook = False
    _start_of_the_run: float | None = None

    def perform(self, arguments: Params) -> Result:
        with state_of_the_run(self.variables) as state:
            if state is None:
                self._note_vaulted_items()
                return self.perform_on_items(arguments)
            self.is_in_a_playbook = True
            self.overlay, self._start_of_the_run = state.overlay, state.started
            if "_step" in arguments:
                return self.perform_step(state, arguments)
            try:
                result = self.perform_on_roles(state, arguments)
            except Failure as failure:
                result = failed(self.operation, failure)
            if "is_unselected" in result:
                state.steps["tags"] = StepResult(["the tags select no role, so nothing was done"])
                return {"changed": False}
            return self.conclude(state, self.masked(result))

    def perform_on_items(self, arguments: Params) -> Result:
        # A module's arguments pass through a file, and the repository's URL may have a login.
        return super().perform(without_keys(arguments, GIT_OPTIONS))

    @contextmanager
    def backup_file(self, params: Params) -> Iterator[VaultFile]:
        on_disk = DiskFile(self.project_path(params["path"]))
        if not params["repository"]:
            yield VaultFile(on_disk, self.core.vault)
            return
        since = self._start_of_the_run or time.monotonic()
        folder = self.project_path("")
        with closing(Progress(self.tell)) as progress:
            place = params["path"], params["repository"], params["branch"]
            yield VaultFile(
                GitFile(*place, folder=folder, since=since, progress=progress), self.core.vault, seed=on_disk
            )

    def covered(self, _state: RunState, role: PreparedRole, /) -> PreparedRole:
        """Return the role with the items that this task is for."""
        return role.selected

    def further_arguments(self, _roles: Mapping[Feature, PreparedRole], /) -> Params:
        return {}

    def without_items(self, roles: list[str], /) -> Result:
        """Return the result for roles that keep nothing. With no role at all, the tags are meant for another play."""
        if not roles:
            return {"changed": False, "is_unselected": True}
        keepers = ", ".join(
            feature.role for feature in FEATURES if feature.backup_policies and not feature.backed_up_only_with
        )
        raise Failure(
            f"there are no Secrets to keep in {', '.join(roles)}; give items to one of {keepers}, "
            "and if you use tags, select it"
        )

    def conclude(self, state: RunState, result: Result, /) -> Result:
        """Leave in the state what the summary says of the playbook's task, and return the task's result."""
        raise NotImplementedError

    def perform_step(self, state: RunState, arguments: Params) -> Result:
        self.step = AutoStep(self, state, arguments["_step"])
        if self.step.is_too_late():
            return self.step.not_reached()
        if not self.core.has_vault_password:
            # Only a plan gets this far without one.
            return self.step.result(unknown(NEEDS_VAULT, is_removal=False))
        try:
            return self.step.result(self.perform_on_roles(state, arguments))
        except Failure as failure:
            return self.step.result(failed(self.operation, failure))

    def perform_on_roles(self, state: RunState, arguments: Params) -> Result:
        features = [
            feature
            for feature in FEATURES
            if feature.role in state.roles_with_secrets and (feature.backup_policies or self.only_lists)
        ]
        roles = {each: self.covered(state, state.role(each.role)) for each in features if each.role in state.prepared}
        items: dict[str, list[Params]] = {}
        for feature, role in roles.items():
            if role.has_secrets_to_back_up(feature) or feature.renews:
                for item in role.items:
                    key = f"{item.application}__{item.role}" if item.application else item.role
                    items.setdefault(key, []).append(self._options_of(feature, item))
        further = self.further_arguments(roles)
        if not (items or any(further.values())):
            return self.without_items(list(state.roles_with_secrets))
        connection = next(iter(roles.values())).connection
        if connection.uses.is_due(has_anything_changed=state.has_changed):
            connection = Connection.of(self)
        connection.check_is_chosen(connection.options)
        self.vaulted.update(connection.vaulted)
        arguments = {**self.with_anchored_paths(connection.options), **arguments, **further}
        return self.perform_on_items(
            {**arguments, **(self._git_options() if "path" in arguments else {}), "items": items}
        )

    def _note_vaulted_items(self) -> None:
        by_role = self.task_arguments.get("items")
        lists = [(role, self.task_arguments.get(option)) for option, role in RELEASED_OPTIONS.items()]
        for key, items in (*lists, *(by_role.items() if isinstance(by_role, Mapping) else ())):
            role = str(key).rpartition("__")[2]
            if role in BY_ROLE and isinstance(items, list):
                for item in items:
                    if isinstance(item, Mapping):
                        self.vaulted.update(self.vaulted_in(BY_ROLE[role].operation, item))

    def _git_options(self) -> Params:
        """Return the repository and the branch.

        A playbook cannot pass them, since `default` would take a URL whose token is undefined for no URL.
        """
        return {name: plain(self.variable(f"operatorless_backup_{name}")) or None for name in GIT_OPTIONS}

    def _options_of(self, feature: Feature, prepared: PreparedItem) -> Params:
        """Return the item's options. Of one that may await a report, only the plain ones say which Secrets it keeps."""
        self.vaulted.update(prepared.vaulted)
        options, unknown = prepared.options, prepared.unknown
        if needed := feature.backed_up_only_with:
            if not options.get(needed):
                return {}
            options = {name: options[name] for name in (needed, *_IDENTIFYING_OPTIONS) if name in options}
            unknown = {name: problem for name, problem in unknown.items() if name in _IDENTIFYING_OPTIONS}
        for name, problem in unknown.items():
            option = feature.operation.argument_spec.get(name, {})
            if not (self.step or self.only_lists) or option.get("type") not in ("dict", "list"):
                raise Failure(": ".join([prepared.label, *([name] if option else []), problem]))
        return with_rotate_before(feature, options, self.rotate_before if self.step else None)
