"""A Secret of generated and literal values, for any application."""

from __future__ import annotations

from collections.abc import Mapping

from ..._failure import Failure
from ..._input import names
from ..._objects.metadata import NOT_YET_KNOWN, annotations_of, secret_data
from ..._objects.resources import SECRET, Ref
from ..._objects.stored import DECLARED, Stored
from ..._rollout.restart import read_consumers, restart_consumers, workload_refs
from ..._rollout.stages import check_settle
from ..._secrets.discard import SET_DELETE_WITH_OWNER, Discard, discard, warn_if_collectable
from ..._secrets.keep import Kept, KeptSecret, keep
from ..._secrets.logins import LOGIN_STATE, Logins, login_name, logins_in
from ..._secrets.supplied_tls import report_supplied_certificates
from ..._secrets.values import Fields
from ..._task.context import Task
from ..._task.operation import Operation, Params
from ..._task.report import Outcome
from ..._write.change import run_or_stop
from ..._write.read import read_all
from .. import options
from ..job import Footprint
from .copies import KEEPERS_KEYS, copied_rotations, copied_values
from .fields import SETTINGS, parse_fields, wanted_values
from .kinds import Attempt, Field, PreviousOf, PublicKeyOf
from .login.fields import TwoUsers, UserOf
from .login.rotation import Rotation, Timing
from .login.store import KEEPER, Store, record_key
from .losses import Losses
from .record import delete_record, record_of


def secret_of(params: Params) -> Ref:
    return SECRET.named(names.NAME.check(params["name"], "the Secret's name"), params["namespace"])


def check(params: Params) -> Footprint:
    ref = secret_of(params)
    declared = declared_fields(params)
    options.ownership(params)
    options.rotate_before(params)
    records = [record_of(ref)] if params["on_lost"] == "fail" else []
    sources = _sources(declared) if params["state"] == "present" else []
    login = login_in(declared)
    if login:
        check_settle(params["settle"])
    return Footprint(
        [ref, *records, *([login.home, *login.accepted] if login else ())],
        [*sources, *workload_refs(params["restart"], params["namespace"])],
        has_stages=login is not None,
    )


def wants(params: Params, ref: Ref) -> object:
    """Return what each run puts back. Write-once fields are not part of that, so several items may add some."""
    following = {
        key: params["fields"][key]
        for key, field in declared_fields(params).items()
        if not field.is_write_once and not isinstance(field, PreviousOf)
    }
    return (
        [secret_of(params), params["type"], following, options.metadata_in(params)] if ref.resource == SECRET else None
    )


def run(params: Params, task: Task) -> None:
    if params["state"] == "absent":
        _remove(task, secret_of(params), declared_fields(params))
    else:
        _Convergence(params, task).run()


