"""A Secret of generated and literal values, for any application."""

from __future__ import annotations

from ..._objects.resources import SECRET, Ref
from ..._rollout.restart import workload_refs
from ..._rollout.stages import check_settle
from ..._task.context import Task
from ..._task.operation import Operation, Params
from .. import options
from ..job import Footprint
from .convergence import Convergence
from .declared import declared_fields, has_record, login_in, secret_of, secret_type, sources_of
from .fields import SETTINGS
from .kinds import PreviousOf
from .record import record_of
from .removal import remove


def check(params: Params) -> Footprint:
    ref = secret_of(params)
    declared = declared_fields(params)
    options.ownership(params)
    options.rotate_before(params)
    secret_type(params, declared)
    records = [record_of(ref)] if has_record(params, declared) else []
    sources = sources_of(declared) if params["state"] == "present" else []
    login = login_in(declared)
    check_settle(params["settle"])
    all_sources = filter(None, (field.source for field in declared.values()))
    elsewhere = [(source.connection, source.secret) for source in all_sources if source.connection]
    return Footprint(
        [ref, *([login.home, *login.accepted] if login else ())],
        [*records, *sources, *workload_refs(params["restart"], params["namespace"])],
        has_stages=bool(login or elsewhere),
        reads_elsewhere=elsewhere,
        credentials=[field.text for field in declared.values() if field.text and field.is_credential],
    )


def wants(params: Params, ref: Ref) -> object:
    """Return what each run puts back. Write-once fields are not part of that, so several items may add some."""
    declared = declared_fields(params)
    following = {
        key: params["fields"][key]
        for key, field in declared.items()
        if not field.is_write_once and not isinstance(field, PreviousOf)
    }
    return (
        [secret_of(params), secret_type(params, declared), following, options.metadata_in(params)]
        if ref.resource == SECRET
        else None
    )


def run(params: Params, task: Task) -> None:
    if params["state"] == "absent":
        remove(task, secret_of(params), declared_fields(params))
    else:
        Convergence(params, task).run()


OPERATION = Operation(
    run,
    {
        "name": {"type": "str", "required": True},
        "type": {"type": "str"},
        "fields": {"type": "dict"},
        "on_lost": {"type": "str", "choices": ["generate", "fail"], "default": "fail"},
        "wait_timeout": {"type": "float", "default": 60},
        **options.SETTLE,
        **options.ROTATE_BEFORE,
        **options.DELETE_WITH_OWNER,
        **options.RESTART,
        **options.REVEAL,
        **options.STATE,
    },
    withheld=("fields",),
    homes=dict.fromkeys(SETTINGS - options.SETTLE.keys(), "one of fields"),
)
