"""Runs an operation in Ansible's worker process where that changes nothing but the speed, and else as a module."""

from __future__ import annotations

import base64
import gc
import json
import secrets
import ssl
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase

from ..module_utils._client import shared_memory
from ..module_utils._client.connection import PATH_OPTIONS
from ..module_utils._client.programs import end_with_main_process
from ..module_utils._client.progress import Progress
from ..module_utils._client.view import Overlay
from ..module_utils._input import times
from ..module_utils._input.arguments import plain
from ..module_utils._input.failure import MISSING, Failure, about
from ..module_utils._input.text import printable
from ..module_utils._objects.mask import Mask, has_messages
from ..module_utils._objects.resources import dig, without_keys
from ..module_utils._run.execute import Mode, Result, execute, failed
from ..module_utils._run.items import Batch
from ..module_utils._run.module import PRIVATE_ARGUMENTS, PrivateArguments, has_its_hooks
from ..module_utils._write.context import Operation, Params
from ..module_utils._write.report import SECRETS
from ._internals import DECRYPTED, AnsibleCore, TemplateFault, Uses, core_for, missing_internals
from ._vaulted import SecretValues, template_problem, values_in_plaintext, vaulted_arguments, vaulted_variables

Variables = Mapping[str, Any]

# Little of what a task allocates is garbage in a cycle, and its process ends with it.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000

