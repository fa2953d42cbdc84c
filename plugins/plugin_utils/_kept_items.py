"""The action behind backup, restore, release and list. In our playbooks, its items are those of the roles."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from ..module_utils._backup.items import GIT_OPTIONS, RELEASED_OPTIONS
from ..module_utils._client.connection import CONNECTION_OPTIONS
from ..module_utils._client.progress import Progress
from ..module_utils._failure import Failure
from ..module_utils._input.plain import plain
from ..module_utils._jobs.all_jobs import BY_ROLE, JOBS
from ..module_utils._jobs.job import Job
from ..module_utils._run.execute import Result, failed
from ..module_utils._task.operation import Params
from ._action import OperationAction
from ._auto_backup import AutoStep
from ._disk_file import DiskFile
from ._git_file import GitFile
from ._preparation import Connection, PreparedItem, PreparedRole, with_rotate_before
from ._run_state import RunState, state_of_the_run
from ._vault_file import VaultFile

_NAMING_OPTIONS = ("name", "namespace", "state", *CONNECTION_OPTIONS)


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
            result = self.perform_on_roles(state, arguments)
            self.conclude(state, result)
            return result

    def perform_on_items(self, arguments: Params) -> Result:
        # A module's arguments pass through a file, and the repository's URL may have a login.
        return super().perform({name: value for name, value in arguments.items() if name not in GIT_OPTIONS})

    @contextmanager
    def backup_file(self, params: Params) -> Iterator[VaultFile]:
        on_disk = DiskFile(self.project_path(params["path"]))
        if not params["repository"]:
            yield VaultFile(on_disk, self.core.vault)
            return
        since, folder = self._start_of_the_run or time.monotonic(), self.project_path("")
        with closing(Progress(self.tell)) as progress:
            place = params["path"], params["repository"], params["branch"]
            yield VaultFile(
                GitFile(*place, folder=folder, since=since, progress=progress), self.core.vault, seed=on_disk
            )

    def further_arguments(self, _roles: Mapping[Job, PreparedRole], /) -> Params:
        return {}

    def without_items(self, roles: list[str], /) -> Result:
        """Return the result for roles that keep nothing. With no role at all, the tags are meant for another play."""
        if not roles:
            return {"changed": False, "is_unselected": True, "msg": "the tags select no role, so nothing was done"}
        keepers = ", ".join(job.role for job in JOBS if job.keeps and not job.keeps_only_with)
        raise Failure(
            f"there are no Secrets to keep in {', '.join(roles)}; give items to one of {keepers}, "
            "and if you use tags, select it"
        )

    def conclude(self, state: RunState, _result: Result, /) -> None:
        """Leave in the state what later tasks need."""
        state.is_over = True

    def perform_step(self, state: RunState, arguments: Params) -> Result:
        self.step = AutoStep(self, state, arguments["_step"])
        if self.step.is_too_late():
            return self.step.not_reached()
        try:
            return self.step.result(self.perform_on_roles(state, arguments))
        except Failure as failure:
            return self.step.result(failed(self.operation, failure))

    def perform_on_roles(self, state: RunState, arguments: Params) -> Result:
        jobs = [job for job in JOBS if job.role in state.keeping and (job.keeps or self.only_lists)]
        roles = {job: state.role(job.role) for job in jobs if job.role in state.prepared}
        items = {
            job.role: [self._options_of(job, each) for each in role.items]
            for job, role in roles.items()
            if role.keeps_something(job) or job.renews
        }
        further = self.further_arguments(roles)
        if not (items or any(further.values())):
            return self.without_items(list(state.keeping))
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
        for role, items in (*lists, *(by_role.items() if isinstance(by_role, Mapping) else ())):
            for item in items if role in BY_ROLE and isinstance(items, list) else ():
                self.vaulted.update(self.vaulted_in(BY_ROLE[role].operation, item) if isinstance(item, Mapping) else {})

    def _git_options(self) -> Params:
        """Not in the playbooks, where `default` would take a URL whose token is undefined for no URL."""
        return {name: plain(self.variable(f"operatorless_backup_{name}")) or None for name in GIT_OPTIONS}

    def _options_of(self, job: Job, prepared: PreparedItem) -> Params:
        """Return the item's options. Of one that may await a report, only the plain ones say which Secrets it keeps."""
        self.vaulted.update(prepared.vaulted)
        options, unknown = prepared.options, prepared.unknown
        if needed := job.keeps_only_with:
            if not options.get(needed):
                return {}
            options = {name: options[name] for name in (needed, *_NAMING_OPTIONS) if name in options}
            unknown = {name: problem for name, problem in unknown.items() if name in _NAMING_OPTIONS}
        for name, problem in unknown.items():
            option = job.operation.argument_spec.get(name, {})
            if not (self.step or self.only_lists) or option.get("type") not in ("dict", "list"):
                raise Failure(": ".join([prepared.item.label, *([name] if option else []), problem]))
        return with_rotate_before(job, options, self.rotate_before if self.step else None)
