"""A kubeconfig with a service account's token. The new token is stored before any old one is revoked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from http import HTTPStatus

from ..._client.errors import Refusal
from ..._client.kubeconfig import material
from ..._input import pem, times
from ..._input.failure import Failure, about
from ..._input.names import https_url
from ..._manifests.manifest import Manifest
from ..._manifests.sets import ManifestSet
from ..._manifests.sync import apply_manifests, named_set, remove_manifests, warn_if_role_is_missing
from ..._manifests.targets import Target, find_targets
from ..._objects.fieldsets import sets_on
from ..._objects.marks import CREDENTIAL_SINCE, PLACE, SHARED, TOKEN_HOME, TOKEN_OF, TOKEN_SECONDS
from ..._objects.resources import (
    CONFIG_MAP,
    NOT_YET_KNOWN,
    SECRET,
    Object,
    Ref,
    annotate,
    annotations_of,
    dig,
    is_being_deleted,
    labels_of,
    place_of,
    secret_data,
    with_metadata,
)
from ..._objects.stored import Stored
from ..._secrets.keep import Kept, secret_removal
from ..._write.change import run_all, run_or_stop
from ..._write.context import Context, Params, other_cluster
from ..._write.edit import Edit, ensure_further_namespaces, ensure_namespace
from ..._write.guards import Act
from ..._write.other_items import OtherItems
from ..._write.read import read
from ..._write.report import AlreadyReported, Outcome, Report
from ..._write.wait import wait_until
from .. import options
from .account import (
    CLUSTER_ROLE_BINDING,
    ROLE_BINDING,
    SET_PREFIX,
    Account,
    Claims,
    TokenGeneration,
    claims_of,
    credential_since,
    find_members,
    find_token_secrets,
    rights_in,
    with_cluster_id,
)
from .formats import FORMATS, Access, Layout, is_adopted, leave_adopted, store, stored_credential

_LASTING_TYPE = "kubernetes.io/service-account-token"
_ACCOUNT_NAME, _ACCOUNT_UID = (f"kubernetes.io/service-account.{field}" for field in ("name", "uid"))
_LASTING_KEYS = ("token", "ca.crt", "namespace", "service-ca.crt")
_TOKEN_CONTROLLER_SECONDS = 60

_MOST_ATTEMPTS = 20


@contextmanager
def target_of(context: Context, account: Account) -> Iterator[TargetCluster]:
    """Connect to the account's cluster. A failure there goes into the report, and the task goes on."""
    with other_cluster(context, account.connection, "service_account") as there:
        target = TargetCluster(replace(there, namespace=account.ref.namespace or ""), account, context.other_items)
        try:
            yield target
        except Failure as failure:
            there.report.fail(failure)
        finally:
            there.report.absorb(target.grants, "")


class _TokenSecretEdit(Edit):
    def with_marks(self, draft: Object, _live: Object | None) -> Object:
        """Add the Secret's place, which tells it from a copy. The lack of that mark is no reason to write."""
        return with_metadata(draft, labels_of(draft), {**annotations_of(draft), PLACE: place_of(draft)})


