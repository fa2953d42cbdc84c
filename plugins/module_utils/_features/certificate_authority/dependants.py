"""Finds and updates what uses a CA besides its own outputs: workloads, caBundles, nodes, copies and other items."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ..._client.api import selector
from ..._input import pem
from ..._input.text import listed
from ..._manifests.trust import (
    WITH_CA_BUNDLE,
    Refill,
    Trust,
    ca_bundle_fill,
    followed_by,
    refill_nodes,
    set_that_declares,
)
from ..._objects.fieldsets import Path, has_values
from ..._objects.marks import CA_FROM, MANAGED_BY_US
from ..._objects.resources import CONFIG_MAP, DAEMON_SET, SECRET, Object, Ref, annotations_of, dig, secret_data
from ..._objects.stored import Stored, digests_of
from ..._objects.workloads import checksum_key
from ..._secrets.rollout import HeldBack, report_held_back, roll
from ..._secrets.rotation import WORKLOADS, Listing
from ..._write.change import run_all
from ..._write.context import Context
from ..._write.report import Outcome
from .spec import BUNDLE_KEY, AuthoritySpec
from .state import State


class Rollout(NamedTuple):
    # The workloads that have to roll for the stage to be over.
    rolled: list[Outcome]
    # What follows the CA and is not ours to update.
    behind: list[Ref]
    held_back: list[HeldBack]


def roll_restarted(context: Context, spec: AuthoritySpec, workloads: Mapping[Ref, Object]) -> None:
    """Roll the workloads in `restart`. Outside a rotation, one that only carries our checksums is left to its set."""
    written = _as_written(context, {ref for refs in spec.restarted.values() for ref in refs})
    report_held_back(
        context, roll(context, workloads, written, spec.restarted, may_adopt=True), set(map(checksum_key, spec.outputs))
    )


def roll_out(
    context: Context,
    spec: AuthoritySpec,
    listing: Listing,
    restarted: Mapping[Ref, Object],
    copies: Mapping[Ref, Object],
) -> Rollout:
    """Update all that follows the CA."""
    behind = _refill_ca_bundles(context, spec.ref, listing)
    nodes = []
    for ref, found in listing.everywhere([DAEMON_SET]).items():
        if followed_by(found, spec.ref) and (live := context.api.get(ref)):
            nodes += refill_nodes(context, ref, live, spec.ref)
    context.report.record(nodes)
    own = {spec.ref, *spec.outputs}
    inputs = {**_as_written(context, own), **copies}
    workloads = {**restarted, **listing.within(WORKLOADS, sorted({ref.namespace or "" for ref in (*own, *copies)}))}
    rolled = roll(context, workloads, inputs, spec.restarted)
    held_back = report_held_back(context, rolled, set(map(checksum_key, inputs)))
    return Rollout([*(each for each in nodes if each.ref.resource == DAEMON_SET), *rolled], behind, held_back)


def _as_written(context: Context, refs: Collection[Ref]) -> dict[Ref, Object]:
    return {
        each.ref: each.after for each in context.report.outcomes if each.ref in refs and each.after and not each.error
    }


def _refill_ca_bundles(context: Context, authority: Ref, listing: Listing) -> list[Ref]:
    """Return the objects that have the annotation from someone else, and lack the present bundle."""

    def values_for(body: Object) -> Mapping[Path, str]:
        fill = ca_bundle_fill(body)
        return fill(Trust(context)) if fill else {}

    changes, behind = [], []
    for ref, found in listing.everywhere(WITH_CA_BUNDLE).items():
        follows = annotations_of(found).get(CA_FROM, "").strip() == authority.place
        if follows and (live := context.api.get(ref)):
            if manager := set_that_declares(live, CA_FROM):
                changes.append(Refill(context, ref, live, manager, values_for))
            elif not has_values(live, values_for(live)):
                behind.append(ref)
    context.report.record(run_all(changes))
    return behind


class Dependants(NamedTuple):
    # The certificates and bundles of other items that issue from the CA with `external`.
    of_other_items: dict[Ref, Object]
    # The Secrets that `from` has copied from the CA's, from those, or from each other.
    copies: dict[Ref, Object]
    # The certificates and bundles that no item lists any longer.
    dropped: list[Ref]


def find_dependants(context: Context, spec: AuthoritySpec, listing: Listing) -> Dependants:
    def read(refs: Iterable[Ref]) -> dict[Ref, Object]:
        return {ref: live for ref in refs if (live := context.api.fresh(ref))}

    own = {spec.ref, *spec.outputs}
    others = sorted(listing.everywhere([SECRET, CONFIG_MAP], selector(spec.label)).keys() - own)
    of_other_items = read(ref for ref in others if ref in context.other_items.declared)
    secrets = listing.everywhere([SECRET], MANAGED_BY_US)
    copies: dict[Ref, Object] = {}
    sources = {*own, *of_other_items}
    while further := {ref for ref in secrets.keys() - sources if sources.intersection(Stored(secrets[ref]).sources)}:
        sources |= further
        copies.update(read(sorted(further)))
    dropped = [ref for ref in others if ref not in of_other_items and ref not in copies]
    return Dependants(of_other_items, copies, dropped)


def stale_among_other_items(state: State, of_other_items: Mapping[Ref, Object]) -> list[Ref]:
    """Return other items' objects that lack the present bundle, or a certificate of the CA that signs."""

    def has_followed(ref: Ref, live: Object) -> bool:
        if ref.resource == CONFIG_MAP:
            return bool(dig(live, "data", BUNDLE_KEY) == state.bundle)
        data = secret_data(live)
        is_issued = pem.is_from([state.signer.certificate], data.get("tls.crt", b""))
        return is_issued and data.get(BUNDLE_KEY) == state.bundle.encode()

    return [ref for ref, live in of_other_items.items() if not has_followed(ref, live)]


def stale_copies(context: Context, state: State, dependants: Dependants) -> list[Ref]:
    """Return the copies that have a certificate of this CA in a value which none of their sources has any longer."""
    written = {
        **dependants.of_other_items,
        **dependants.copies,
        **{outcome.ref: outcome.after for outcome in context.report.outcomes},
    }
    authorities = [*pem.certificates(state.bundle), *(signer.certificate for signer in state.signers.values())]

    def is_stale(copy: Stored) -> bool:
        sources = {ref: secret_data(written.get(ref)) for ref in copy.sources}
        digests = digests_of((ref, key, value) for ref, data in sources.items() for key, value in data.items())
        if any(digests.get(place, recorded) != recorded for place, recorded in copy.copied_digests.items()):
            return True
        present = [value for data in sources.values() for key, value in data.items() if value and key.endswith(".crt")]
        return any(
            pem.is_from(authorities, value) and not any(each in value for each in present)
            for value in copy.data.values()
        )

    return [ref for ref, live in dependants.copies.items() if is_stale(Stored(live))]


def why_not_reached(
    context: Context, state: State, listing: Listing, dependants: Dependants, behind: list[Ref]
) -> str | None:
    """Name what the present stage has yet to reach, and this item cannot update."""
    if listing.failures:
        return f"what uses the CA is unknown, because {'; '.join(sorted(listing.failures))}"
    if of_other_items := stale_among_other_items(state, dependants.of_other_items):
        return f"{listed(of_other_items)}: another item issues from this CA, and has yet to follow"
    if copies := stale_copies(context, state, dependants):
        return f"{listed(copies)}: a copy, which the role generated_secrets has yet to renew"
    if behind:
        return f"{listed(behind)}: its ca-from is from no set of ours; give it the bundle, or remove that annotation"
    return None
