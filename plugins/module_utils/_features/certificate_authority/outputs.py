"""Writes a CA's bundles and certificates, and removes them.

Each is written by compare-and-swap, from a state that was read after it was. So no slow run can put back an older one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

from ..._input import pem
from ..._input.failure import Failure
from ..._input.text import from_base64, to_base64
from ..._objects.marks import KEEPER, MANAGED_BY_US, SIGNING_GENERATION
from ..._objects.resources import SECRET, Object, Ref, annotate, annotations_of
from ..._objects.stored import Stored
from ..._secrets.certificates import SLOTS, TLS_TYPE, followed_bundle_of
from ..._secrets.followers import (
    check_has_no_followers,
    entries_in,
    followers_of,
    is_followers_record,
    read_followers_record,
)
from ..._secrets.keep import KeptSecret, discard, discarding, keep_each, secret_removal
from ..._secrets.values import Fields, Given
from ..._write.change import Removal, run_all
from ..._write.context import Context
from ..._write.edit import Edit, set_entries
from ..._write.read import Reading, read, read_all
from ..._write.report import Outcome
from .issuing import (
    BUNDLES_PASSWORD,
    TRUSTSTORE,
    Pair,
    Signer,
    in_its_encoding,
    issue,
    other_forms,
    throwaway_pair,
    truststore,
)
from .renewal import Verifier, reason_to_issue
from .spec import BUNDLE_KEY, MODULE, AuthoritySpec, CertificateRequest, check_bundle_is_free
from .state import DATA_KEYS, State
from .store import QUICK_ALGORITHM, AuthorityStore, IssuerStore

CERTIFICATE_KEYS = ("tls.crt", "tls.key", BUNDLE_KEY)

# What other issuers add to a certificate's Secret.
_STORES = (".der", ".jks", ".p12", ".pfx")
_PEM = re.compile(rb"-----BEGIN (CERTIFICATE|[A-Z ]*PRIVATE KEY)")
_StateFor = Callable[["Object | None"], State]


def converge_outputs(
    context: Context, spec: AuthoritySpec, store: AuthorityStore, state: State, found: Mapping[Ref, Reading]
) -> None:
    """Write the bundles and certificates, and report any errors. `found` has them from before `state` was read."""
    context.mark_if_from_placeholder(state.bundle.encode(), state.data.values())
    readable = {}
    for ref, live in found.items():
        if isinstance(live, Failure):
            context.report.fail_object(ref, live)
        else:
            readable[ref] = live

    def state_for(ref: Ref) -> _StateFor:
        # An output that has been read again since `state` was, as after a lost race, needs a newer state.
        return lambda live: state if live is readable[ref] else store.read()

    bundles = [
        Edit(context, ref, readable[ref], partial(_revise_bundle, context, spec, state_for(ref)), spec.label)
        for ref in spec.bundles
        if ref in readable
    ]
    context.report.record(run_all(bundles))
    if (followed := followed_bundle_of(spec.ref)) in readable and spec.issuer:
        keep_each(context, [(_followed_bundle(context, spec, followed, state_for(followed)), readable[followed])])
    requests = [request for request in spec.certificates if request.ref in readable]
    verifier = Verifier()
    secrets = [_Certificate(context, spec, each, state_for(each.ref), verifier).secret for each in requests]
    keep_each(context, [(secret, readable[request.ref]) for secret, request in zip(secrets, requests)])


def _followed_bundle(context: Context, spec: AuthoritySpec, ref: Ref, state_for: _StateFor) -> KeptSecret:
    def fields(stored: Stored) -> Fields:
        bundle = state_for(stored.live).bundle
        check_bundle_is_free(context, spec, stored.live, bundle)
        return {BUNDLE_KEY: Given(bundle.encode(), saves_old=not spec.has_made(stored.live))}

    return KeptSecret(ref.name, fields, labels=spec.label, keeper=MODULE)


def _revise_bundle(
    context: Context, spec: AuthoritySpec, state_for: _StateFor, draft: Object, live: Object | None
) -> list[str]:
    state = state_for(live)
    check_bundle_is_free(context, spec, live, state.bundle)
    set_entries(draft, {BUNDLE_KEY: state.bundle})
    annotate(draft, {SIGNING_GENERATION: str(state.signing_generation)})
    binary = dict(draft.pop("binaryData", None) or {})
    present = binary.get(TRUSTSTORE, "")
    if spec.has_truststore:
        if present and TRUSTSTORE not in Stored(live).given_keys and not context.take_over:
            raise Failure(f"its {TRUSTSTORE} is someone else's; leave out truststore, or set take_over")
        text = to_base64(truststore(state.bundle, BUNDLES_PASSWORD, from_base64(present)))
        binary[TRUSTSTORE] = text if text == present else context.mark_as_placeholder(text.encode()).decode()
    elif TRUSTSTORE in Stored(live).given_keys:
        binary.pop(TRUSTSTORE, None)
    if binary:
        draft["binaryData"] = binary
    return [BUNDLE_KEY, TRUSTSTORE] if spec.has_truststore else [BUNDLE_KEY]


@dataclass
class _Certificate:
    context: Context
    spec: AuthoritySpec
    request: CertificateRequest
    state_for: _StateFor
    verifier: Verifier
    # Of the CA that the fields were last worked out for.
    signing_generation: int = 0

    @property
    def secret(self) -> KeptSecret:
        ref, labels = self.request.ref, self.spec.label
        return KeptSecret(
            ref.name,
            self._fields,
            TLS_TYPE,
            labels=labels,
            annotations_when_data_changes=lambda: {SIGNING_GENERATION: str(self.signing_generation)},
            keeper=MODULE,
            namespace=ref.namespace or "",
        )

    def _fields(self, stored: Stored) -> Fields:
        state = self.state_for(stored.live)
        self.signing_generation = state.signing_generation
        pair = Pair.of(stored.data)
        if reason_to_issue(stored, self.request, state.signer, self.spec.rotate_before) is None:
            self._warn_if_forbidden(pair, state.signer)
        else:
            is_foreign = any(pair) and not _is_issued_by(state, pair.certificate)
            if is_foreign and not (self.spec.has_made(stored.live) or self.context.take_over):
                raise Failure("it holds another issuer's certificate; use another name, or set take_over")
            self._refuse_if_forbidden(state.signer)
            pair = _placeholder_pair(self.context) if self.context.check_mode else issue(self.request, state.signer)
        is_same_key = pair.key == stored.data.get("tls.key")
        encoded = in_its_encoding(pair, self.request, stored)
        self.context.mark_if_from_placeholder(encoded.key, pair)
        forms = other_forms(self.context, self.request, stored, encoded, state.bundle)
        self._warn_of_other_forms(stored, forms)
        is_saved = "tls.key" in stored.foreign_keys and b"PRIVATE KEY" in stored.data["tls.key"]
        return {
            "tls.crt": Given(pair.certificate, saves_old=is_saved),
            "tls.key": Given(encoded.key, saves_old=is_saved, is_new=True, keeps_age=is_same_key),
            BUNDLE_KEY: Given(state.bundle.encode(), saves_old=False),
            **forms,
        }

    def _refuse_if_forbidden(self, signer: Signer) -> None:
        request = replace(self.request, algorithm=QUICK_ALGORITHM)
        if reason := self.verifier.objection(request, signer, lambda: issue(request, signer)):
            raise Failure(f"it was not issued, because its CA's chain forbids it: {reason}")

    def _warn_if_forbidden(self, pair: Pair, signer: Signer) -> None:
        if reason := self.verifier.objection(self.request, signer, lambda: pair):
            self.context.report.warn(f"{self.request.ref} does not verify, and cannot be renewed: {reason}")

    def _warn_of_other_forms(self, stored: Stored, kept: Collection[str]) -> None:
        ours = {*CERTIFICATE_KEYS, *kept, *stored.given_keys}
        others = {key: value for key, value in stored.data.items() if value and key not in ours}
        if keys := sorted(key for key, value in others.items() if key.endswith(_STORES) or _PEM.search(value)):
            self.context.report.warn(
                f"{self.request.ref} also holds {', '.join(keys)}, which is not renewed and does not follow the CA; "
                "set formats, or move its users to tls.crt and tls.key and delete it"
            )


def _is_issued_by(state: State, certificate: bytes) -> bool:
    chain = pem.certificates_if_any(certificate)
    if not chain or pem.is_authority(chain[0]):
        return False
    return any(pem.has_issued(each.certificate, chain[0]) for each in state.signers.values())


def _placeholder_pair(context: Context) -> Pair:
    """Return check mode's pair. Admission webhooks and audit logs see a dry run, so the CA must not have signed it."""
    return Pair(*map(context.mark_as_placeholder, throwaway_pair()))