class TargetCluster:
    """The cluster that a kubeconfig is for: the account there, its bindings, and its tokens' Secrets."""

    def __init__(self, context: Context, account: Account, other_items: OtherItems) -> None:
        self._context = context
        self._account = account
        self._other_items = other_items
        self._set = named_set(context, SET_PREFIX + account.item)
        self._members: list[Ref] = []
        self._dropped_objects: list[Ref] = []
        self._token_secrets: dict[Ref, Object] = {}
        # Apart from the rest, since a namespace that is missing must hold up no renewal and no revocation.
        self.grants = Report()
        self.cluster = context.api.cluster
        self.account_uid: str | None = None

    def authority(self) -> str:
        """Return the CA that we trust it by. Empty if that is one of the system's."""
        with about("its CA"):
            if known := material(self.cluster, "certificate-authority"):
                return pem.clean_certificates(known)
            if self.cluster["server"].startswith("https:") and not self.cluster.get("insecure-skip-tls-verify"):
                return ""
            published = self._context.api.get(CONFIG_MAP.named("kube-root-ca.crt", "kube-system"))
            return pem.clean_certificates(dig(published, "data", "ca.crt") or "")

    def grant(self) -> None:
        """Converge the account and its bindings, and remove nothing yet."""
        context, account = self._context, self._account
        live = read(context, account.ref)
        items = {name.removeprefix(SET_PREFIX) for name in sets_on(live) if name.startswith(SET_PREFIX)}
        is_ours = live is None or bool(items)
        if not (is_ours or context.take_over):
            raise Failure(f"{account.ref}: this module did not create it; use another name, or set take_over")
        others = items - {account.item}
        is_shared_on_purpose = SHARED in annotations_of(live) or bool(account.is_named and others)
        if not is_shared_on_purpose:
            self._check_same_rights(others)
        ensure_namespace(context)
        self._members = find_members(context, account)
        granting = replace(context, report=self.grants)
        ensure_further_namespaces(granting, account.namespaces)
        marks = {SHARED: "true"} if account.is_named and is_shared_on_purpose else {}
        own = [with_metadata(account.ref.blank(), {}, marks)] if is_ours else []
        manifests = [Manifest(body) for body in [*own, *account.bindings]]
        outcomes = apply_manifests(granting, self._set, find_targets(granting, manifests, must_be_served=True))
        if any(each.error and not _lacks_its_namespace(each) for each in outcomes):
            raise AlreadyReported
        declared = {account.ref, *(outcome.ref for outcome in outcomes)}
        self._dropped_objects = [ref for ref in self._members if ref not in declared]
        self.account_uid = dig(outcomes[0].after if is_ours else live, "metadata", "uid")
        if account.cluster_role:
            warn_if_role_is_missing(context, account.cluster_role, "cluster_role")

    def ensure_token_secret(self, lowest: TokenGeneration) -> tuple[Ref, Object]:
        """Converge and return the Secret of the highest generation that anyone has asked for, so no run goes back."""
        context = self._context
        self._token_secrets = find_token_secrets(context, self._account, self._members)
        generation = max([lowest, *(TokenGeneration.of(each.name) for each in self._token_secrets)])
        newest = self._token_secrets.get(self._account.token_secret(generation))
        moment = self._account.rotate_before
        if newest and moment and times.is_before(credential_since(newest), moment):
            generation = generation._replace(replacements=generation.replacements + 1)
        ref = self._account.token_secret(generation)
        live = read(context, ref)
        if annotations_of(live).get(_ACCOUNT_UID, self.account_uid) != self.account_uid:
            # Its token died with the account of that uid.
            self._discard({ref: live or {}})
            live = None
        seen = {
            ref: run_or_stop(
                context, _TokenSecretEdit(context, ref, live, self._revise_token_secret, {TOKEN_OF: self._account.item})
            ).after
        }
        if self._account.seconds is None:
            wait_until(context, seen, _why_no_token, _TOKEN_CONTROLLER_SECONDS)
            context.report.stop_if_failed()
        return ref, seen[ref] or {}

    def new_token(self, token_secret: Object) -> str:
        bound = {
            "apiVersion": "v1",
            "kind": "Secret",
            **{key: token_secret["metadata"][key] for key in ("name", "uid")},
        }
        spec = {"expirationSeconds": self._account.seconds, "boundObjectRef": bound}
        return self._context.api.request_token(self._account.ref, spec)

    def revoke_all_but(self, token_secret: Ref) -> bool:
        """Remove older tokens, and what the item no longer declares. Say whether there was any."""
        newest = TokenGeneration.of(token_secret.name)
        older = {
            ref: live
            for ref, live in self._token_secrets.items()
            if ref != token_secret and TokenGeneration.of(ref.name) <= newest
        }
        return self._revoke(older, self._dropped_objects)

    def revoke_all(self) -> None:
        members = find_members(self._context, self._account)
        self._revoke(find_token_secrets(self._context, self._account, members), members)

    def _revise_token_secret(self, draft: Object, live: Object | None) -> None:
        if self._account.seconds is None:
            draft["type"] = _LASTING_TYPE
            annotate(draft, {_ACCOUNT_NAME: self._account.ref.name})
        if live is None:
            annotate(draft, {CREDENTIAL_SINCE: times.to_text(times.now())})

    def _check_same_rights(self, items: Iterable[str]) -> None:
        """Raise Failure if one of the account's other items gives it other rights than this one."""
        account = self._account
        for item in sorted(items):
            if (self._rights_in_this_run(item) or self._rights_in_the_target(item)) != account.rights:
                raise Failure(
                    f"{account.ref} is also that of {item}, with other rights, and each kubeconfig would get the "
                    "other's; set service_account.name, to another name or, to share the account, to the same"
                )

    def _rights_in_this_run(self, item: str) -> str | None:
        """Return what another item of the same list declares, so that both can change their rights in one run."""
        namespace, _, rest = item.partition(".")
        name, _, cluster_id = rest.rpartition(".")
        return (
            self._other_items.rights_given_by(SECRET.named(name, namespace))
            if cluster_id == self._account.cluster_id
            else None
        )

    def _rights_in_the_target(self, item: str) -> str:
        label = ManifestSet(SET_PREFIX + item).label
        kinds = (ROLE_BINDING, CLUSTER_ROLE_BINDING)
        return rights_in(each for kind in kinds for each in self._context.api.select(kind, None, label))

    def _revoke(self, token_secrets: dict[Ref, Object], members: Sequence[Ref]) -> bool:
        context = replace(self._context, report=Report())
        self._discard(token_secrets)
        if members:
            remove_manifests(context, self._set, [Target(ref, Manifest(ref.blank())) for ref in members], Act.PRUNE)
        self._context.report.absorb(context.report, "")
        self._context.report.stop_if_failed()
        has_removed_member = any(outcome.changed for outcome in context.report.outcomes)
        return has_removed_member or not all(map(is_being_deleted, token_secrets.values()))

    def _discard(self, token_secrets: dict[Ref, Object]) -> None:
        changes = [
            secret_removal(self._context, ref, live, "", lambda _: _LASTING_KEYS) for ref, live in token_secrets.items()
        ]
        self._context.report.record_or_stop(run_all(changes))


