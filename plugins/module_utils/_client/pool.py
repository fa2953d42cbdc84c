"""The connections to one API server, and the headers that log in to it."""

from __future__ import annotations

from typing import NamedTuple

from .._libraries import required
from .credentials import Credentials
from .kubeconfig import Context
from .pool_manager import pool_manager

with required("urllib3"):
    import urllib3

_HEADERS = {"User-Agent": "operatorless", "Accept-Encoding": "gzip"}


class Pool(NamedTuple):
    connections: urllib3.PoolManager
    headers: urllib3.HTTPHeaderDict
    credentials: Credentials


def open_pool(context: Context, credentials: Credentials, size: int, timeout: float) -> Pool:
    """Return a pool that uses `credentials`. It connects at its first request."""
    headers = urllib3.response.HTTPHeaderDict(_HEADERS)  # type: ignore[attr-defined]  # As urllib3 1 has it.
    for name, value in credentials.headers:
        # http.client sends header text as Latin-1, and the server reads it as UTF-8.
        headers.add(name, value.encode().decode("latin-1"))
    return Pool(pool_manager(context.cluster, credentials.tls, size, timeout), headers, credentials)
