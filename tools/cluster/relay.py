"""One client connection of the fault proxy: HTTP/1.1 in, HTTP/1.1 out."""

import gzip
import http.client
import io
import json
import select
import socket
import struct
from collections.abc import Generator
from dataclasses import dataclass
from http import HTTPStatus

from tools.cluster.faults import Request

_HOP_BY_HOP = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}


@dataclass(frozen=True)
class Response:
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    @classmethod
    def failure(cls, status: int, reason: str, message: str, retry_after: int | None = None) -> "Response":
        body = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure"}
        headers = [("Content-Type", "application/json")]
        if retry_after is not None:
            headers.append(("Retry-After", str(retry_after)))
        return cls(status, headers, json.dumps(body | {"code": status, "reason": reason, "message": message}).encode())

    def plain_body(self) -> bytes:
        return gzip.decompress(self.body) if ("Content-Encoding", "gzip") in self.headers else self.body


class Relay:
    def __init__(self, client: socket.socket, upstream: http.client.HTTPSConnection) -> None:
        self._client = client
        self._upstream = upstream

    def incoming(self) -> Generator[tuple[str, str, dict[str, str], bytes], None, None]:
        """Yield the method, path, headers and body of each request, until the client hangs up."""
        with self._client.makefile("rb") as stream:
            while line := stream.readline():
                method, path, _ = line.decode("latin-1").split()
                headers = http.client.parse_headers(stream)
                if headers["Transfer-Encoding"] == "chunked":
                    body = _read_chunks(stream)
                else:
                    body = stream.read(int(headers.get("Content-Length", 0)))
                yield method, path, dict(headers), body

    def forward(self, request: Request, *, stream_watch: bool) -> Response | None:
        """Return the API server's response, or None for a watch, which went straight to the client until it ended."""
        if self._upstream.sock and select.select([self._upstream.sock], [], [], 0)[0]:
            self._upstream.close()  # The API server has closed it since the last request.
        headers = {name: value for name, value in request.headers.items() if name.lower() not in _HOP_BY_HOP}
        self._upstream.request(request.method, request.path, request.body or None, headers)
        answer = self._upstream.getresponse()
        request.status = answer.status
        kept = [(name, value) for name, value in answer.getheaders() if name.lower() not in _HOP_BY_HOP]
        if answer.status == HTTPStatus.OK and request.query.get("watch") in (["true"], ["True"], ["1"]):
            if stream_watch:
                self._stream(answer, kept)
                return None
            self._upstream.close()
            return Response(answer.status, kept, b"")
        return Response(answer.status, kept, answer.read())

    def send(self, response: Response, *, cut_off: bool = False) -> None:
        head = _head(response.status, [*response.headers, ("Content-Length", str(len(response.body)))])
        self._client.sendall(head + (response.body[: len(response.body) // 2] if cut_off else response.body))

    def reset_on_close(self) -> None:
        self._client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def wait_for_hang_up(self) -> None:
        while self._client.recv(65536):
            pass

    def _stream(self, answer: http.client.HTTPResponse, headers: list[tuple[str, str]]) -> None:
        self._client.sendall(_head(answer.status, [*headers, ("Transfer-Encoding", "chunked")]))
        while chunk := answer.read1():
            self._client.sendall(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self._client.sendall(b"0\r\n\r\n")


def _head(status: int, headers: list[tuple[str, str]]) -> bytes:
    lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, '')}", *(": ".join(pair) for pair in headers)]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def _read_chunks(stream: io.BufferedReader) -> bytes:
    body = b""
    while size := int(stream.readline(), 16):
        body += stream.read(size)
        stream.readline()
    stream.readline()
    return body
