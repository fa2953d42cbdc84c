"""HTTP to the API server, with timeouts and retries, and an honest account of writes whose reply was lost."""

from __future__ import annotations

import json
import random
import socket
import ssl
import threading
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

from .._failure import Failure
from .._libraries import required
from .credentials import can_be_renewed, load_credentials
from .errors import Refusal, RequestFailure, Unavailable
from .kubeconfig import Context
from .progress import Progress, Wait

with required("kubernetes"):
    import urllib3

PARALLEL_REQUESTS = 8

# Each request is retried on its own. But after this many have been retried in vain, the fault is not one object's,
# and a thousand others must not each take as long.
_MOST_LASTING_FAULTS = 2 * PARALLEL_REQUESTS
_SHORT_RETRY_SECONDS = 2
_HEADERS = {"User-Agent": "operatorless", "Accept-Encoding": "gzip"}


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None
    content_type: str = "application/json"
    accept: str = "application/json"
    about_secret: bool = False

    @property
    def is_write(self) -> bool:
        return self.method != "GET" and "dryRun" not in self.query


def pauses(first: float = 0.05, longest: float = 4.0) -> Iterator[float]:
    """Exponential backoff with jitter."""
    while True:
        yield random.uniform(first / 2, first)
        first = min(first * 2, longest)


