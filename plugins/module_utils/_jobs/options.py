"""Options that several modules have."""

from __future__ import annotations

from collections.abc import Mapping

from .._failure import Failure
from .._objects.resources import WORKLOAD_KINDS
from .._task.context import Task
from .._task.operation import Options, Params

STATE: Options = {"state": {"type": "str", "choices": ["present", "absent"], "default": "present"}}
OPTIONAL_NAMESPACE: Options = {"namespace": {"type": "str"}}
WAIT: Options = {"wait": {"type": "bool", "default": False}, "wait_timeout": {"type": "float", "default": 300}}
DELETE_WITH_OWNER: Options = {"delete_with_owner": {"type": "bool"}}
REVEAL: Options = {"reveal": {"type": "bool", "default": False}}
RESTART: Options = {
    "restart": {
        "type": "list",
        "elements": "dict",
        "default": [],
        "options": {
            "kind": {"type": "str", "required": True, "choices": list(WORKLOAD_KINDS)},
            "name": {"type": "str", "required": True},
        },
    }
}


def ownership(params: Params) -> bool | None:
    owned: bool | None = params["delete_with_owner"]
    if owned and not params["owner"]:
        raise Failure("delete_with_owner needs owner")
    return owned


def reveal(params: Params, task: Task, values: Mapping[str, bytes]) -> None:
    if params["reveal"]:
        task.report.values["revealed"] = {key: raw.decode("utf-8", "backslashreplace") for key, raw in values.items()}