# Ansible imports this file before it forks a worker for each task. So OpenSSL sets itself up once, not in each.
ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class OperationAction(ActionBase):  # type: ignore[misc]
    """The base of all our action plugins."""

    operation: Operation

    # In our playbooks, what check mode has predicted in earlier tasks. Later ones see what this task adds.
    overlay: Overlay | None = None
    # The variables of the roles that have yet to run before the current item does.
    reports_to_come: Collection[str] = ()
    # Whether an item that needs the Vault password is unknown without one, and no mistake.
    lists_unknowns = False

    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        if missing := missing_internals(self):
            problem = f"this version of ansible-core or Jinja lacks {', '.join(missing)}"
            return {"failed": True, "msg": f"{problem}, so nothing was run; upgrade the collection"}
        end_with_main_process()
        # A full collection would make the worker copy all the memory that it shares with its parent.
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        self.variables: Variables = task_vars or {}
        self.core = core_for(self, self.variables)
        self.task_arguments = self.core.arguments()
        # Each text that came from Vault, with its option. Subclasses add those of their items.
        self.vaulted = self.vaulted_in(self.operation, self.task_arguments)
        own_mask = self._mask_of_arguments()
        # The credentials that this task comes across.
        self.credentials = Mask()
        arguments: Params = {}
        try:
            arguments = plain(without_keys(self.task_arguments, ["each"]))
            result = self.perform(self.with_anchored_paths(arguments))
        except Failure as failure:
            result = failed(self.operation, failure)
        withheld: Params = {"each": []} if self.task_arguments.get("each") is not None else {}
        invocation = {"invocation": self.operation.invocation({**arguments, **withheld})}
        result.pop(SECRETS, None)
        result = self.masked(result)
        result = self.mask().with_masked_diffs(result) if result.get("diff") else result
        self._remember_secret_values()
        return {**_printable_result(result), **own_mask.result(invocation)}

    def perform(self, arguments: Params) -> Result:
        """Run the operation. Subclasses add what only the controller can do, before and after this."""
        # Validated here on both paths, because a module's own refusal would list its arguments.
        params = self.operation.validate(arguments)
        if not self.can_run_here():
            return self.run_as_module({name: value for name, value in arguments.items() if value is not None})
        with self.mode() as mode:
            return execute(self.operation, params, mode)

    def run_as_module(self, arguments: Params, batch: Batch | None = None) -> Result:
        if not has_its_hooks():
            raise Failure(
                "with this version of ansible-core, secrets cannot be kept out of its output, so the module was not "
                "run; upgrade the collection"
            )
        is_async = bool(self._task.async_val) and not self._connection.has_native_async
        overlay = self.overlay.as_json() if self.overlay and self.is_check_mode else None
        private_arguments = PrivateArguments(None, batch and batch.as_json(), overlay)
        if is_async:
            private_arguments = private_arguments._replace(
                secret_values=self.mask().found_in(json.dumps([arguments, private_arguments.batch]))
            )
        else:
            private_arguments = private_arguments._replace(key=base64.urlsafe_b64encode(secrets.token_bytes()).decode())
        self.core.turn_pipelining_on()
        arguments = {**arguments, PRIVATE_ARGUMENTS: json.dumps(private_arguments._asdict())}
        try:
            result = self._execute_module(module_args=arguments, task_vars=self.variables, wrap_async=is_async)
            return private_arguments.unsealed(dict(result), self.overlay or Overlay(), self.credentials)
        finally:
            if not is_async:
                self.core.remove_temporary_folder()

    @contextmanager
    def mode(self) -> Iterator[Mode]:
        """Give the mode for running in this process."""
        with closing(Progress(self.tell)) as progress:
            yield Mode(
                self.is_check_mode,
                self.shows_diffs,
                self.is_no_log,
                progress=progress,
                overlay=self.overlay or Overlay(),
                mask=self.credentials,
                is_masked_later=True,
            )

    def tell(self, message: str) -> None:
        """Show a line at once. It goes to stderr, so that a callback which prints JSON still prints only that."""
        if not self.is_no_log:
            text = printable(self.mask().text(message))
            self._display.display(f"[{self.variables.get('inventory_hostname')}] {text}", stderr=True)

    def vaulted_in(self, operation: Operation, options: Mapping[str, Any]) -> dict[str, str]:
        return dict(vaulted_arguments(self.core, operation, options)) if self.core.has_vault_password else {}

    def mask(self) -> Mask:
        """Return a mask for every value from Vault, and for the credentials of this task and of the earlier ones."""
        known, mask = self._secret_values, self._mask_of_arguments()
        if self.core.has_vault_password and not known.has_read_variables:
            known.credentials.update(vaulted_variables(self.core, self.variables))
            known.has_read_variables = True
        mask.add([*known.credentials, *self.credentials.values])
        mask.add(value for plaintext in {*known.plaintexts, *DECRYPTED} for value in values_in_plaintext(plaintext))
        return mask

    def _mask_of_arguments(self) -> Mask:
        mask = Mask()
        for text, option in self.vaulted.copy().items():
            mask.add([text], f"(vaulted {option})")
        return mask

    @cached_property
    def _secret_values(self) -> SecretValues:
        return shared_memory.get(("secret values", self.variables.get("inventory_hostname"))) or SecretValues()

    def _remember_secret_values(self) -> None:
        known = self._secret_values
        before = len(known.credentials), len(known.plaintexts)
        known.credentials.update(self.credentials.values)
        known.plaintexts.update(DECRYPTED)
        if known.has_read_variables or before != (len(known.credentials), len(known.plaintexts)):
            shared_memory.put(("secret values", self.variables.get("inventory_hostname")), known)

    def awaits(self, uses: Uses) -> bool:
        """Say whether a template may fail only for lack of a report that is yet to come, or of the Vault password."""
        return not uses.report.isdisjoint(self.reports_to_come) or self.lacks_vault_password(uses)

    def lacks_vault_password(self, uses: Uses) -> bool:
        return self.lists_unknowns and uses.closed_vault and not self.core.has_vault_password

    def masked(self, result: Result) -> Result:
        """Return the result with its messages masked."""
        return self.mask().result(result) if has_messages(result) else result

    @property
    def is_check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def shows_diffs(self) -> bool:
        return bool(self._task.diff)

    @property
    def tags(self) -> list[str]:
        return list(self._task.tags)

    @property
    def is_no_log(self) -> bool:
        return bool(self._task.no_log)

    def variable(self, name: str, default: object = None) -> Any:
        with about(name):
            return self.templated(self.variables.get(name, default))

    def switch(self, name: str, *, is_strict: bool = True, default: bool = False) -> bool:
        value = self.variable(name)
        try:
            return bool(boolean(default if value in (None, "") else value or False, strict=is_strict))
        except TypeError:
            raise Failure(f"{name} must be true or false") from None

    @cached_property
    def rotate_before(self) -> datetime | None:
        name = "operatorless_rotate_before"
        return times.past_moment(str(plain(self.variable(name) or "")), name)

    def templated(self, value: object) -> Any:
        try:
            return self.core.template(value)
        except TemplateFault as fault:
            raise Failure(f"it cannot be templated: {template_problem(self.core, fault)}") from None

    def published(self, report: Result) -> Result:
        return published(self.core, self.variables["inventory_hostname"], report)

    def project_path(self, path: str) -> Path:
        """Return `path` below the user's project, which a collection's playbook cannot otherwise see."""
        project = Path(str(self.variable("operatorless_project_dir") or ".")).expanduser()
        return (project / Path(path).expanduser()).absolute()

    @property
    def search_path(self) -> list[str]:
        """The folders in which Ansible would look for the task's files."""
        return [*self._task.get_search_path(), self._loader.get_basedir()]

    @property
    def environment(self) -> str:
        """What the keyword `environment` sets, as a shell would be given it."""
        return str(self._compute_environment_string())

    def can_run_here(self) -> bool:
        is_plain = not (self._task.async_val or self._connection.become or self.environment)
        if MISSING or not (is_plain and self.is_local):
            return False
        if not boolean(self.variable("operatorless_direct", default=True), strict=False):
            return False
        host_variables = self.variables.get("ansible_delegated_vars", {}).get(self._task.delegate_to, self.variables)
        setting = constants.config.get_config_value("INTERPRETER_PYTHON", variables=host_variables)
        # Not through realpath: virtual environments share one binary.
        interpreter = str(self._templar.template(setting))
        return interpreter == sys.executable or interpreter.startswith("auto")

    @cached_property
    def _folders_of_connection_files(self) -> tuple[Path, Path]:
        return Path(self._loader.get_basedir()).absolute(), self.project_path("")

    @property
    def is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    def with_anchored_paths(self, arguments: Params) -> Params:
        """Make the paths of connection files absolute, as the worker and a local module start in different folders."""

        def anchor(path: object) -> object:
            if isinstance(path, list):
                return [anchor(each) for each in path]
            if not isinstance(path, str) or not path or "\n" in path:
                return path
            candidates = (folder / path for folder in self._folders_of_connection_files)
            return next((str(each) for each in candidates if _is_file(each)), path)

        paths = PATH_OPTIONS if self.is_local else ()
        return {**arguments, **{name: anchor(arguments[name]) for name in paths if name in arguments}}

    def with_anchored_connection(self, options: Params, name: str) -> Params:
        """Do the same for the other cluster that the option `name` has in its `connection`."""
        if not isinstance(connection := dig(options, name, "connection"), dict):
            return options
        return {**options, name: {**options[name], "connection": self.with_anchored_paths(connection)}}


def published(core: AnsibleCore, host: str, report: Result) -> Result:
    """Return the part of a result that publishes a host's report as `set_stats` would, but takes no task."""
    stat = {"operatorless_report": core.as_stat({host: report})}
    return {"ansible_stats": {"data": stat, "per_host": False, "aggregate": True}}


def _printable_result(result: Result) -> Result:
    """Return it without control codes in the texts that Ansible prints as they are. Those may be from the cluster."""
    texts: Result = {}
    if isinstance(message := result.get("msg"), str):
        texts["msg"] = _printable_lines(message)
    if warnings := result.get("warnings"):
        texts["warnings"] = [printable(each) if isinstance(each, str) else each for each in warnings]
    if diffs := result.get("diff"):
        texts["diff"] = [{key: _printable_lines(text) for key, text in each.items()} for each in diffs]
    return {**result, **texts}


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False
