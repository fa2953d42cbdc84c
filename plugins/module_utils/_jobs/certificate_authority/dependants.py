"""Finds what depends on a CA, such as copies and other items' certificates and bundles. A stage waits for those."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..._client.api import selector
from ..._input import pem
from ..._objects.marks import MANAGED_BY_US
from ..._objects.metadata import dig, secret_data
from ..._objects.resources import CONFIG_MAP, SECRET, Object, Ref
from ..._objects.stored import Stored, digests_of
from ..._rollout.listing import Listing
from ..._task.context import Task
from .settings import BUNDLE_KEY, Settings
from .state import State


class Dependants(NamedTuple):
    # The certificates and bundles of other items that issue from the CA with `external`.
    borrowers: dict[Ref, Object]
    # The Secrets that `from` has copied from the CA's, from those, or from each other.
    copies: dict[Ref, Object]
    # The certificates and bundles that no item lists any longer.
    dropped: list[Ref]


def find_dependants(task: Task, settings: Settings, listing: Listing) -> Dependants:
    def read(refs: Iterable[Ref]) -> dict[Ref, Object]:
        return {ref: live for ref in refs if (live := task.api.fresh(ref))}

    own = {settings.ref, *settings.outputs}
    others = sorted(listing.everywhere([SECRET, CONFIG_MAP], selector(settings.label)).keys() - own)
    borrowers = read(ref for ref in others if ref in task.neighbours.declared)
    secrets = listing.everywhere([SECRET], MANAGED_BY_US)
    copies: dict[Ref, Object] = {}
    sources = {*own, *borrowers}
    while further := {ref for ref in secrets.keys() - sources if sources.intersection(Stored(secrets[ref]).sources)}:
        sources |= further
        copies.update(read(sorted(further)))
    dropped = [ref for ref in others if ref not in borrowers and ref not in copies]
    return Dependants(borrowers, copies, dropped)


def stale_borrowers(state: State, borrowers: Mapping[Ref, Object]) -> list[Ref]:
    """Return the borrowers that lack the present bundle, or a certificate of the CA that signs."""

    def has_followed(ref: Ref, live: Object) -> bool:
        if ref.resource == CONFIG_MAP:
            return bool(dig(live, "data", BUNDLE_KEY) == state.bundle)
        data = secret_data(live)
        is_issued = pem.is_from([state.signer.certificate], data.get("tls.crt", b""))
        return is_issued and data.get(BUNDLE_KEY) == state.bundle.encode()

    return [ref for ref, live in borrowers.items() if not has_followed(ref, live)]


def stale_copies(task: Task, state: State, dependants: Dependants) -> list[Ref]:
    """Return the copies that have a certificate of this CA in a value which none of their sources has any longer."""
    stored = {
        **dependants.borrowers,
        **dependants.copies,
        **{outcome.ref: outcome.after for outcome in task.report.outcomes},
    }
    authorities = [*pem.certificates(state.bundle), *(signer.certificate for signer in state.signers.values())]

    def is_stale(copy: Stored) -> bool:
        sources = {ref: secret_data(stored.get(ref)) for ref in copy.sources}
        digests = digests_of((ref, key, value) for ref, data in sources.items() for key, value in data.items())
        if any(digests.get(place, recorded) != recorded for place, recorded in copy.copied_digests.items()):
            return True
        present = [value for data in sources.values() for key, value in data.items() if value and key.endswith(".crt")]
        return any(
            pem.is_from(authorities, value) and not any(each in value for each in present)
            for value in copy.data.values()
        )

    return [ref for ref, live in dependants.copies.items() if is_stale(Stored(live))]
