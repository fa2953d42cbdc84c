"""A threaded TCP server on loopback that starts and stops at once."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

LOOPBACK = "127.0.0.1"


class LoopbackServer:
    """Calls `serve` on a thread of its own for each connection, until `close`."""

    def __init__(self, serve: Callable[[socket.socket], None]) -> None:
        self._serve = serve
        self._listener = socket.create_server((LOOPBACK, 0), backlog=128)
        self.port: int = self._listener.getsockname()[1]
        self._connections: set[socket.socket] = set()
        self._lock = threading.Lock()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        hang_up(self._listener)
        self._acceptor.join()
        self._listener.close()
        with self._lock:
            for connection in self._connections:
                hang_up(connection)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                with self._lock:
                    self._connections.add(connection)
                threading.Thread(target=self._handle, args=[connection], daemon=True).start()

    def _handle(self, connection: socket.socket) -> None:
        try:
            # TLS takes over the socket that it wraps, so `serve` gets a copy and `close` keeps its handle.
            with suppress(OSError), connection.dup() as copy:
                copy.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._serve(copy)
        finally:
            with self._lock:
                self._connections.remove(connection)
                connection.close()


def hang_up(connection: socket.socket) -> None:
    """Wake every thread that waits on `connection`, which closing it would not do."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
