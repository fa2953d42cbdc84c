"""Runs an operation as an ordinary Ansible module."""

from __future__ import annotations

import gc
import json
from collections.abc import Callable
from typing import Any, NoReturn

from ansible.module_utils.basic import AnsibleModule, missing_required_lib
from ansible.module_utils.common.warnings import warn

from .._client.programs import end_with_reader_of_output
from .._input.plain import plain
from .._jobs.job import Job
from .._libraries import MISSING
from .._task.operation import Operation, Params
from .each import execute_each
from .execute import Mode, Result, execute
from .items import Batch
from .part import PART, Part


def run_module(operation: Operation) -> NoReturn:
    """The whole of a module's `main`."""
    _run(operation, operation.argument_spec, lambda params, _part, mode: execute(operation, params, mode))


def run_job(job: Job) -> NoReturn:
    """The whole of the `main` of a job's module."""

    def perform(params: Params, part: Part, mode: Mode) -> Result:
        if part.batch is None:
            return execute(job.operation, params, mode)
        return execute_each(job, Batch.from_json(part.batch), mode)

    _run(job.operation, job.argument_spec, perform)


def has_its_hooks() -> bool:
    """Say whether AnsibleModule still has what `DiscreetModule` overrides, or depends on, to keep its log clean."""
    return all(hasattr(AnsibleModule, name) for name in ("_load_params", "_log_invocation", "log"))


def _run(operation: Operation, spec: dict[str, Any], perform: Callable[[Params, Part, Mode], Result]) -> NoReturn:
    end_with_reader_of_output()
    # Else the process ends with a collection of all that it has imported.
    gc.freeze()
    private: Params = {}

    # Marking the withheld options no_log would also mask every word of them wherever it appears in the result.
    class DiscreetModule(AnsibleModule):  # type: ignore[misc]
        def _load_params(self) -> None:
            """Set aside what the action plugin adds, which is no part of the module's interface."""
            super()._load_params()
            names = [name for name in self.params if name.startswith("_") and not name.startswith("_ansible")]
            private.update((name, self.params.pop(name)) for name in names)

        def log(self, msg: str, log_args: object = None) -> None:
            if log_args is not None:
                log_args = operation.invocation(self.params)["module_args"]
                msg = "Invoked with " + " ".join(f"{name}={value}" for name, value in log_args.items())
            super().log(msg, log_args)

        def fail_json(self, msg: str, **result: Any) -> NoReturn:  # type: ignore[misc]
            super().fail_json(msg, **{**result, "invocation": operation.invocation(self.params)})

    module = DiscreetModule(argument_spec=spec, supports_check_mode=True)
    if MISSING:
        module.fail_json(missing_required_lib(", ".join(sorted(MISSING))))
    part = Part(**json.loads(private.pop(PART, "{}")))
    mode = part.mode(check_mode=module.check_mode, diff=module._diff, no_log=module.no_log)
    result = part.sealed(lambda: perform(plain({**module.params, **private}), part, mode), mode)
    for warning in result.pop("warnings", ()):
        # Not module.warn, which before ansible-core 2.19 also logs it.
        warn(warning)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result, invocation=operation.invocation(module.params))
    raise AssertionError
