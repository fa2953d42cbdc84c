"""HTTP to the API server, with authentication, timeouts and retries. It tells when a write's reply was lost."""

from __future__ import annotations

import json
import os
import re
import ssl
import threading
import time
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from ansible.module_utils.basic import missing_required_lib

from .._input.failure import Failure, deferring_import_error
from .._input.text import decode, to_base64
from .errors import Refusal, RequestFailure, Unavailable, server_warnings
from .exec_plugin import IssuedCredentials, cached_credentials, credentials_from_plugin
from .kubeconfig import KubeContext, is_operators_proxy, read_file
from .network import NetworkFault, network_fault, pool_manager, tls_context
from .oidc import credentials_from_oidc
from .progress import PARALLEL_REQUESTS, Progress, Wait, pauses

with deferring_import_error("urllib3"):
    import urllib3


# Each request is retried on its own. But after this many have failed every retry, the fault is not one object's,
# and a thousand others must not each take as long.
_MOST_LASTING_FAULTS = 2 * PARALLEL_REQUESTS
_SHORT_RETRY_SECONDS = 2
_HEADERS = {"User-Agent": "operatorless", "Accept-Encoding": "gzip"}


class Credentials(NamedTuple):
    headers: list[tuple[str, str]]
    tls: ssl.SSLContext
    issued: IssuedCredentials
    warnings: list[str]


def can_be_renewed(context: KubeContext) -> bool:
    return any(context.user.get(source) for source in ("exec", "auth-provider", "tokenFile"))


def load_credentials(context: KubeContext, timeout: float, rejected: Credentials | None = None) -> Credentials:
    """Log in if need be, within `timeout` seconds. The login behind `rejected` is not used again."""
    issued = _issued_credentials(context, timeout, rejected.issued if rejected else None)
    user = {**context.user, **issued.fields}
    headers = [*_authorization(user), *_impersonation(user)]
    if any(re.search(r"[\x00-\x1f\x7f]", value) for _, value in headers):
        raise Failure("the token or the name to impersonate holds a line break or another control character; remove it")
    warnings = [issued.warning] if issued.warning else []
    return Credentials(headers, tls_context(context.cluster, user), issued, warnings)


def _authorization(user: dict[str, Any]) -> Iterator[tuple[str, str]]:
    # As for kubectl, the token stands in for a file that is not there.
    uses_file = user.get("tokenFile") and (os.path.exists(user["tokenFile"]) or not user.get("token"))
    token = read_file(user["tokenFile"], "tokenFile") if uses_file else user.get("token")
    if token:
        text = decode(token if isinstance(token, bytes) else str(token)).strip()
        yield "Authorization", f"Bearer {re.sub(r'(?i)^bearer +', '', text)}"
    elif user.get("username"):
        yield "Authorization", "Basic " + to_base64(f"{user['username']}:{user.get('password', '')}".encode())


