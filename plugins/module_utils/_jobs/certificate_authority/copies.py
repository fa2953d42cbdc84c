"""The Secrets that `from` has copied from a CA's. Their own items renew them, so a stage has to wait for those."""

from __future__ import annotations

from collections.abc import Mapping

from ..._failure import Failure
from ..._input import pem
from ..._input.chains import has_issued
from ..._objects.metadata import MANAGED_BY, MANAGER, secret_data
from ..._objects.resources import SECRET, Object, Ref
from ..._objects.stored import Stored
from ..._task.context import Task
from .listing import Listing
from .settings import Settings
from .state import State


def find_copies(task: Task, settings: Settings, listing: Listing) -> dict[Ref, Object]:
    own = {settings.ref, *settings.outputs}
    secrets = listing.everywhere([SECRET], f"{MANAGED_BY}={MANAGER}")
    refs = [ref for ref, each in secrets.items() if own.intersection(Stored(each).sources)]
    return {ref: live for ref in refs if (live := task.api.get(ref))}


def stale_copies(task: Task, state: State, copies: Mapping[Ref, Object]) -> list[Ref]:
    """Return those with a certificate of this CA in a value that none of their sources has any longer."""
    stored = {outcome.ref: outcome.after for outcome in task.report.outcomes}

    def is_stale(copy: Stored) -> bool:
        sources = (secret_data(stored.get(ref)) for ref in copy.sources)
        present = [value for data in sources for key, value in data.items() if value and key.endswith(".crt")]
        return any(
            _is_from(state, value) and not any(each in value for each in present) for value in copy.data.values()
        )

    return [ref for ref, live in copies.items() if is_stale(Stored(live))]


def _is_from(state: State, value: bytes) -> bool:
    try:
        certificates = pem.certificates(value)
    except Failure:
        return False
    authorities = [*pem.certificates(state.bundle), *(signer.certificate for signer in state.signers.values())]
    return any(has_issued(authority, each) for authority in authorities for each in certificates)