class Transport:
    """Safe to share between threads."""

    def __init__(self, context: Context, request_timeout: float, retry_timeout: float, progress: Progress) -> None:
        self.url: str = context.cluster["server"]
        self.progress = progress
        self._context = context
        self._request_timeout = request_timeout
        self._retry_timeout = retry_timeout
        self._lock = threading.Lock()
        self._session = self._connect()
        # Once one request has waited in vain, a thousand others must not each wait as long.
        self._outage: str | None = None
        self._lasting_faults = 0

    def close(self) -> None:
        self._session[0].clear()

    def send(self, request: Request) -> Any:
        with self.progress.waiting(f"waiting for an answer from {self.url}", self._request_timeout) as waiting:
            return self._send_with_retries(request, waiting)

    def _send_with_retries(self, request: Request, waiting: Wait) -> Any:
        deadline = time.monotonic() + self._retry_seconds()
        may_have_written, may_renew = False, can_be_renewed(self._context)
        for pause in pauses():
            session = self._session
            try:
                return self._attempt(request, *session)
            except _Setback as setback:
                failure, wait, is_transient = setback.failure, setback.retry_after or pause, setback.is_transient
            may_have_written = failure.may_have_written = may_have_written or failure.may_have_written
            if isinstance(failure, Refusal) and failure.code == HTTPStatus.UNAUTHORIZED:
                if may_renew:
                    may_renew = False
                    self._renew(session, failure)
                    continue
                message = f"the API server {self.url} rejected the credentials; check the token or certificate"
                failure = Unavailable(message, may_have_written=may_have_written)
            remaining = deadline - time.monotonic()
            if not (is_transient and remaining > 0):
                break
            waiting.description, waiting.limit = f"retrying, because {failure}", self._retry_seconds()
            time.sleep(min(wait, remaining))
        self._lasting_faults += is_transient
        if isinstance(failure, Unavailable):
            self._outage = self._outage or str(failure)
            failure.args = (self._outage,)
        raise failure

    def _retry_seconds(self) -> float:
        is_widespread = self._lasting_faults >= _MOST_LASTING_FAULTS
        return min(self._retry_timeout, _SHORT_RETRY_SECONDS) if is_widespread else self._retry_timeout

    def _attempt(self, request: Request, pool: urllib3.PoolManager, headers: urllib3.HTTPHeaderDict) -> Any:
        if self._outage:
            raise _Setback(Unavailable(self._outage), is_transient=False)
        headers = headers.copy()
        headers["Accept"] = request.accept
        if request.body is not None:
            headers["Content-Type"] = request.content_type
        url = self.url + request.path + (f"?{urlencode(request.query)}" if request.query else "")
        try:
            response = pool.request(request.method, url, body=request.body, headers=headers, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            raise self._connection_setback(error, request) from None
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            refusal = Refusal(response.status, response.data, about_secret=request.about_secret)
            is_server_fault = refusal.is_transient and response.status >= HTTPStatus.INTERNAL_SERVER_ERROR
            refusal.may_have_written = request.is_write and is_server_fault
            retry_after = response.headers.get("Retry-After", "")
            raise _Setback(refusal, refusal.is_transient, int(retry_after) if retry_after.isdecimal() else 0)
        try:
            if "watch" in request.query:
                return {"events": [json.loads(line) for line in response.data.splitlines()]}
            return json.loads(response.data)
        except ValueError:
            message = f"{self.url} did not answer in JSON; check that it is a Kubernetes API server"
            raise _Setback(Unavailable(message, may_have_written=request.is_write), is_transient=True) from None

    def _connection_setback(self, error: Exception, request: Request) -> _Setback:
        causes = list(_causes(error))
        was_sent = not any(
            isinstance(cause, (urllib3.exceptions.ConnectTimeoutError, urllib3.exceptions.ProxyError))
            for cause in causes
        )
        reason, is_transient = _diagnose(causes, self._request_timeout)
        route = " through the proxy" if self._context.cluster.get("proxy-url") else ""
        message = f"cannot reach the API server {self.url}{route}: {reason}"
        return _Setback(
            Unavailable(message, may_have_written=request.is_write and was_sent and is_transient), is_transient
        )

    def _renew(self, rejected: object, cause: RequestFailure) -> None:
        with self._lock:
            try:
                if self._session is rejected:
                    self._session = self._connect()
            except Failure as failure:
                self._outage = str(failure)
                raise Unavailable(self._outage, may_have_written=cause.may_have_written) from None

    def _connect(self) -> tuple[urllib3.PoolManager, urllib3.HTTPHeaderDict]:
        credentials = load_credentials(self._context)
        headers = urllib3.response.HTTPHeaderDict(_HEADERS)  # type: ignore[attr-defined]  # As urllib3 1 has it.
        for name, value in credentials.headers:
            headers.add(name, value)
        settings: dict[str, Any] = {"maxsize": PARALLEL_REQUESTS, "block": True}
        settings.update(retries=False, timeout=self._request_timeout)
        if self.url.startswith("https:"):
            settings.update(ssl_context=credentials.tls, cert_reqs=credentials.tls.verify_mode)
            settings["server_hostname"] = self._context.cluster.get("tls-server-name") or None
        if urllib3.__version__.startswith("1."):  # type: ignore[attr-defined]
            # urllib3 1 hands OpenSSL no name for an IP address, and checks names itself where OpenSSL does not.
            credentials.tls.check_hostname = False
        if credentials.tls.verify_mode == ssl.CERT_NONE:
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
        proxy = self._context.cluster.get("proxy-url")
        return _proxy_pool(proxy, settings) if proxy else urllib3.PoolManager(**settings), headers


@dataclass
class _Setback(Exception):
    failure: RequestFailure
    is_transient: bool
    retry_after: int = 0


def _proxy_pool(url: str, settings: dict[str, Any]) -> urllib3.PoolManager:
    try:
        parts = urlsplit(url)
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else None
        headers = urllib3.make_headers(proxy_basic_auth=login)
        return urllib3.ProxyManager(
            f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", proxy_headers=headers, **settings
        )
    except (ValueError, urllib3.exceptions.HTTPError):
        raise Failure("the proxy must have the form http[s]://[USER:PASSWORD@]HOST[:PORT]") from None


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    inner = next((each for each in error.args if isinstance(each, BaseException)), error.__cause__ or error.__context__)
    if inner is not None:
        yield from _causes(inner)


def _diagnose(causes: list[BaseException], timeout: float) -> tuple[str, bool]:
    """Return the reason in plain words, and whether it may pass."""
    for cause in reversed(causes):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message}); check ca_cert and the address", False
        if type(cause).__name__ == "CertificateError":
            return "its certificate is not trusted (it is for another name); check the address", False
        if isinstance(cause, ssl.SSLError) and cause.reason and "EOF" not in cause.reason:
            return f"TLS failed ({cause.reason}); check the address and the client certificate", False
        if isinstance(cause, socket.timeout):
            return f"no answer within {timeout:g} s; check the address, or raise request_timeout", True
        if isinstance(cause, socket.gaierror):
            return "its name cannot be resolved; check the address", cause.errno == socket.EAI_AGAIN
        if isinstance(cause, OSError) and str(cause).startswith("Tunnel connection failed"):
            return str(cause).lower(), " 40" not in str(cause)
        if isinstance(cause, OSError) and cause.strerror and not isinstance(cause, ssl.SSLError):
            return f"{cause.strerror.lower()}; check the address and that the server is running", True
    return "the connection broke", True
