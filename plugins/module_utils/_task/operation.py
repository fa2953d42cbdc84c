"""An operation is a module without Ansible: options in, result out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._client.connection import CONNECTION_OPTIONS
from .._failure import Failure
from .._input.arguments import for_logs, validated
from .context import Task

Params = dict[str, Any]
Options = Mapping[str, Mapping[str, Any]]

CLIENT_OPTIONS: Options = {
    **CONNECTION_OPTIONS,
    "request_timeout": {"type": "float", "default": 30},
    "retry_timeout": {"type": "float", "default": 60},
}
COMMON_OPTIONS: Options = {
    "namespace": {"type": "str", "required": True},
    "create_namespace": {"type": "bool", "default": False},
    "labels": {"type": "dict"},
    "annotations": {"type": "dict"},
    "owner": {
        "type": "dict",
        "options": {
            "api_version": {"type": "str", "required": True},
            "kind": {"type": "str", "required": True},
            "name": {"type": "str", "required": True},
            "namespace": {"type": "str"},
        },
    },
    "take_over": {"type": "bool", "default": False},
}


@dataclass(frozen=True)
class Operation:
    """`run` converges the cluster and puts return values in `task.report.values`. It raises Failure to stop.

    `withheld` names the options that may hold secrets, which are left out of logs and of `invocation`.
    `degraded_condition` is the condition type that says, on the owner, whether the task failed.
    `namespace_fallback` names the option that stands in for `namespace` when that is not given.
    """

    run: Callable[[Params, Task], None]
    options: Options
    withheld: tuple[str, ...] = ()
    degraded_condition: str | None = None
    namespace_fallback: str = ""
    common_options: Options | None = None
    # For each setting that users may take for an option, where it belongs.
    homes: Mapping[str, str] | None = None

    @cached_property
    def argument_spec(self) -> dict[str, dict[str, Any]]:
        """The public options. Those that begin with an underscore pass from an action plugin to its module."""
        return {name: dict(spec) for name, spec in self._all_options.items() if not name.startswith("_")}

    def namespace_of(self, params: Params) -> str:
        return params.get("namespace") or params.get(self.namespace_fallback) or ""

    def invocation(self, arguments: Params) -> dict[str, Any]:
        """Return what Ansible may log of the arguments."""
        given = {name: value for name, value in arguments.items() if value is not None and not name.startswith("_")}
        return {"module_args": for_logs(self.argument_spec, given, self.withheld)}

    def validate(self, arguments: Params, *, is_partial: bool = False) -> Params:
        """Return the options with their defaults. A null, as a bare `restart:` is, means the default."""
        spec = none_required(self._all_options) if is_partial else self._all_options
        return validated(spec, {name: value for name, value in arguments.items() if value is not None}, self.homes)

    @cached_property
    def _all_options(self) -> Options:
        common = COMMON_OPTIONS if self.common_options is None else self.common_options
        return {**CLIENT_OPTIONS, **common, **self.options}


def check_timeouts(params: Params) -> None:
    if params["request_timeout"] <= 0 or params["retry_timeout"] < 0:
        raise Failure("request_timeout must be positive, and retry_timeout must not be negative")


def none_required(options: Options) -> dict[str, dict[str, Any]]:
    return {name: {key: value for key, value in spec.items() if key != "required"} for name, spec in options.items()}
