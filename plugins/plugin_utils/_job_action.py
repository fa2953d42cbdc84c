"""The action of a job's module: one task, the entries of `each`, or the items of its role."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..module_utils._failure import Failure
from ..module_utils._input.plain import plain
from ..module_utils._jobs.job import Job
from ..module_utils._run.each import Batch, execute_each
from ..module_utils._task.operation import Params
from ._action import OperationAction, Result
from ._entries import entries_of, inherited, name_of, options_of
from ._role import RoleRun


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
            return self._perform_role(RoleRun(self, self.job, step), shared)
        entries = None if each is None else entries_of(self, each, "each")
        if entries is None:
            return super().perform(self.prepare(self, shared))
        self.operation.validate(shared, is_partial=True)
        return self._execute(self._batch(entries, lambda _position, options: inherited(shared, options)))

    def _perform_role(self, run: RoleRun, shared: Params) -> Result:
        """The items are no argument of the task, since Ansible before 2.19 would print them all if one failed."""
        if run.is_too_late():
            return run.not_reached()
        try:
            items = entries_of(self, self.variables.get(self.job.items_variable), self.job.items_variable) or []
            batch = self._batch(items, run.merger(shared))
        except Failure as failure:
            batch = Batch([{"_error": str(failure)}], [None])
        batch = batch._replace(is_teardown=run.is_teardown, planned=run.planned(), assumed=run.assumed())
        result = self._execute(batch) if batch.entries else {"changed": False, "results": []}
        return run.result(batch, self.masked(result))

    def _batch(self, given: list[Any], merge: Callable[[int, Params], Params]) -> Batch:
        entries, names = [], []
        default_name = self.operation.argument_spec["name"].get("default")
        for position, entry in enumerate(given):
            merged = entry
            try:
                options = options_of(self, entry)
                self.given.append((self.operation, options))
                merged = merge(position, plain(options))
                entries.append(self.prepare(self, self.with_anchored_paths(merged)))
            except Failure as failure:
                entries.append({"_error": str(failure)})
            names.append(name_of(merged, default_name))
        return Batch(entries, names)

    def _execute(self, batch: Batch) -> Result:
        if not self.can_run_here():
            return self.run_as_module({"_batch": batch._asdict()})
        with self.mode() as mode:
            return execute_each(self.job, batch, mode)
