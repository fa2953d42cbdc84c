"""A Secret of generated and literal values, for any application."""

from __future__ import annotations

from collections.abc import Mapping

from ..._failure import Failure, about
from ..._input import names
from ..._objects.metadata import annotations_of
from ..._objects.resources import SECRET
from ..._objects.stored import DECLARED, KEEPERS_KEYS, Stored
from ..._secrets.discard import discard
from ..._secrets.keep import KeptSecret, keep, warn_if_collectable
from ..._secrets.restart import read_consumers, restart_consumers, workload_refs
from ..._secrets.values import Fields, Generated, Given
from ..._task.context import Task
from ..._task.operation import Operation, Params
from .. import options
from ..job import Footprint
from .fields import Field, parse_field


def check(params: Params) -> Footprint:
    _declared_fields(params)
    options.ownership(params)
    ref = SECRET.named(names.NAME.check(params["name"], "the Secret's name"), params["namespace"])
    return Footprint([ref], workload_refs(params["restart"], params["namespace"]))


def run(params: Params, task: Task) -> None:
    declared = _declared_fields(params)
    if params["state"] == "absent":
        discard(task, params["name"], "", lambda stored: _own_keys(stored, declared))
        return
    owned, workloads = options.ownership(params), read_consumers(task, params["restart"])

    secret = KeptSecret(params["name"], _fields(declared), type=params["type"], owned=owned)
    kept = keep(task, secret)
    if owned is None:
        warn_if_collectable(task, [kept])
    checksum = restart_consumers(task, kept, lambda data: data if declared.keys() <= data.keys() else None, workloads)
    task.report.values.update(generated=sorted(kept.generated), rotated=sorted(kept.rotated), checksum=checksum)
    options.reveal(params, task, {key: value for key, value in kept.data.items() if key in declared})


def _declared_fields(params: Params) -> dict[str, Field]:
    if not params["fields"] and params["state"] == "present":
        raise Failure("fields is required, unless state is absent")
    declared = {}
    for key, spec in (params["fields"] or {}).items():
        if not names.DATA_KEY.accepts(key):
            raise Failure(f"a key of fields is not valid: use only {names.DATA_KEY.allowed}")
        with about(f"fields.{key}"):
            declared[key] = parse_field(spec)
    return declared


def _fields(declared: Mapping[str, Field]) -> Fields:
    return {
        key: Generated(value, rotation) if callable(value) else Given(value, rotation=rotation)
        for key, (value, rotation) in declared.items()
    }


def _own_keys(stored: Stored, declared: Mapping[str, Field]) -> list[str]:
    """Return the keys that may be deleted. Without fields that is all, except what is plainly another module's."""
    if declared:
        return [*declared, *stored.rotations, *stored.given_keys]
    return [key for key in stored.data if key not in KEEPERS_KEYS or DECLARED in annotations_of(stored.live)]


OPERATION = Operation(
    run,
    {
        "name": {"type": "str", "required": True},
        "type": {"type": "str", "default": "Opaque"},
        "fields": {"type": "dict"},
        **options.DELETE_WITH_OWNER,
        **options.RESTART,
        **options.REVEAL,
        **options.STATE,
    },
    withheld=("fields",),
)
