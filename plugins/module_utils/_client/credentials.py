"""Turns a kubeconfig context into request headers and a TLS context. No key is written to a named file."""

from __future__ import annotations

import os
import re
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from .._failure import Failure, about
from .._input.text import decode, from_base64, to_base64
from .kubeconfig import LONGEST_PLAUSIBLE_PATH, Context
from .providers import provided_credentials


class Credentials(NamedTuple):
    headers: list[tuple[str, str]]
    tls: ssl.SSLContext


def can_be_renewed(context: Context) -> bool:
    return any(context.user.get(source) for source in ("exec", "auth-provider", "tokenFile"))


def load_credentials(context: Context) -> Credentials:
    user = {**context.user, **provided_credentials(context)}
    headers = [*_authorization(user), *_impersonation(user)]
    if any(re.search(r"[\x00-\x1f\x7f]", value) for _, value in headers):
        raise Failure("the token or the name to impersonate holds a line break or another control character; remove it")
    # http.client sends header text as Latin-1, and the server reads it as UTF-8.
    return Credentials(
        [(name, value.encode().decode("latin-1")) for name, value in headers], _tls(context.cluster, user)
    )


def _authorization(user: dict[str, Any]) -> Iterator[tuple[str, str]]:
    token = _read_file(user["tokenFile"], "tokenFile") if user.get("tokenFile") else user.get("token")
    if token:
        text = decode(token if isinstance(token, bytes) else str(token)).strip()
        yield "Authorization", f"Bearer {re.sub(r'(?i)^bearer +', '', text)}"
    elif user.get("username"):
        yield "Authorization", "Basic " + to_base64(f"{user['username']}:{user.get('password', '')}".encode())


def _impersonation(user: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if not user.get("as"):
        if user.get("as-groups"):
            raise Failure("impersonate_groups needs impersonate_user")
        return
    yield "Impersonate-User", str(user["as"])
    if user.get("as-uid"):
        yield "Impersonate-Uid", str(user["as-uid"])
    for group in user.get("as-groups") or ():
        yield "Impersonate-Group", str(group)
    for key, values in (user.get("as-user-extra") or {}).items():
        for value in values:
            yield f"Impersonate-Extra-{quote(key, safe='')}", str(value)


def _tls(cluster: dict[str, Any], user: dict[str, Any]) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 it rejects cluster CAs that kubectl accepts.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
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
    with _nameless_file(certificate) as certificate_path, _nameless_file(key or certificate) as key_path:
        try:
            tls.load_cert_chain(certificate_path, key_path, password="")
        except ssl.SSLError:
            fault = "the client certificate and key are not a matching, unencrypted PEM pair"
            raise Failure(f"{fault}; check client_cert and client_key, or the kubeconfig's user") from None


def material(entry: dict[str, Any], field: str) -> bytes:
    if entry.get(f"{field}-data"):
        with about(f"the kubeconfig's {field}-data"):
            return from_base64(entry[f"{field}-data"])
    return _read_file(entry[field], field) if entry.get(field) else b""


def _read_file(path: str, what: str) -> bytes:
    if "-----BEGIN" in path or (len(path) > LONGEST_PLAUSIBLE_PATH and not os.path.exists(path)):
        raise Failure(f"the {what} must be the path of a file, not its content")
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Failure(f"cannot read the {what} {path}: {error.strerror}") from None


@contextmanager
def _nameless_file(content: bytes) -> Iterator[str]:
    """Yield a path to `content`, for OpenSSL. The file disappears with the process, however that ends."""
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("credential"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
