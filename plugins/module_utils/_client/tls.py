"""Turns a kubeconfig's certificates and keys into a TLS context. No key is written to a named file."""

from __future__ import annotations

import ssl
from collections.abc import Iterable
from typing import Any

from .._failure import Failure
from .kubeconfig import material
from .nameless_file import path_to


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
    certificate, key = material(user, "client-certificate"), material(user, "client-key")
    if not (certificate or key):
        return
    with path_to(certificate) as certificate_path, path_to(key or certificate) as key_path:
        try:
            tls.load_cert_chain(certificate_path, key_path, password="")
        except ssl.SSLError:
            fault = "the client certificate and key are not a matching, unencrypted PEM pair"
            raise Failure(f"{fault}; check client_cert and client_key, or the kubeconfig's user") from None
