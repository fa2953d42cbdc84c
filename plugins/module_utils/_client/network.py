"""Sets up TLS and a proxy for one server, and explains why a request got no answer."""

from __future__ import annotations

import ipaddress
import socket
import ssl
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from .._input.failure import Failure, deferring_import_error
from .kubeconfig import material
from .programs import path_to

with deferring_import_error("urllib3"):
    import urllib3

_LOOPBACK = "localhost,127.0.0.0/8,::1"


class _SharedContext(ssl.SSLContext):
    """A context that is safe for threads that connect at the same time."""

    def set_alpn_protocols(self, _protocols: Iterable[str]) -> None:
        """Ignore urllib3's call for each connection: OpenSSL would free the list while another thread copies it."""


def tls_context(cluster: dict[str, Any], user: dict[str, Any]) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 it rejects cluster CAs that kubectl accepts.
    tls = _SharedContext(ssl.PROTOCOL_TLS_CLIENT)
    ssl.SSLContext.set_alpn_protocols(tls, ["http/1.1"])
    _load_trust(tls, cluster)
    _load_client_certificate(tls, user)
    return tls


def _load_trust(tls: ssl.SSLContext, cluster: dict[str, Any]) -> None:
    if cluster.get("insecure-skip-tls-verify"):
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    elif authority := material(cluster, "certificate-authority"):
        try:
            tls.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise Failure("the cluster's CA (ca_cert or certificate-authority) is not a PEM certificate") from None
        tls.verify_flags |= getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", 0)
    else:
        tls.load_default_certs()


def _load_client_certificate(tls: ssl.SSLContext, user: dict[str, Any]) -> None:
    certificate = material(user, "client-certificate")
    key = material(user, "client-key")
    if not (certificate or key):
        return
    with path_to(certificate) as certificate_path, path_to(key or certificate) as key_path:
        try:
            tls.load_cert_chain(certificate_path, key_path, password="")
        except ssl.SSLError:
            fault = "the client certificate and key are not a matching, unencrypted PEM pair"
            raise Failure(f"{fault}; check client_cert and client_key, or the kubeconfig's user") from None


def pool_manager(cluster: Mapping[str, Any], tls: ssl.SSLContext, size: int, timeout: float) -> urllib3.PoolManager:
    """Return connections to the server, which `cluster` describes as a kubeconfig does."""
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
    """Return a context that trusts the cluster's CA, as kubectl does for a proxy, and the system's, as others do."""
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


class NetworkFault(NamedTuple):
    reason: str
    # What to check if it is the API server that cannot be reached.
    advice: str
    is_transient: bool
    may_have_arrived: bool


def network_fault(error: Exception, timeout: float) -> NetworkFault:
    """Explain one of urllib3's errors. `timeout` is how long the request waited."""
    causes = list(_causes(error))
    reason, advice, is_transient = _diagnose(causes, timeout)
    before_sending = (urllib3.exceptions.ConnectTimeoutError, urllib3.exceptions.ProxyError)
    was_sent = not any(isinstance(cause, before_sending) for cause in causes)
    return NetworkFault(reason, advice, is_transient, may_have_arrived=was_sent and is_transient)


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    inner = next((each for each in error.args if isinstance(each, BaseException)), error.__cause__ or error.__context__)
    if inner is not None:
        yield from _causes(inner)


def _diagnose(causes: list[BaseException], timeout: float) -> tuple[str, str, bool]:
    """Return the reason in plain words, what to check, and whether the fault may pass."""
    for cause in reversed(causes):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message})", "check ca_cert and the address", False
        if type(cause).__name__ == "CertificateError":
            return "its certificate is not trusted (it is for another name)", "check the address", False
        if isinstance(cause, ssl.SSLError) and cause.reason and "EOF" not in cause.reason:
            return f"TLS failed ({cause.reason})", "check the address and the client certificate", False
        if isinstance(cause, socket.timeout):
            return f"no answer within {timeout:g} s", "check the address, or raise request_timeout", True
        if isinstance(cause, socket.gaierror):
            return "its name cannot be resolved", "check the address", cause.errno == socket.EAI_AGAIN
        if isinstance(cause, OSError) and str(cause).startswith("Tunnel connection failed"):
            return str(cause).lower(), "check the proxy", " 40" not in str(cause)
        if isinstance(cause, OSError) and cause.strerror and not isinstance(cause, ssl.SSLError):
            return f"{cause.strerror.lower()}", "check the address and that the server is running", True
    return "the connection broke", "check the network and any proxy, and run again", True
