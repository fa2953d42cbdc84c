"""An HTTP CONNECT proxy that tunnels to a single address."""

import base64
import http.client
import select
import socket
import ssl
import threading
from contextlib import nullcontext, suppress
from http import HTTPStatus
from typing import Self

from tools.cluster.loopback_server import LOOPBACK, LoopbackServer


class ConnectProxy:
    """Serves while its `with` block runs. `url` never contains the credentials."""

    def __init__(
        self, allowed: tuple[str, int], credentials: tuple[str, str] | None = None, tls: ssl.SSLContext | None = None
    ) -> None:
        self._tls = tls
        self.tunnels = 0
        self._allowed = allowed
        self._authorization = credentials and "Basic " + base64.b64encode(":".join(credentials).encode()).decode()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._server = LoopbackServer(self._serve)
        self.url = f"{'https' if self._tls else 'http'}://{LOOPBACK}:{self._server.port}"
        return self

    def __exit__(self, *_: object) -> None:
        self._server.close()

    def _serve(self, connection: socket.socket) -> None:
        with self._tls.wrap_socket(connection, server_side=True) if self._tls else nullcontext(connection) as client:
            self._connect(client)

    def _connect(self, client: socket.socket) -> None:
        with client.makefile("rb") as stream:
            request = stream.readline().decode("latin-1").split()[:2]
            headers = http.client.parse_headers(stream)
        host, port = self._allowed
        if request != ["CONNECT", f"{host}:{port}"]:
            _answer(client, HTTPStatus.FORBIDDEN)
        elif self._authorization and headers["Proxy-Authorization"] != self._authorization:
            _answer(client, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, 'Proxy-Authenticate: Basic realm="test"\r\n')
        else:
            self._tunnel(client)

    def _tunnel(self, client: socket.socket) -> None:
        try:
            upstream = socket.create_connection(self._allowed)
        except OSError:
            _answer(client, HTTPStatus.BAD_GATEWAY)
            return
        with upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                self.tunnels += 1
            _answer(client, HTTPStatus.OK)
            _relay(client, upstream)


def _answer(client: socket.socket, status: HTTPStatus, headers: str = "") -> None:
    client.sendall(f"HTTP/1.1 {status.value} {status.phrase}\r\n{headers}\r\n".encode())


def _relay(one: socket.socket, other: socket.socket) -> None:
    """Copy both ways in one thread, since two must not use a TLS connection at once."""
    with suppress(OSError):
        while True:
            for source in select.select([one, other], [], [])[0]:
                if not (data := source.recv(65536)):
                    return
                (other if source is one else one).sendall(data)
