"""A proxy in front of the real API server that records requests and breaks chosen ones."""

import http.client
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Self

from tools.cluster.control_plane import MASTERS, ControlPlane
from tools.cluster.faults import Fault, Request
from tools.cluster.loopback_server import LOOPBACK, LoopbackServer
from tools.cluster.relay import Relay, Response

__all__ = ["Fault", "FaultProxy", "Request"]


@dataclass
class _Injection:
    fault: Fault
    at: int | Callable[[Request], bool]
    times_left: int | None

    def claims(self, request: Request) -> bool:
        if self.times_left == 0 or not (self.at(request) if callable(self.at) else request.index >= self.at):
            return False
        if self.times_left is not None:
            self.times_left -= 1
        return True


class FaultProxy:
    """Serves while its `with` block runs. Every request reaches the API server as `user`, whoever sent it.

    `delay` seconds are added to each round trip and to each handshake.
    """

    def __init__(
        self, control_plane: ControlPlane, *, user: str = "admin", groups: Iterable[str] = MASTERS, delay: float = 0.0
    ) -> None:
        self.delay = delay
        self.requests: list[Request] = []
        self.fired = 0
        self.retry_after = 0
        self.before: Callable[[Request], None] | None = None
        self._control_plane = control_plane
        self._user, self._groups = user, tuple(groups)
        self._injections: list[_Injection] = []
        self._lock = threading.Lock()
        self._hook_error: BaseException | None = None
        self._upstream_tls = control_plane.tls_context_for(user, self._groups)
        self._server_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        control_plane.authority.issue("fault-proxy", hosts=[LOOPBACK, "localhost"]).load_into(self._server_tls)

    def __enter__(self) -> Self:
        self._server = LoopbackServer(self._serve)
        self.url = f"https://{LOOPBACK}:{self._server.port}"
        self.kubeconfig = self._control_plane.kubeconfig_for(self._user, self._groups, server=self.url)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.close()
        if self._hook_error:
            raise self._hook_error

    def inject(self, fault: Fault, *, at: int | Callable[[Request], bool], times: int | None = 1) -> None:
        """Break `times` requests (None: all) that match `at`, or that have index `at` or later."""
        with self._lock:
            self._injections.append(_Injection(fault, at, times))

    def reset(self) -> None:
        """Forget the requests, the faults and the hook."""
        with self._lock:
            self.requests, self._injections, self.fired, self.before = [], [], 0, None

    def _serve(self, connection: socket.socket) -> None:
        time.sleep(self.delay)
        upstream = http.client.HTTPSConnection(LOOPBACK, self._control_plane.port, context=self._upstream_tls)
        with self._server_tls.wrap_socket(connection, server_side=True) as client, closing(upstream):
            relay = Relay(client, upstream)
            with closing(relay.incoming()) as incoming:
                for parts in incoming:
                    request = self._record(*parts)
                    self._call_hook(request)
                    time.sleep(self.delay)
                    if not self._answer(request, relay):
                        return

    def _record(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Request:
        with self._lock:
            request = Request(len(self.requests), method, path, headers, body)
            self.requests.append(request)
            request.fault = next((each.fault for each in self._injections if each.claims(request)), None)
            self.fired += request.fault is not None
            return request

    def _call_hook(self, request: Request) -> None:
        try:
            if self.before:
                self.before(request)
        except BaseException as error:
            # The client only sees a dropped connection and may retry past it, so the test must hear of it later.
            self._hook_error = error
            raise

    def _answer(self, request: Request, relay: Relay) -> bool:
        """Answer `request`, and return whether the connection can carry another."""
        fault, response = request.fault, None
        if fault is None or fault.reaches_server:
            try:
                response = relay.forward(request, stream_watch=fault is None)
            except (OSError, http.client.HTTPException):
                relay.reset_on_close()
                return False
        injected = self._injected_response(fault)
        if recorded := response or injected:
            request.status, request.response = recorded.status, recorded.plain_body()

        if fault in {Fault.RESET_BEFORE, Fault.RESET_AFTER}:
            relay.reset_on_close()
        elif fault in {Fault.STALL, Fault.STALL_AFTER}:
            relay.wait_for_hang_up()
        elif sent := injected or response:
            relay.send(sent, cut_off=fault is Fault.CUT_OFF)
        return fault is None or injected is not None

    def _injected_response(self, fault: Fault | None) -> Response | None:
        match fault:
            case Fault.TOO_MANY_REQUESTS:
                return Response.failure(429, "TooManyRequests", "injected: too many requests", self.retry_after)
            case Fault.SERVER_ERROR | Fault.SERVER_ERROR_AFTER:
                return Response.failure(500, "InternalError", "injected: internal error")
            case Fault.UNAVAILABLE:
                return Response.failure(503, "ServiceUnavailable", "injected: service unavailable")
            case Fault.EXPIRED_PAGE:
                return Response.failure(410, "Expired", "injected: the continue parameter is too old")
            case _:
                return None
