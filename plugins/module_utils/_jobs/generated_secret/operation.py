"""A Secret of generated and literal values, for any application."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..._failure import Failure
from ..._input import names
from ..._objects.metadata import annotations_of
from ..._objects.resources import SECRET, Ref
from ..._objects.stored import DECLARED, KEEPERS_KEYS, Stored
from ..._rollout.restart import read_consumers, restart_consumers, workload_refs
from ..._secrets.discard import SET_DELETE_WITH_OWNER, discard, warn_if_collectable
from ..._secrets.keep import Kept, KeptSecret, keep
from ..._secrets.supplied_tls import report_supplied_certificates
from ..._task.context import Seen, Task
from ..._task.operation import Operation, Params
from ..._task.report import NOT_YET_KNOWN
from .. import options
from ..job import Footprint
from .fields import SETTINGS, Field, parse_fields
from .losses import Losses
from .record import delete_record, record_of
from .values import Values


def secret_of(params: Params) -> Ref:
    return SECRET.named(names.NAME.check(params["name"], "the Secret's name"), params["namespace"])


def check(params: Params) -> Footprint:
    ref = secret_of(params)
    declared = _declared_fields(params, ref)
    options.ownership(params)
    records = [record_of(ref)] if params["on_lost"] == "fail" else []
    sources = _sources(declared) if params["state"] == "present" else []
    return Footprint([ref, *records], [*sources, *workload_refs(params["restart"], params["namespace"])])


def run(params: Params, task: Task) -> None:
    ref = secret_of(params)
    declared = _declared_fields(params, ref)
    if params["state"] == "absent":
        if discard(task, ref.name, "", lambda stored: _own_keys(stored, declared)).action != "kept":
            task.session.seen[ref] = Seen({}, exists=False)
            delete_record(task, ref)
        return
    workloads = read_consumers(task, params["restart"])
    kept = _keep(params, task, ref, declared)
    checksum = restart_consumers(task, kept, lambda data: data if declared.keys() <= data.keys() else None, workloads)
    task.report.values.update(generated=sorted(kept.generated), rotated=sorted(kept.rotated), checksum=checksum)
    if public := [key for key, field in declared.items() if field.kind == "public_key_of"]:
        task.report.values["public_keys"] = {key: kept.data.get(key, b"").decode() or NOT_YET_KNOWN for key in public}
    report_supplied_certificates(task, task.report.outcomes)
    options.reveal(params, task, declared, kept.data)


def _keep(params: Params, task: Task, ref: Ref, declared: Mapping[str, Field]) -> Kept:
    """Converge the Secret and its record. In check mode, the data lacks all that only the real run can make."""
    owned = options.ownership(params)
    losses = Losses(task, ref, declared, must_fail=params["on_lost"] == "fail")
    values = Values(task, declared, losses.check)
    secret = KeptSecret(
        ref.name,
        values.fields,
        params["type"],
        annotations_when_generated=values.marks,
        owned=owned,
        copied_from=_sources(declared),
    )
    kept = keep(task, secret)
    unknown = values.unknown_keys if task.check_mode else set()
    data = {**kept.data, **{key: values.data[key] for key in unknown}}
    task.session.seen[ref] = Seen(
        data,
        unknown_keys=unknown,
        rotations=Stored(kept.live).write_once_rotations,
        generated_at=Stored(kept.live).generated_at,
    )
    if owned is None:
        warn_if_collectable(task, {ref: kept.live}, SET_DELETE_WITH_OWNER)
    losses.conclude(Stored(kept.live), kept.generated, owned=bool(owned))
    return replace(kept, data={key: value for key, value in kept.data.items() if key not in unknown})


def _declared_fields(params: Params, ref: Ref) -> dict[str, Field]:
    if not params["fields"] and params["state"] == "present":
        raise Failure("fields is required, unless state is absent")
    return parse_fields(params["fields"] or {}, ref)


def _sources(declared: Mapping[str, Field]) -> list[Ref]:
    return list(dict.fromkeys(field.source.secret for field in declared.values() if field.source))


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
        "on_lost": {"type": "str", "choices": ["generate", "fail"], "default": "generate"},
        **options.DELETE_WITH_OWNER,
        **options.RESTART,
        **options.REVEAL,
        **options.STATE,
    },
    withheld=("fields",),
    homes=dict.fromkeys(SETTINGS, "one of fields"),
)
