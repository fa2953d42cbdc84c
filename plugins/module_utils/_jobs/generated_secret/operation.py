"""A Secret of generated and literal values, for any application."""

from __future__ import annotations

from collections.abc import Mapping

from ..._failure import Failure
from ..._input import names
from ..._objects.metadata import NOT_YET_KNOWN, annotations_of
from ..._objects.resources import SECRET, Ref
from ..._objects.stored import DECLARED, Stored
from ..._rollout.restart import read_consumers, restart_consumers, workload_refs
from ..._secrets.discard import SET_DELETE_WITH_OWNER, discard, warn_if_collectable
from ..._secrets.keep import Kept, KeptSecret, keep
from ..._secrets.supplied_tls import report_supplied_certificates
from ..._secrets.values import Fields
from ..._task.context import Task
from ..._task.operation import Operation, Params
from .. import options
from ..job import Footprint
from .copies import KEEPERS_KEYS, copied_rotations
from .fields import SETTINGS, parse_fields, wanted_values
from .kinds import Default, Field, Generate, PreviousOf, PublicKeyOf
from .losses import Losses
from .record import delete_record, record_of


def secret_of(params: Params) -> Ref:
    return SECRET.named(names.NAME.check(params["name"], "the Secret's name"), params["namespace"])


def check(params: Params) -> Footprint:
    ref = secret_of(params)
    declared = _declared_fields(params, ref)
    options.ownership(params)
    records = [record_of(ref)] if params["on_lost"] == "fail" else []
    sources = _sources(declared) if params["state"] == "present" else []
    return Footprint([ref, *records], [*sources, *workload_refs(params["restart"], params["namespace"])])


def wants(params: Params, ref: Ref) -> object:
    """Return what each run puts back. Write-once fields are not part of that, so several items may add some."""
    declared = _declared_fields(params, secret_of(params))
    following = {
        key: params["fields"][key]
        for key, field in declared.items()
        if not isinstance(field, (Generate, Default, PreviousOf))
    }
    return [params["type"], following, options.metadata_in(params)] if ref.resource == SECRET else None


def run(params: Params, task: Task) -> None:
    ref = secret_of(params)
    declared = _declared_fields(params, ref)
    if params["state"] == "absent":
        _remove(task, ref, declared)
        return
    workloads = read_consumers(task, workload_refs(params["restart"], task.namespace))
    kept = _keep(params, task, ref, declared)
    checksum = restart_consumers(task, kept, workloads)
    task.report.values.update(generated=sorted(kept.generated), rotated=sorted(kept.rotated), checksum=checksum)
    if public := [key for key, field in declared.items() if isinstance(field, PublicKeyOf)]:
        task.report.values["public_keys"] = {key: kept.data.get(key, b"").decode() or NOT_YET_KNOWN for key in public}
    report_supplied_certificates(task, task.report.outcomes)
    options.reveal(params, task, declared, kept.data)


def _keep(params: Params, task: Task, ref: Ref, declared: Mapping[str, Field]) -> Kept:
    """Converge the Secret and its record."""
    owned, sources = options.ownership(params), _sources(declared)
    losses = Losses(task, ref, declared, must_fail=params["on_lost"] == "fail")
    task.api.remember(sources)

    def fields(stored: Stored) -> Fields:
        losses.check(stored)
        return wanted_values(task, declared, stored)

    secret = KeptSecret(
        ref.name,
        fields,
        params["type"],
        annotations_when_generated=lambda: copied_rotations(task, sources),
        owned=owned,
        copied_from=sources,
    )
    kept = keep(task, secret)
    if owned is None:
        warn_if_collectable(task, {ref: kept.live}, SET_DELETE_WITH_OWNER)
    losses.conclude(Stored(kept.live), kept.generated, owned=bool(owned))
    return kept


def _remove(task: Task, ref: Ref, declared: Mapping[str, Field]) -> None:
    def own_keys(stored: Stored) -> list[str]:
        """Return the keys that may be deleted. Without fields that is all, except what is plainly another module's."""
        is_marked = DECLARED in annotations_of(stored.live)
        theirs = [] if is_marked else [key for key in stored.data if key in KEEPERS_KEYS and key not in declared]
        if theirs and not (task.take_over or task.is_teardown):
            raise Failure(f"it belongs to the module {KEEPERS_KEYS[theirs[0]]}; use another Secret, or set take_over")
        if declared:
            return [*declared, *stored.rotations, *stored.given_keys]
        return [key for key in stored.data if key not in theirs]

    if discard(task, ref.name, "", own_keys).action != "kept":
        delete_record(task, ref)


def _declared_fields(params: Params, ref: Ref) -> dict[str, Field]:
    if not params["fields"] and params["state"] == "present":
        raise Failure("fields is required, unless state is absent")
    return parse_fields(params["fields"] or {}, ref)


def _sources(declared: Mapping[str, Field]) -> list[Ref]:
    return list(dict.fromkeys(field.source.secret for field in declared.values() if field.source))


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
