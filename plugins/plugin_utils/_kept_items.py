"""The action behind backup, restore and release. It turns the playbooks' `_roles` into those roles' items."""

from __future__ import annotations

from collections.abc import Mapping

from ..module_utils._backup.items import RELEASED_OPTIONS
from ..module_utils._failure import Failure, about
from ..module_utils._input.plain import plain
from ..module_utils._jobs.all_jobs import BY_ROLE, JOBS
from ..module_utils._jobs.job import Job
from ..module_utils._task.operation import Params
from ._action import OperationAction, Result
from ._entries import entries_of, options_of
from ._role import role_connection


class KeptItemsAction(OperationAction):
    def perform(self, arguments: Params) -> Result:
        for option, role in RELEASED_OPTIONS.items():
            if isinstance(given := self.task_arguments.get(option), list):
                self.given += ((BY_ROLE[role].operation, item) for item in given if isinstance(item, Mapping))
        if "_roles" not in arguments:
            return self.perform_on_items(arguments)
        arguments = dict(arguments)
        roles = arguments.pop("_roles")
        items = {job.role: self._items_of(job) for job in JOBS if job.keeps and job.role in roles}
        if not items:
            return self.without_items(roles)
        connection = self.with_anchored_paths(role_connection(self))
        return self.perform_on_items({**connection, **arguments, "_items": items})

    def perform_on_items(self, arguments: Params) -> Result:
        return super().perform(arguments)

    def without_items(self, roles: list[str], /) -> Result:
        """Return the result for roles that keep nothing. With no role at all, the tags are meant for another play."""
        if not roles:
            return {"changed": False, "skipped": True, "msg": "the tags select no role, so nothing was done"}
        keepers = ", ".join(job.role for job in JOBS if job.keeps)
        raise Failure(
            f"there are no Secrets to keep in {', '.join(roles)}; give items to one of {keepers}, "
            "and if you use tags, select it"
        )

    def _items_of(self, job: Job) -> list[Params]:
        variable, items = job.items_variable, []
        for index, entry in enumerate(entries_of(self, self.variables.get(variable), variable) or ()):
            with about(f"{variable}[{index}]"):
                options = options_of(self, entry)
                self.given.append((job.operation, options))
                items.append(plain(options))
        return items
