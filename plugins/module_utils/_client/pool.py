"""The connections to one API server, and the headers that log in to it."""

from __future__ import annotations

import ssl
import warnings
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from .._failure import Failure
from .._libraries import required
from .credentials import load_credentials
from .kubeconfig import Context

with required("kubernetes"):
    import urllib3

_HEADERS = {"User-Agent": "operatorless", "Accept-Encoding": "gzip"}


class Pool(NamedTuple):
    connections: urllib3.PoolManager
    headers: urllib3.HTTPHeaderDict


def open_pool(context: Context, size: int, timeout: float) -> Pool:
    """Load the credentials afresh, and return a pool that uses them. It connects at its first request."""
    credentials = load_credentials(context)
    headers = urllib3.response.HTTPHeaderDict(_HEADERS)  # type: ignore[attr-defined]  # As urllib3 1 has it.
    for name, value in credentials.headers:
        headers.add(name, value)
    _suit_urllib3(credentials.tls)
    settings: dict[str, Any] = {"maxsize": size, "block": True, "retries": False, "timeout": timeout}
    if context.cluster["server"].startswith("https:"):
        settings.update(ssl_context=credentials.tls, cert_reqs=credentials.tls.verify_mode)
        settings["server_hostname"] = context.cluster.get("tls-server-name") or None
    proxy = context.cluster.get("proxy-url")
    return Pool(_proxy_pool(proxy, settings) if proxy else urllib3.PoolManager(**settings), headers)


def _suit_urllib3(tls: ssl.SSLContext) -> None:
    if urllib3.__version__.startswith("1."):  # type: ignore[attr-defined]
        # urllib3 1 hands OpenSSL no name for an IP address, and checks names itself where OpenSSL does not.
        tls.check_hostname = False
    if tls.verify_mode == ssl.CERT_NONE:
        warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)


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
