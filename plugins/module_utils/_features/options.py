"""Options that several modules have."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime

from .._input import names, times
from .._input.failure import Failure
from .._objects.resources import NOT_YET_KNOWN, WORKLOAD_KINDS
from .._write.context import Context, Options, Params

STATE: Options = {"state": {"type": "str", "choices": ["present", "absent"], "default": "present"}}
AFTER: Options = {"after": {"type": "list", "elements": "str"}}
OPTIONAL_NAMESPACE: Options = {"namespace": {"type": "str"}}
WAIT: Options = {"wait": {"type": "bool", "default": False}, "wait_timeout": {"type": "float", "default": 300}}
DELETE_WITH_OWNER: Options = {"delete_with_owner": {"type": "bool"}}
ROTATE_BEFORE: Options = {"rotate_before": {"type": "str"}}
SETTLE: Options = {"settle": {"type": "int"}}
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


def rotate_before(params: Params) -> datetime | None:
    return times.past_moment(params.get("rotate_before"), "rotate_before")


def reveal(params: Params, context: Context, keys: Iterable[str], values: Mapping[str, bytes]) -> None:
    """Put the values of `keys` into the result, if asked to. Check mode has a placeholder for those it cannot make."""
    if params["reveal"]:
        texts = {key: raw.decode("utf-8", "backslashreplace") for key, raw in values.items()}
        context.report.values["revealed"] = {
            key: texts.get(key, NOT_YET_KNOWN) for key in keys if key in texts or context.check_mode
        }


def metadata_in(params: Params) -> list[dict[str, str]]:
    """Return the labels and annotations, which each write to a kept object declares anew."""
    return [names.check_labels(params["labels"]), names.check_annotations(params["annotations"])]
