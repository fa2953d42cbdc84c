"""Sets urllib3 up for one server: its TLS, and the proxy on the way to it."""

from __future__ import annotations

import ipaddress
import ssl
import warnings
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from .._failure import Failure
from .._libraries import required
from .tls import tls_context

with required("urllib3"):
    import urllib3

_LOOPBACK = "localhost,127.0.0.0/8,::1"


def pool_manager(cluster: Mapping[str, Any], tls: ssl.SSLContext, size: int, timeout: float) -> urllib3.PoolManager:
    """`cluster` describes the server as a kubeconfig does."""
    _suit_urllib3(tls)
    settings: dict[str, Any] = {"maxsize": size, "block": True, "retries": False, "timeout": timeout}
    if cluster["server"].startswith("https:"):
        settings.update(ssl_context=tls, cert_reqs=tls.verify_mode)
        settings["server_hostname"] = cluster.get("tls-server-name") or None
    proxy = cluster.get("proxy-url")
    if proxy and proxy.startswith("https:"):
        settings["proxy_ssl_context"] = _proxy_tls(cluster)
    return _proxy_pool(proxy, settings) if proxy else urllib3.PoolManager(**settings)


def _proxy_tls(cluster: Mapping[str, Any]) -> ssl.SSLContext:
    """kubectl trusts a proxy by the cluster's CA, and everything else by the system's."""
    tls = tls_context(dict(cluster), {})
    tls.load_default_certs()
    _suit_urllib3(tls)
    return tls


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


def proxy_for(cluster: Mapping[str, Any], options: Mapping[str, Any], environ: Mapping[str, str]) -> str | None:
    """Return the URL of the task's proxy, or the kubeconfig's, or the environment's. None if the server is exempt."""
    server = urlsplit(cluster["server"])
    proxy = options.get("proxy") or cluster.get("proxy-url")
    exceptions = options.get("no_proxy", "")
    if not proxy:
        proxy = _variable(environ, f"{server.scheme}_proxy")
        exceptions = f"{exceptions},{_variable(environ, 'no_proxy')},{_LOOPBACK}"
    entries = filter(None, (entry.strip().lower() for entry in exceptions.split(",")))
    if not proxy or any(_is_exempt(server.hostname or "", server.netloc.lower(), entry) for entry in entries):
        return None
    return str(proxy if "://" in proxy else f"http://{proxy}")


def _variable(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name.upper()) or environ.get(name, "")


def _is_exempt(host: str, host_and_port: str, entry: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        suffix = "." + entry.lstrip("*.")
        return entry == "*" or f".{host}".endswith(suffix) or f".{host_and_port}".endswith(suffix)
