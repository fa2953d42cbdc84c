"""The action of a job's module: one task, the entries of `each`, or the items of its role."""

from __future__ import annotations

from typing import Any

from ..module_utils._failure import Failure
from ..module_utils._input.plain import plain
from ..module_utils._jobs.job import Job
from ..module_utils._run.each import execute_each
from ..module_utils._run.execute import Result
from ..module_utils._run.items import Batch, Item
from ..module_utils._task.operation import Params
from ._action import OperationAction
from ._entries import entries_of, inherited, name_of, namespace_of, options_of
from ._role import RoleRun
from ._run_state import state_of_the_run


class JobAction(OperationAction):
    job: Job
    # The module's other roles. Their tasks name them in `_role`, as in `workloads converge`.
    other_roles: tuple[Job, ...] = ()

    def __init_subclass__(cls) -> None:
        cls.operation = cls.job.operation

    @classmethod
    def finalize_task_arg(cls, name: str, value: Any, templar: Any, context: Any) -> Any:
        """Leave `each` to be templated entry by entry. Ansible asks this from 2.19 on."""
        return value if name == "each" else super().finalize_task_arg(name, value, templar, context)

    @staticmethod
    def prepare(_action: OperationAction, arguments: Params) -> Params:
        """Add to the arguments of a task, or of one entry, what only the controller has."""
        return arguments

    def perform(self, arguments: Params) -> Result:
        each, step = self.task_arguments.get("each"), arguments.get("_role")
        shared = {name: value for name, value in arguments.items() if name not in ("each", "_role")}
        if step:
            role, _, step = step.rpartition(" ")
            self.job = next((job for job in self.other_roles if job.role == role), self.job)
            # The items are no argument of the task, since Ansible before 2.19 would print them all if one failed.
            with state_of_the_run(self.variables) as state:
                self.overlay = state.overlay if state else None
                return RoleRun(self, self.job, state, is_teardown=step == "teardown").perform(shared, self._execute)
        entries = None if each is None else entries_of(self, each, "each")
        if entries is None:
            return super().perform(self.prepare(self, shared))
        self.operation.validate(shared, is_partial=True)
        return self._execute(Batch([self._item(f"each[{at}]", shared, entry) for at, entry in enumerate(entries)]))

    def _item(self, label: str, shared: Params, entry: Any) -> Item:
        arguments, error = {}, None
        try:
            options = options_of(self, entry)
            self.vaulted.update(self.vaulted_in(self.operation, options))
            entry = inherited(shared, plain(options))
            arguments = self.prepare(self, self.with_anchored_paths(entry))
        except Failure as failure:
            error = str(failure)
        name = name_of(entry, self.operation.argument_spec["name"].get("default"))
        return Item(label, name, namespace_of(entry), arguments, error=error)

    def _execute(self, batch: Batch) -> Result:
        if not self.can_run_here():
            return self.run_as_module({}, batch)
        with self.mode() as mode:
            return execute_each(self.job, batch, mode)