def _impersonation(user: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if not user.get("as"):
        if user.get("as-groups"):
            raise Failure("impersonate_groups needs impersonate_user")
        return
    yield "Impersonate-User", str(user["as"])
    if user.get("as-uid"):
        yield "Impersonate-Uid", str(user["as-uid"])
    for group in user.get("as-groups") or ():
        yield "Impersonate-Group", str(group)
    for key, values in (user.get("as-user-extra") or {}).items():
        for value in values:
            yield f"Impersonate-Extra-{quote(key, safe='')}", str(value)


def _issued_credentials(context: KubeContext, timeout: float, rejected: IssuedCredentials | None) -> IssuedCredentials:
    """Log in through the exec plugin or auth provider that kubectl would use. Without one, the login has no fields."""
    user = context.user
    if user.get("token") or user.get("tokenFile"):
        return IssuedCredentials({})
    if user.get("exec"):
        has_own = user.get("username") or (_has(user, "client-certificate") and _has(user, "client-key"))
        return IssuedCredentials({}) if has_own else credentials_from_plugin(context, timeout, rejected)
    provider = user.get("auth-provider")
    if not provider:
        return IssuedCredentials({})
    if not (isinstance(provider, dict) and isinstance(provider.get("config") or {}, dict)):
        raise Failure("the kubeconfig's auth-provider must be a mapping with a name and a config")
    if provider.get("name") == "oidc":
        return credentials_from_oidc(provider.get("config") or {}, context.user_location, timeout, rejected)
    server = context.cluster["server"]
    return cached_credentials([server, provider], lambda _previous: _ask_library(server, provider), rejected)


def _has(user: dict[str, Any], field: str) -> bool:
    return bool(user.get(field) or user.get(f"{field}-data"))


def _ask_library(server: str, provider: dict[str, Any]) -> IssuedCredentials:
    try:
        # Only now, because importing it takes longer than five converged tasks.
        from kubernetes.client import Configuration
        from kubernetes.config import load_kube_config_from_dict
    except ImportError:
        raise Failure(missing_required_lib("kubernetes")) from None

    config = {
        "clusters": [{"name": "it", "cluster": {"server": server}}],
        # It writes the token into what it is given.
        "users": [{"name": "it", "user": {"auth-provider": deepcopy(provider)}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    loaded = Configuration()
    try:
        load_kube_config_from_dict(config, "it", client_configuration=loaded, persist_config=False)
        return IssuedCredentials({"token": next(iter(loaded.api_key.values()))})
    except Exception:
        raise Failure(f"the kubeconfig's auth-provider {provider.get('name')} gave no token; log in again") from None


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None
    content_type: str = "application/json"
    accept: str = "application/json"
    about_secret: bool = False
    # Whether the answer is given as it came, with its content type.
    is_relayed: bool = False

    @property
    def is_write(self) -> bool:
        return self.method != "GET" and "dryRun" not in self.query


class Transport:
    """Sends requests to one API server. Safe to share between threads."""

    def __init__(self, context: KubeContext, request_timeout: float, retry_timeout: float, progress: Progress) -> None:
        self.url: str = context.cluster["server"]
        self.cluster = context.cluster
        self.progress = progress
        self.is_behind_operator = is_operators_proxy(context)
        self.warnings: set[str] = set()
        self._context = context
        self._request_timeout = request_timeout
        self._retry_timeout = retry_timeout
        self._lock = threading.Lock()
        self._pool = self._authenticate()
        # Once one request has timed out, a thousand others must not each wait as long.
        self._outage: str | None = None
        self._lasting_faults = 0

    def close(self) -> None:
        self._pool.connections.clear()

    def send(self, request: Request) -> Any:
        """Return the server's answer, or raise RequestFailure once retrying is of no use."""
        with self.progress.waiting(f"waiting for an answer from {self.url}", self._request_timeout) as waiting:
            return self._send_with_retries(request, waiting)

    def _authenticate(self, rejected: Credentials | None = None) -> Pool:
        # A login may wait for a person at a browser, so it gets the longer of the two limits.
        limit = max(self._request_timeout, self._retry_timeout)
        with self.progress.waiting(f"waiting for the login to {self.url}", limit):
            credentials = load_credentials(self._context, limit, rejected)
        self.warnings.update(credentials.warnings)
        return open_pool(self._context, credentials, PARALLEL_REQUESTS, self._request_timeout)

    def _send_with_retries(self, request: Request, waiting: Wait) -> Any:
        deadline = time.monotonic() + self._retry_seconds()
        backoff = pauses()
        may_have_written = False
        may_renew = can_be_renewed(self._context)
        while True:
            pool, pause = self._pool, next(backoff)
            try:
                return self._attempt(request, pool)
            except _FailedAttempt as caught:
                failed = caught
            may_have_written |= failed.failure.may_have_written
            remaining = deadline - time.monotonic()
            if failed.rejects_credentials and may_renew:
                may_renew = False
                self._renew_credentials(pool, may_have_written=may_have_written)
            elif failed.is_transient and remaining > 0:
                waiting.description = f"retrying, because {failed.failure}"
                waiting.limit = self._retry_seconds()
                time.sleep(min(failed.retry_after or pause, remaining))
            else:
                raise self._give_up(failed, may_have_written=may_have_written)

    def _give_up(self, failed: _FailedAttempt, *, may_have_written: bool) -> RequestFailure:
        """Return the request's final failure. One that is not about its object ends all later requests too."""
        self._lasting_faults += failed.is_transient
        if failed.rejects_credentials:
            cause = f"the API server {self.url} rejected the credentials; check the token or certificate"
        elif isinstance(failed.failure, Unavailable):
            cause = str(failed.failure)
        else:
            failed.failure.may_have_written = may_have_written
            return failed.failure
        self._outage = self._outage or cause
        return Unavailable(self._outage, may_have_written=may_have_written)

    def _retry_seconds(self) -> float:
        is_widespread = self._lasting_faults >= _MOST_LASTING_FAULTS
        return min(self._retry_timeout, _SHORT_RETRY_SECONDS) if is_widespread else self._retry_timeout

    def _attempt(self, request: Request, pool: Pool) -> Any:
        """Send the request once, and return the answer or raise _Setback."""
        if self._outage:
            raise _FailedAttempt(Unavailable(self._outage), is_transient=False)
        response = self._exchange(request, pool)
        if header := response.headers.get("Warning"):
            text = header.encode("latin-1").decode(errors="replace")
            self.warnings.update(server_warnings(self.url, text, about_secret=request.about_secret))
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            refusal = Refusal(
                response.status, response.data, about_secret=request.about_secret, is_write=request.is_write
            )
            retry_after = response.headers.get("Retry-After", "")
            raise _FailedAttempt(refusal, refusal.is_transient, int(retry_after) if retry_after.isdecimal() else 0)
        if request.is_relayed:
            return response.headers.get("Content-Type", ""), response.data
        return self._decoded(request, response.data)

    def _exchange(self, request: Request, pool: Pool) -> urllib3.BaseHTTPResponse:
        headers = pool.headers.copy()
        headers["Accept"] = request.accept
        if request.method == "POST" and self.is_behind_operator:
            # Or keys and their records would be deleted along with the operator's custom resource.
            headers.discard("Authorization")
        if request.body is not None:
            headers["Content-Type"] = request.content_type
        url = self.url + request.path + (f"?{urlencode(request.query)}" if request.query else "")
        try:
            return pool.connections.request(request.method, url, body=request.body, headers=headers, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(request, network_fault(error, self._request_timeout)) from None

    def _decoded(self, request: Request, body: bytes) -> Any:
        try:
            if "watch" in request.query:
                return {"events": [json.loads(line) for line in body.splitlines()]}
            return json.loads(body)
        except ValueError:
            message = f"{self.url} did not answer in JSON; check that it is a Kubernetes API server"
            raise _FailedAttempt(Unavailable(message, may_have_written=request.is_write), is_transient=True) from None

    def _unreachable(self, request: Request, fault: NetworkFault) -> _FailedAttempt:
        route = " through the proxy" if self._context.cluster.get("proxy-url") else ""
        message = f"cannot reach the API server {self.url}{route}: {fault.reason}; {fault.advice}"
        failure = Unavailable(message, may_have_written=request.is_write and fault.may_have_arrived)
        return _FailedAttempt(failure, fault.is_transient)

    def _renew_credentials(self, rejected: Pool, *, may_have_written: bool) -> None:
        """Replace the `rejected` pool, unless another thread has done so already, or has failed to."""
        with self._lock:
            try:
                if self._pool is rejected and not self._outage:
                    self._pool = self._authenticate(rejected.credentials)
            except Failure as failure:
                self._outage = str(failure)
                raise Unavailable(self._outage, may_have_written=may_have_written) from None


@dataclass
class _FailedAttempt(Exception):
    """The failure of one attempt at a request."""

    failure: RequestFailure
    is_transient: bool
    retry_after: int = 0

    @property
    def rejects_credentials(self) -> bool:
        return isinstance(self.failure, Refusal) and self.failure.code == HTTPStatus.UNAUTHORIZED


class Pool(NamedTuple):
    connections: urllib3.PoolManager
    headers: urllib3.HTTPHeaderDict
    credentials: Credentials


def open_pool(context: KubeContext, credentials: Credentials, size: int, timeout: float) -> Pool:
    """Return a pool that uses `credentials`. It connects at its first request."""
    headers = urllib3.response.HTTPHeaderDict(_HEADERS)  # type: ignore[attr-defined]  # As urllib3 1 has it.
    for name, value in credentials.headers:
        # http.client sends header text as Latin-1, and the server reads it as UTF-8.
        headers.add(name, value.encode().decode("latin-1"))
    return Pool(pool_manager(context.cluster, credentials.tls, size, timeout), headers, credentials)