class _Convergence:
    def __init__(self, params: Params, task: Task) -> None:
        self._params = params
        self._task = task
        self._ref = secret_of(params)
        self._fields = declared_fields(params)
        self._rotate_before = options.rotate_before(params)
        self._owned = options.ownership(params)
        self._workloads = read_consumers(task, workload_refs(params["restart"], task.namespace))
        self._losses = Losses(task, self._ref, self._fields, self._rotate_before, must_fail=params["on_lost"] == "fail")
        self._rotation: Rotation | None = None
        self._logins: Logins = {}

    def run(self) -> None:
        task, params, login = self._task, self._params, login_in(self._fields)
        if login is None:
            self._keep({})
            return
        user_key = next((key for key, field in self._fields.items() if isinstance(field, UserOf)), None)
        settle = params["settle"] if login.settle is None else login.settle
        timing = Timing(self._rotate_before, settle, params["wait_timeout"])
        self._rotation = rotation = Rotation(task, login, Store(task, login, user_key, self._losses), timing)
        rotation.run(lambda: self._keep({record_key(login): rotation.state.generation}))
        before, after = next(
            (secret_data(each.before), secret_data(each.after))
            for each in task.report.outcomes
            if each.ref == self._ref
        )
        if before.get(login.key) != after.get(login.key):
            for name in ("generated", "rotated") if before.get(login.key) else ("generated",):
                task.report.values[name] = sorted({*task.report.values[name], login.key})
        if rotation.state.stage:
            task.report.set_condition(
                "Ready", "Pending", f"the rotation is at the stage {rotation.state.stage}", status=False
            )

    def _keep(self, also_recorded: Mapping[str, int]) -> None:
        """Converge the Secret, its record and its consumers."""
        task, params, sources = self._task, self._params, _sources(self._fields)
        task.api.remember(sources)
        secret = KeptSecret(
            self._ref.name,
            self._wanted,
            params["type"],
            annotations_when_generated=lambda: copied_rotations(task, sources),
            owned=self._owned,
            copied_from=[*sources, *([login.home] if (login := login_in(self._fields)) else ())],
            login_marks=self._login_marks,
        )
        kept = keep(task, secret)
        if self._owned is None:
            warn_if_collectable(task, {self._ref: kept.live}, SET_DELETE_WITH_OWNER)
        self._losses.conclude(Stored(kept.live), kept.generated, also_recorded, owned=bool(self._owned))
        self._report(kept, restart_consumers(task, kept, self._workloads))

    def _wanted(self, stored: Stored) -> Fields:
        self._losses.check(stored)
        sources = {key: field.source for key, field in self._fields.items() if field.source}
        copied, self._logins = copied_values(self._task, sources, stored)
        login = self._rotation.present_after(stored) if self._rotation else None
        return wanted_values(Attempt(self._task, stored, self._fields, self._rotate_before, copied, login))

    def _login_marks(self) -> tuple[Logins, str]:
        own, state = self._rotation.marks() if self._rotation else ({}, "")
        return {**self._logins, **own}, state

    def _report(self, kept: Kept, checksum: str | None) -> None:
        task, values = self._task, self._task.report.values
        values.update(generated=sorted(kept.generated), rotated=sorted(kept.rotated), checksum=checksum)
        if public := [key for key, field in self._fields.items() if isinstance(field, PublicKeyOf)]:
            values["public_keys"] = {key: kept.data.get(key, b"").decode() or NOT_YET_KNOWN for key in public}
        report_supplied_certificates(task, task.report.outcomes)
        options.reveal(self._params, task, self._fields, kept.data)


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

    outcome, login = discard(task, ref.name, "", own_keys), login_in(declared)
    if login:
        _remove_login(task, login, is_kept=outcome.action == "kept")
    elif LOGIN_STATE in annotations_of(outcome.before):
        task.report.warn(f"the Secrets of the users of {ref} stay; to delete them too, give its fields")
    if outcome.action != "kept":
        delete_record(task, ref)


def _remove_login(task: Task, login: TwoUsers, *, is_kept: bool) -> None:
    """Delete the users' own Secret last. All stay where the clients' does, and one of that name that is not ours."""
    for ref, live in read_all(task, [*login.accepted, login.home]).items():
        if live and (is_kept or login_name(login.home) not in logins_in([live])):
            task.report.record([Outcome(ref, "kept")])
        else:
            run_or_stop(task, Discard(task, ref, live, KEEPER, lambda stored: stored.marked_keys))


def declared_fields(params: Params) -> dict[str, Field]:
    if not params["fields"] and params["state"] == "present":
        raise Failure("fields is required, unless state is absent")
    return parse_fields(params["fields"] or {}, secret_of(params))


def login_in(declared: Mapping[str, Field]) -> TwoUsers | None:
    return next((field for field in declared.values() if isinstance(field, TwoUsers)), None)


def _sources(declared: Mapping[str, Field]) -> list[Ref]:
    return list(dict.fromkeys(field.source.secret for field in declared.values() if field.source))


OPERATION = Operation(
    run,
    {
        "name": {"type": "str", "required": True},
        "type": {"type": "str", "default": "Opaque"},
        "fields": {"type": "dict"},
        "on_lost": {"type": "str", "choices": ["generate", "fail"], "default": "generate"},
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
