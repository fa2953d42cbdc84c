"""Runs an operation as an ordinary Ansible module."""

from __future__ import annotations

from typing import Any, NoReturn

from ansible.module_utils.basic import AnsibleModule

from .._input.plain import plain
from .._run.execute import execute
from .._task.operation import Operation


def run_module(operation: Operation) -> NoReturn:
    """The whole of a module's `main`."""

    # Marking the withheld options no_log would also mask every word of them wherever it appears in the result.
    class DiscreetModule(AnsibleModule):  # type: ignore[misc]
        def log(self, msg: str, log_args: object = None) -> None:
            if log_args is not None:
                log_args = operation.invocation(self.params)["module_args"]
                msg = "Invoked with " + " ".join(f"{name}={value}" for name, value in log_args.items())
            super().log(msg, log_args)

        def fail_json(self, msg: str, **result: Any) -> NoReturn:  # type: ignore[misc]
            super().fail_json(msg, **{**result, "invocation": operation.invocation(self.params)})

    module = DiscreetModule(argument_spec=operation.argument_spec, supports_check_mode=True)
    result = execute(
        operation, plain(module.params), check_mode=module.check_mode, diff=module._diff, no_log=module.no_log
    )
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result, invocation=operation.invocation(module.params))
    raise AssertionError