def lasting_token(token_secret: Object | None) -> str:
    return secret_data(token_secret).get("token", b"").decode()


def _lacks_its_namespace(outcome: Outcome) -> bool:
    is_missing = isinstance(outcome.error, Refusal) and (
        outcome.error.missing_namespace or outcome.error.is_namespace_going
    )
    return bool(is_missing) and outcome.ref.resource == ROLE_BINDING


def _why_no_token(_ref: Ref, token_secret: Object | None) -> str | None:
    return None if lasting_token(token_secret) else "the cluster's token controller has not filled it"


class FromAccount:
    """Gets a token from the target cluster, and stores the kubeconfig."""

    def __init__(self, params: Params, context: Context, given: Access, account: Account) -> None:
        self._params = params
        self._context = context
        self._given = given
        self._ref = account.stored_in
        self._account = account

    def provide(self) -> None:
        context = self._context
        live = read(context, self._ref)
        if is_adopted(live):
            leave_adopted(context, self._ref, live, "unchanged")
            return
        self._report_validity(claims_of(_token_in(live)))
        self._account = with_cluster_id(self._account, context, live)
        ensure_namespace(context)
        with target_of(context, self._account) as target:
            for _ in range(_MOST_ATTEMPTS):
                if self._attempt(target, live):
                    return
                live = context.api.fresh(self._ref)
            raise Failure(f"something else keeps changing {self._ref} or its account; find that writer, or run again")

    def _attempt(self, target: TargetCluster, live: Object | None) -> bool:
        """Store a fit token and revoke the others. Return False if a race means that it has to be done again.

        The target is read after the Secret, which must not change meanwhile.
        """
        access = self._access(target)
        target.grant()
        seen = _token_in(live)
        lowest = max(TokenGeneration(self._account.rotation), TokenGeneration.of(claims_of(seen).token_secret_name))
        token_secret_ref, token_secret = target.ensure_token_secret(lowest)
        token = seen if self._is_fit(live, target, token_secret) else self._new_token(target, token_secret)
        if token is None:
            return False

        def layout_for(stored: Stored) -> Layout:
            present = _token_in(stored.live)
            return FORMATS[self._params["format"]](access._replace(token=token if present in (seen, "") else present))

        marks = {
            TOKEN_SECONDS: str(self._account.seconds or ""),
            TOKEN_HOME: self._account.cluster_id,
            CREDENTIAL_SINCE: annotations_of(token_secret).get(CREDENTIAL_SINCE, ""),
        }
        kept = store(self._context, self._ref, live, layout_for, marks)
        if kept is None:
            return True
        if _token_in(kept.live) != token:
            return False
        self._report(kept, layout_for(Stored(live)), token)
        # A run with other options may have needed what was removed, so whoever removes anything looks again.
        return not target.revoke_all_but(token_secret_ref) or self._context.check_mode

    def _access(self, target: TargetCluster) -> Access:
        given, cluster = self._given, target.cluster
        if not (given.server or cluster["server"].startswith("https:")):
            raise Failure("it is not reached over https, so its address cannot be handed on; set server")
        return given._replace(
            server=given.server or https_url(cluster["server"]),
            authority=given.authority or target.authority(),
            server_name="" if given.server else cluster.get("tls-server-name") or "",
            namespaces=self._account.namespaces,
        )

    def _is_fit(self, live: Object | None, target: TargetCluster, token_secret: Object) -> bool:
        present = stored_credential(secret_data(live))
        seconds = self._account.seconds
        if seconds is None:
            return present.token == lasting_token(token_secret) != ""
        claims = claims_of(present.token)
        return (
            (claims.account_uid, claims.token_secret_uid) == (target.account_uid, dig(token_secret, "metadata", "uid"))
            and annotations_of(live).get(TOKEN_SECONDS) == str(seconds)
            # After an edit, its signature may be damaged.
            and Stored(live).is_ours(present.key)
            and claims.expires is not None
            and not claims.is_due
        )

    def _new_token(self, target: TargetCluster, token_secret: Object) -> str | None:
        if self._account.seconds is None and lasting_token(token_secret):
            return lasting_token(token_secret)
        if self._context.check_mode:
            return NOT_YET_KNOWN
        try:
            return target.new_token(token_secret)
        except Refusal as refusal:
            # Another run's rotation has just deleted the Secret that it was to be bound to.
            if refusal.code in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                return None
            raise

    def _report(self, kept: Kept, layout: Layout, token: str) -> None:
        options.reveal(self._params, self._context, layout.data, kept.data)
        if token == NOT_YET_KNOWN:
            return
        claims = claims_of(token)
        self._report_validity(claims)
        granted = (claims.expires - claims.issued).total_seconds() if claims.issued and claims.expires else 0
        if granted < (self._account.seconds or 0) - 1:
            self._context.report.warn(
                f"{self._ref}: the server grants a token only {times.in_words(granted)}, "
                f"so site must run at least every {times.in_words(granted / 3)}"
            )

    def _report_validity(self, claims: Claims) -> None:
        self._context.report.values.update(
            expiring=claims.is_due, not_after=claims.expires and times.to_text(claims.expires)
        )


def _token_in(secret: Object | None) -> str:
    return stored_credential(secret_data(secret)).token
