"""The action behind backup, restore and release. It turns the playbooks' `_roles` into those roles' items."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ..module_utils._backup.items import RELEASED_OPTIONS
from ..module_utils._failure import Failure, about
from ..module_utils._input.plain import plain
from ..module_utils._jobs.all_jobs import BY_ROLE, JOBS
from ..module_utils._jobs.job import Job
from ..module_utils._task.operation import Params
from ._action import OperationAction, Result
from ._entries import entries_of, options_of
from ._vaulted import VaultMask


class KeptItemsAction(OperationAction):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        # Like `given_options`, but by job: only an item's own module tells which of its options a message may quote.
        self._given_items: dict[Job, list[Mapping[str, Any]]] = defaultdict(list)
        for option, role in RELEASED_OPTIONS.items():
            if isinstance(items := self._task.args.get(option), list):
                self._given_items[BY_ROLE[role]] += (item for item in items if isinstance(item, Mapping))
        return super().run(tmp, task_vars)

    def perform(self, arguments: Params) -> Result:
        if "_roles" not in arguments:
            return self.perform_on_items(arguments)
        arguments = dict(arguments)
        roles = arguments.pop("_roles")
        items = {job.role: self._items_of(job) for job in JOBS if job.keeps and job.role in roles}
        return self.perform_on_items({**arguments, "_items": items}) if items else self.without_items(roles)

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

    def masked(self, result: Result) -> Result:
        for mask in self._item_masks() if result.get("failed") or result.get("warnings") else ():
            result = mask.result(result)
        return super().masked(result)

    def tell(self, message: str) -> None:
        for mask in self._item_masks():
            message = mask.text(message)
        super().tell(message)

    def _parse_returned_data(self, res: Result, *args: Any, **kwargs: Any) -> Any:
        output = res.get("stdout", "")
        for mask in self._item_masks():
            output = mask.module_output(output)
        return super()._parse_returned_data({**res, "stdout": output}, *args, **kwargs)

    def _item_masks(self) -> list[VaultMask]:
        return [VaultMask(job.operation, items) for job, items in self._given_items.items()]

    def _items_of(self, job: Job) -> list[Params]:
        variable, items = job.items_variable, []
        for index, entry in enumerate(entries_of(self, self.variables.get(variable), variable) or ()):
            with about(f"{variable}[{index}]"):
                options = options_of(self, entry)
                self._given_items[job].append(options)
                items.append(plain(options))
        return items
