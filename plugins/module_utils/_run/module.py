"""Runs an operation as an ordinary Ansible module, and keeps secrets out of what passes to and from that."""

from __future__ import annotations

import gc
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from ansible.module_utils.basic import AnsibleModule, missing_required_lib
from ansible.module_utils.common.warnings import warn

from .._client.programs import end_with_reader_of_output
from .._client.view import Overlay
from .._features.feature import Feature
from .._input.arguments import plain
from .._input.failure import MISSING, Failure, failing_without
from .._objects.mask import Mask
from .._objects.resources import without_keys
from .._write.context import Operation, Params
from .._write.report import SECRETS
from .each import execute_each
from .execute import Mode, Result, execute
from .items import Batch

# The argument that holds a `PrivateArguments`, as JSON.
PRIVATE_ARGUMENTS = "_private"
_SEALED = "_sealed"


class PrivateArguments(NamedTuple):
    """A module's own part of the run.

    At -vvv Ansible prints a module's raw output, so the whole result comes back sealed with `key`, for the controller
    to mask. The result of an `async` task never passes through its action plugin, so that has no key.
    """

    key: str | None = None
    # As `Batch.as_json` and `Overlay.as_json` give them. There is an overlay only where a later task needs it.
    batch: dict[str, Any] | None = None
    overlay: list[Any] | None = None
    # Without a key: the secret values that its arguments have, which it masks itself.
    secret_values: Sequence[str] = ()

    def mode(self, *, check_mode: bool, diff: bool, no_log: bool) -> Mode:
        mode = Mode(check_mode, diff, no_log, is_masked_later=self.key is not None)
        mode.overlay.add_json(self.overlay or Overlay().as_json())
        mode.mask.add(self.secret_values)
        return mode

    def sealed(self, perform: Callable[[], Result], mode: Mode) -> Result:
        """Return the result of `perform`, sealed with the credentials that it has seen and what it has predicted."""
        if self.key is None:
            return without_keys(perform(), [SECRETS])
        try:
            fernet = self._fernet()
        except Failure as failure:
            return {"changed": False, "failed": True, "msg": str(failure)}
        result = perform()
        has_predicted = self.overlay is not None and (result["changed"] or mode.overlay.is_for_plan)
        predicted = (mode.overlay if has_predicted else Overlay()).as_json()
        content = json.dumps([result, list(mode.mask.values), predicted])
        return {"changed": result["changed"], _SEALED: fernet.encrypt(content.encode()).decode()}

    def unsealed(self, output: Result, overlay: Overlay, mask: Mask) -> Result:
        """Return the result as the operation gave it, and take the rest into the controller's `overlay` and `mask`."""
        if _SEALED not in output:
            return output
        result, credentials, predicted = json.loads(self._fernet().decrypt(str(output.pop(_SEALED))))
        overlay.add_json(predicted)
        mask.add(credentials)
        return {**output, **result}

    def _fernet(self) -> Any:
        with failing_without("cryptography", "to keep secrets out of the module's output"):
            from cryptography.fernet import Fernet
        return Fernet(self.key or "")


def run_module(operation: Operation) -> NoReturn:
    """Run the operation as a module, and exit. This is all that a module's `main` needs."""
    _run(operation, operation.argument_spec, lambda params, _private_arguments, mode: execute(operation, params, mode))


def run_feature(feature: Feature) -> NoReturn:
    """Run a feature's module, for one task or for the items that its action plugin has sent, and exit."""

    def perform(params: Params, private_arguments: PrivateArguments, mode: Mode) -> Result:
        if private_arguments.batch is None:
            return execute(feature.operation, params, mode)
        return execute_each(feature, Batch.from_json(private_arguments.batch), mode)

    _run(feature.operation, feature.argument_spec, perform)


def has_its_hooks() -> bool:
    """Say whether AnsibleModule still has the methods that we override to keep secrets out of its log."""
    return all(hasattr(AnsibleModule, name) for name in ("_load_params", "_log_invocation", "log"))


def _run(
    operation: Operation, spec: dict[str, Any], perform: Callable[[Params, PrivateArguments, Mode], Result]
) -> NoReturn:
    end_with_reader_of_output()
    # Else the process ends with a collection of all that it has imported.
    gc.freeze()
    private: Params = {}

    # Marking the withheld options no_log would also mask every word of them wherever it appears in the result.
    class ModuleWithoutSecretsInLog(AnsibleModule):  # type: ignore[misc]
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

    module = ModuleWithoutSecretsInLog(argument_spec=spec, supports_check_mode=True)
    if MISSING:
        module.fail_json(missing_required_lib(", ".join(sorted(MISSING))))
    private_arguments = PrivateArguments(**json.loads(private.pop(PRIVATE_ARGUMENTS, "{}")))
    mode = private_arguments.mode(check_mode=module.check_mode, diff=module._diff, no_log=module.no_log)
    result = private_arguments.sealed(
        lambda: perform(plain({**module.params, **private}), private_arguments, mode), mode
    )
    for warning in result.pop("warnings", ()):
        # Not module.warn, which before ansible-core 2.19 also logs it.
        warn(warning)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result, invocation=operation.invocation(module.params))
    raise AssertionError
