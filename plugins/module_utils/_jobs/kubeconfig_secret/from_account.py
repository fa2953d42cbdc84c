"""A kubeconfig with a token that we ask for. The new token is stored before any old one is revoked."""

from __future__ import annotations

from http import HTTPStatus

from ..._client.errors import Refusal
from ..._failure import Failure
from ..._input import addresses, pem, times
from ..._objects.marks import CREDENTIAL_SINCE, TOKEN_HOME, TOKEN_SECONDS
from ..._objects.metadata import NOT_YET_KNOWN, annotations_of, dig, secret_data
from ..._objects.resources import Object, Ref
from ..._objects.stored import Stored
from ..._secrets.keep import Kept
from ..._task.context import Task
from ..._task.operation import Params
from ..._write.namespace import ensure_namespace
from ..._write.read import read
from .. import options
from .account import Account, Claims, TokenGeneration, at_home, claims_of
from .formats import FORMATS, Access, Layout, stored_login
from .storing import is_adopted, leave_adopted, store
from .target import TargetCluster, lasting_token, target_of

_MOST_ATTEMPTS = 20


class FromAccount:
    def __init__(self, params: Params, task: Task, ref: Ref, account: Account) -> None:
        self._params = params
        self._task = task
        self._ref = ref
        self._account = account

    def provide(self) -> None:
        task = self._task
        live = read(task, self._ref)
        if is_adopted(live):
            leave_adopted(task, self._ref, live, "unchanged")
            return
        self._report_validity(claims_of(_token_in(live)))
        self._account = at_home(self._account, task, live)
        ensure_namespace(task)
        with target_of(task, self._account) as target:
            for _ in range(_MOST_ATTEMPTS):
                if self._attempt(target, live):
                    return
                live = task.api.fresh(self._ref)
            raise Failure(f"something else keeps changing {self._ref} or its account; find that writer, or run again")

    def _attempt(self, target: TargetCluster, live: Object | None) -> bool:
        """Store a fit token and revoke the others. Return False if a race means that it has to be done again.

        The target is read after the Secret, which must not change meanwhile.
        """
        access = self._access(target)
        target.grant()
        seen = _token_in(live)
        lowest = max(TokenGeneration(self._account.rotation), TokenGeneration.of(claims_of(seen).anchor_name))
        anchor_ref, anchor = target.ensure_anchor(lowest)
        token = seen if self._is_fit(live, target, anchor) else self._new_token(target, anchor)
        if token is None:
            return False

        def layout_for(stored: Stored) -> Layout:
            present = _token_in(stored.live)
            return FORMATS[self._params["format"]](access._replace(token=token if present in (seen, "") else present))

        marks = {
            TOKEN_SECONDS: str(self._account.seconds or ""),
            TOKEN_HOME: self._account.home,
            CREDENTIAL_SINCE: annotations_of(anchor).get(CREDENTIAL_SINCE, ""),
        }
        kept = store(self._task, self._ref, live, layout_for, marks)
        if kept is None:
            return True
        if _token_in(kept.live) != token:
            return False
        self._report(kept, layout_for(Stored(live)), token)
        # A run with other options may have needed what was removed, so whoever removes anything looks again.
        return not target.revoke_all_but(anchor_ref) or self._task.check_mode

    def _access(self, target: TargetCluster) -> Access:
        params, cluster = self._params, target.cluster
        if not (params["server"] or cluster["server"].startswith("https:")):
            raise Failure("it is not reached over https, so its address cannot be handed on; set server")
        return Access(
            params["name"],
            params["organization"],
            addresses.https_url(params["server"] or cluster["server"]),
            pem.clean_certificates(params["server_ca"]) if params["server_ca"] else target.authority(),
            server_name="" if params["server"] else cluster.get("tls-server-name") or "",
            namespaces=self._account.namespaces,
            proxy=addresses.proxy_url(params["server_proxy"]),
        )

    def _is_fit(self, live: Object | None, target: TargetCluster, anchor: Object) -> bool:
        login, seconds = stored_login(secret_data(live)), self._account.seconds
        if seconds is None:
            return login.token == lasting_token(anchor) != ""
        claims = claims_of(login.token)
        return (
            (claims.account_uid, claims.anchor_uid) == (target.account_uid, dig(anchor, "metadata", "uid"))
            and annotations_of(live).get(TOKEN_SECONDS) == str(seconds)
            # After an edit, its signature may be damaged.
            and Stored(live).is_ours(login.key)
            and claims.expires is not None
            and not claims.is_due
        )

    def _new_token(self, target: TargetCluster, anchor: Object) -> str | None:
        if self._account.seconds is None and lasting_token(anchor):
            return lasting_token(anchor)
        if self._task.check_mode:
            return NOT_YET_KNOWN
        try:
            return target.new_token(anchor)
        except Refusal as refusal:
            # Another run's rotation has just deleted the Secret that it was to be bound to.
            if refusal.code in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                return None
            raise

    def _report(self, kept: Kept, layout: Layout, token: str) -> None:
        options.reveal(self._params, self._task, layout.data, kept.data)
        if token == NOT_YET_KNOWN:
            return
        claims = claims_of(token)
        self._report_validity(claims)
        granted = (claims.expires - claims.issued).total_seconds() if claims.issued and claims.expires else 0
        if granted < (self._account.seconds or 0) - 1:
            self._task.report.warn(
                f"{self._ref}: the server grants a token only {times.in_words(granted)}, "
                f"so site must run at least every {times.in_words(granted / 3)}"
            )

    def _report_validity(self, claims: Claims) -> None:
        self._task.report.values.update(
            expiring=claims.is_due, not_after=claims.expires and times.to_text(claims.expires)
        )


def _token_in(secret: Object | None) -> str:
    return stored_login(secret_data(secret)).token
