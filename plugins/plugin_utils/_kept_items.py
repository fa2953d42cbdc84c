"""The action behind backup, restore, release and list. It turns the playbooks' `_roles` into those roles' items."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._backup.items import RELEASED_OPTIONS
from ..module_utils._failure import Failure, about
from ..module_utils._input.plain import plain
from ..module_utils._jobs.all_jobs import BY_ROLE, JOBS
from ..module_utils._jobs.job import Job
from ..module_utils._run.execute import failed
from ..module_utils._task.operation import Params
from ._action import OperationAction, Result
from ._auto_backup import AutoStep
from ._entries import entries_of, options_of
from ._item_check import NOT_YET_KNOWN
from ._role import role_connection


class KeptItemsAction(OperationAction):
    # Set if the task is a step of `site`.
    step: AutoStep | None = None
    # A list has what expires too, and needs no option that a report may fill in.
    only_lists = False

    def perform(self, arguments: Params) -> Result:
        if "_step" not in arguments:
            return self._perform(arguments)
        arguments = {**arguments, "_automatic": True}
        self.step = AutoStep(self, arguments.pop("_step"))
        if self.step.is_too_late():
            return self.step.not_reached()
        try:
            return self.step.result(self._perform(arguments))
        except Failure as failure:
            return self.step.result(failed(self.operation, failure))

    def _perform(self, arguments: Params) -> Result:
        for option, role in RELEASED_OPTIONS.items():
            if isinstance(given := self.task_arguments.get(option), list):
                self.given += ((BY_ROLE[role].operation, item) for item in given if isinstance(item, Mapping))
        if "_roles" not in arguments:
            return self.perform_on_items(arguments)
        arguments = dict(arguments)
        roles = arguments.pop("_roles")
        jobs = [job for job in JOBS if job.keeps or (job.renews and self.only_lists)]
        items = {job.role: self._items_of(job) for job in jobs if job.role in roles}
        arguments.update(self.further_arguments(roles))
        if not (items or arguments.get("_tls_secrets")):
            return self.without_items(roles)
        connection = self.with_anchored_paths(role_connection(self))
        return self.perform_on_items({**connection, **arguments, "_items": items})

    def perform_on_items(self, arguments: Params) -> Result:
        return super().perform(arguments)

    def further_arguments(self, _roles: list[str], /) -> Params:
        return {}

    def without_items(self, roles: list[str], /) -> Result:
        """Return the result for roles that keep nothing. With no role at all, the tags are meant for another play."""
        if not roles:
            return {"changed": False, "is_unselected": True, "msg": "the tags select no role, so nothing was done"}
        keepers = ", ".join(job.role for job in JOBS if job.keeps)
        raise Failure(
            f"there are no Secrets to keep in {', '.join(roles)}; give items to one of {keepers}, "
            "and if you use tags, select it"
        )

    def _items_of(self, job: Job) -> list[Params]:
        variable, items = job.items_variable, []
        for index, entry in enumerate(entries_of(self, self.variables.get(variable), variable) or ()):
            with about(f"{variable}[{index}]"):
                is_lenient = self.step or self.only_lists
                options = self._options_so_far(job, entry) if is_lenient else options_of(self, entry)
                self.given.append((job.operation, options))
                items.append(plain(options))
        return items

    def _options_so_far(self, job: Job, entry: object) -> dict[str, Any]:
        """Template an item that may await a role's report. Only its plain options say which Secrets it keeps."""
        if not isinstance(entry, dict):
            return options_of(self, entry)
        options = {}
        for name, value in entry.items():
            with about(name):
                is_plain = job.operation.argument_spec.get(name, {}).get("type") not in ("dict", "list")
                options[name] = self.templated(value) if is_plain else self._known_part(value, None)
        return options

    def _known_part(self, value: object, stand_in: str | None) -> Any:
        try:
            return self.templated(value)
        except Failure:
            if isinstance(value, dict):
                return {key: self._known_part(each, NOT_YET_KNOWN) for key, each in value.items()}
            return stand_in