def remove(context: Context, spec: AuthoritySpec) -> None:
    def certificate_keys(stored: Stored) -> Collection[str]:
        theirs = set() if context.take_over else stored.foreign_keys & {"tls.key"}
        return {*CERTIFICATE_KEYS, *stored.given_keys} - theirs if spec.has_made(stored.live) else ()

    def authority_keys(stored: Stored) -> Collection[str]:
        is_marked = annotations_of(stored.live).get(KEEPER) == MODULE
        # A backup of release 1.1.0 does not say which values were adopted.
        theirs = stored.foreign_keys | {slot.key for slot in SLOTS if slot.key not in stored.generated_at}
        ours = stored.write_once_keys.intersection(DATA_KEYS) - theirs if is_marked else ()
        return DATA_KEYS if context.take_over else ours

    if spec.fingerprint and not spec.issuer and read(context, spec.ref):
        AuthorityStore(context, spec).read()
    record = read_followers_record(context, spec.ref) if spec.keeps_the_authority else None
    check_has_no_followers(spec.ref, record)
    found = read_all(context, spec.outputs, MANAGED_BY_US)
    secrets = [
        secret_removal(context, ref, found[ref], MODULE, certificate_keys) for ref in found if ref.resource == SECRET
    ]
    ours = {ref: found[ref] if spec.has_made(found[ref]) else None for ref in spec.bundles}
    bundles = [
        Removal(context, ref, live, discarding(context), only_if=partial(_may_delete_bundle, spec))
        for ref, live in ours.items()
    ]
    for changes in secrets, bundles:
        context.report.record_or_stop(run_all(changes))
    if spec.issuer:
        IssuerStore(context, spec, spec.issuer).registration.leave()
    if not spec.keeps_the_authority:
        return
    if any(outcome.action == "kept" for outcome in context.report.outcomes):
        context.report.record([Outcome(spec.ref, "kept" if read(context, spec.ref) else "unchanged")])
    else:
        discard(context, spec.ref.name, MODULE, authority_keys)
    if is_followers_record(record):
        # As an item's own removal, since a teardown leaves what has values that someone has edited.
        keeper = annotations_of(record).get(KEEPER, "")
        discard(replace(context, is_teardown=False), followers_of(spec.ref).name, keeper, _gone_followers)


def _gone_followers(record: Stored) -> Collection[str]:
    return record.data.keys() - entries_in(record.live).keys()


def _may_delete_bundle(spec: AuthoritySpec, live: Object) -> bool:
    others = {*live.get("data", ()), *live.get("binaryData", ())} - {BUNDLE_KEY, *Stored(live).given_keys}
    if others and spec.has_made(live):
        raise Failure(f"it stays, because it also holds {', '.join(sorted(others))}; delete it by hand if those can go")
    return spec.has_made(live)
