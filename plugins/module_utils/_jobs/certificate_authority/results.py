"""The return values and warnings that describe a CA and its certificates. All of them are public."""

from __future__ import annotations

from typing import Any

from ..._failure import Failure
from ..._input import pem, times
from ..._objects.metadata import dig, secret_data
from ..._secrets.authority import CURRENT, NEXT, Slot
from ..._task.context import Task
from ..._task.report import NOT_YET_KNOWN, Outcome
from .issuing import end_of
from .settings import Request, Settings
from .signer import fingerprint_of
from .state import State
from .store import Store


def report_results(task: Task, settings: Settings, store: Store, state: State, next_step: str | None) -> None:
    def is_made_up(slot: Slot) -> bool:
        return store.is_made_up(state.data.get(slot.certificate))

    def fingerprint(slot: Slot) -> str | None:
        return state.signers[slot].fingerprint if state.has(slot) and not is_made_up(slot) else None

    outcomes = {outcome.ref: outcome for outcome in task.report.outcomes}
    is_expiring = times.is_in_last_third(state.newest.not_before, state.newest.not_after)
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
        certificates=[_described(task, each, state, outcomes.get(each.ref)) for each in settings.certificates],
    )
    if next_step and not task.report.error:
        task.report.set_condition("Ready", "Pending", f"the rotation is at the stage {state.stage}", status=False)
    if is_expiring:
        advice = "have it renewed" if settings.is_external else f"rotate it, with rotation: {state.rotation + 1}"
        task.report.warn(f"the CA in {settings.ref} expires on {state.newest.not_after:%Y-%m-%d}; {advice}")
    if not state.signer.has_root:
        task.report.warn(f"{settings.ref} has no root, and some clients trust no intermediate; add the root as ca.crt")


def _described(task: Task, request: Request, state: State, outcome: Outcome | None) -> dict[str, Any]:
    entry = {"name": request.ref.name, "namespace": request.ref.namespace}
    before, after = (outcome.before, outcome.after) if outcome else (None, None)
    is_issued = bool(outcome and outcome.changed and after) and dig(before, "data", "tls.crt") != dig(
        after, "data", "tls.crt"
    )
    if is_issued and task.check_mode:
        end = times.to_text(end_of(request, state.signer, times.now()))
        return {**entry, "issued": True, "fingerprint": None, "not_after": end}
    try:
        certificate = pem.certificates(secret_data(after).get("tls.crt", b""))[0]
    except Failure:
        return {**entry, "issued": False, "fingerprint": None, "not_after": None}
    end = times.to_text(certificate.not_valid_after_utc)
    return {**entry, "issued": is_issued, "fingerprint": fingerprint_of(certificate), "not_after": end}
