"""The return values and warnings that describe a CA and its certificates. All of them are public."""

from __future__ import annotations

from typing import Any

from ..._input import pem, times
from ..._objects.metadata import NOT_YET_KNOWN, dig, secret_data
from ..._objects.resources import Object
from ..._objects.stored import Stored
from ..._rollout.stages import report_pending
from ..._secrets.authority import CURRENT, NEXT, Slot
from ..._secrets.discard import REMOVE_THE_REFERENCE, warn_if_collectable
from ..._task.context import Task
from ..._task.report import Outcome
from .issuing import end_of
from .renewal import reason_to_issue
from .settings import Request, Settings
from .signer import fingerprint_of
from .state import State
from .store import Store


def report_results(task: Task, settings: Settings, store: Store, state: State, next_step: str | None) -> None:
    def is_made_up(slot: Slot) -> bool:
        return task.is_made_up(state.data.get(slot.certificate, b""))

    def fingerprint(slot: Slot) -> str | None:
        return state.signers[slot].fingerprint if state.has(slot) and not is_made_up(slot) else None

    outcomes = {outcome.ref: outcome for outcome in task.report.outcomes}
    is_expiring = times.is_in_last_third(state.signer.not_before, state.signer.not_after)
    task.report.values.update(
        fingerprint=fingerprint(CURRENT),
        next_fingerprint=fingerprint(NEXT),
        not_after=times.to_text(state.signer.not_after),
        expiring=is_expiring,
        bundle=NOT_YET_KNOWN if is_made_up(CURRENT) or is_made_up(NEXT) else state.bundle,
        rotation=state.rotation,
        stage=state.stage if next_step else None,
        pending=next_step is not None,
        next_step=next_step,
        certificates=[
            _described(task, settings, each, state, outcomes.get(each.ref)) for each in settings.certificates
        ],
    )
    if next_step and not task.report.error:
        report_pending(task, state.stage)
    if is_expiring:
        task.report.warn(
            f"the CA in {settings.authority} expires on {state.signer.not_after:%Y-%m-%d}; {_advice(settings, state)}"
        )
    if settings.keeps_the_authority:
        warn_if_collectable(task, {settings.ref: store.live}, REMOVE_THE_REFERENCE)
    if state.signer.lacks_key_usage:
        task.report.warn(
            f"the CA in {settings.authority}, or one above it, has no keyUsage, so strict clients such as Python 3.13 "
            f"reject its certificates; {'rotate it' if settings.keeps_the_authority else 'have it issued again'}"
        )
    if not state.signer.has_root:
        task.report.warn(
            f"{settings.authority} has no root, and some clients trust no intermediate; add the root as ca.crt"
        )


def _advice(settings: Settings, state: State) -> str:
    if not settings.keeps_the_authority:
        return "have it renewed"
    if state.stage == "trust":
        return "its certificates end with it until the rotation has reached the stage sign"
    return f"rotate it, with rotation: {state.rotation + 1}"


def _described(
    task: Task, settings: Settings, request: Request, state: State, outcome: Outcome | None
) -> dict[str, Any]:
    before, after = (outcome.before, outcome.after) if outcome else (None, None)
    has_written = bool(outcome and outcome.changed and after)
    is_issued = has_written and dig(before, "data", "tls.crt") != dig(after, "data", "tls.crt")
    fingerprint, end = _fingerprint_and_end(after)
    if is_issued and task.check_mode:
        fingerprint, end = None, times.to_text(end_of(request, state.signer, times.now()))
    return {
        "name": request.ref.name,
        "namespace": request.ref.namespace,
        "issued": is_issued,
        "reason": reason_to_issue(Stored(before), request, state.signer, settings.rotate_before) if is_issued else None,
        "fingerprint": fingerprint,
        "not_after": end,
        "replaced_not_after": _fingerprint_and_end(before)[1] if is_issued else None,
    }


def _fingerprint_and_end(secret: Object | None) -> tuple[str | None, str | None]:
    chain = pem.certificates_if_any(secret_data(secret).get("tls.crt", b""))
    return (fingerprint_of(chain[0]), times.to_text(chain[0].not_valid_after_utc)) if chain else (None, None)
