"""Runs an operation in Ansible's worker process where that changes nothing but the speed, and else as a module."""

from __future__ import annotations

import gc
import ssl
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase

from ..module_utils._client.connection import PATH_OPTIONS
from ..module_utils._failure import Failure
from ..module_utils._input.plain import plain
from ..module_utils._libraries import MISSING
from ..module_utils._run.execute import execute, failed
from ..module_utils._task.operation import Operation, Params
from ._planned_namespaces import awaits_planned_namespace
from ._vaulted import VaultMask

Result = dict[str, Any]
Variables = Mapping[str, Any]

# Ansible imports this file before it forks a worker for each task. So OpenSSL sets itself up once, not in each.
ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class OperationAction(ActionBase):  # type: ignore[misc]
    operation: Operation

    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        self.variables: Variables = task_vars or {}
        arguments: Params = {}
        try:
            arguments = plain(self._task.args)
            anchored = self._with_anchored_paths(arguments)
            result = self.perform(anchored)
            if self._task.check_mode and awaits_planned_namespace(arguments, result, self.variables):
                # Check mode assumes a required input whose namespace does not exist yet.
                assumed = self.perform({**anchored, "on_missing_cert": "fail"})
                result = result if assumed.get("pending") else assumed
        except Failure as failure:
            result = failed(self.operation, failure)
        return self._vault_mask.result({**result, "invocation": self.operation.invocation(arguments)})

    def perform(self, arguments: Params) -> Result:
        """Subclasses add what only the controller can do, before and after this."""
        # Validated here on both paths, because a module's own refusal would list its arguments.
        params = self.operation.validate(arguments)
        task = self._task
        if self._can_run_here():
            # A full collection would make the worker copy all the memory that it shares with its parent.
            gc.freeze()
            return execute(self.operation, params, check_mode=task.check_mode, diff=task.diff, no_log=bool(task.no_log))
        arguments = {name: value for name, value in arguments.items() if value is not None}
        is_async = bool(task.async_val) and not self._connection.has_native_async
        try:
            return dict(self._execute_module(module_args=arguments, task_vars=self.variables, wrap_async=is_async))
        finally:
            if not is_async:
                self._remove_tmp_path(self._connection._shell.tmpdir)

    def variable(self, name: str, default: object = None) -> Any:
        return self._templar.template(self.variables.get(name, default))

    def project_path(self, path: str) -> Path:
        """A playbook that is called by its collection name cannot otherwise see the user's files."""
        project = Path(str(self.variable("operatorless_project_dir") or ".")).expanduser()
        return (project / Path(path).expanduser()).absolute()

    @cached_property
    def _vault_mask(self) -> VaultMask:
        return VaultMask(self.operation, self._task.args)

    def _parse_returned_data(self, res: Result, *args: Any, **kwargs: Any) -> Any:
        """Ansible keeps a module's error and warnings for display as it parses them, so they are masked first."""
        output = self._vault_mask.module_output(res.get("stdout", ""))
        return super()._parse_returned_data({**res, "stdout": output}, *args, **kwargs)

    def _can_run_here(self) -> bool:
        is_plain = not (self._task.async_val or self._connection.become or self._compute_environment_string())
        if MISSING or not (is_plain and self._is_local):
            return False
        if not boolean(self.variable("operatorless_direct", default=True), strict=False):
            return False
        host_variables = self.variables.get("ansible_delegated_vars", {}).get(self._task.delegate_to, self.variables)
        setting = constants.config.get_config_value("INTERPRETER_PYTHON", variables=host_variables)
        # Not through realpath: virtual environments share one binary.
        interpreter = str(self._templar.template(setting))
        return interpreter == sys.executable or interpreter.startswith("auto")

    @property
    def _is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    def _with_anchored_paths(self, arguments: Params) -> Params:
        """A local module starts in the playbook's folder and the worker does not, so neither may resolve a path."""

        def anchor(path: object) -> object:
            if isinstance(path, list):
                return [anchor(each) for each in path]
            if not isinstance(path, str) or not path or "\n" in path:
                return path
            candidates = (Path(self._loader.get_basedir()).absolute() / path, self.project_path("") / path)
            return next((str(each) for each in candidates if _is_file(each)), path)

        paths = PATH_OPTIONS if self._is_local else ()
        return {name: anchor(value) if name in paths else value for name, value in arguments.items()}


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False
