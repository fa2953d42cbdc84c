"""The auth provider `oidc`: uses the kubeconfig's ID token, and when that is over, gets another and saves it."""

from __future__ import annotations

import json
import math
import os
import re
import ssl
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from urllib.parse import quote_plus, urlencode

from ..._failure import Failure, about
from ..._input.text import jwt_claims, to_base64
from ..._libraries import required
from ..kubeconfig import Origin
from ..pool_manager import network_fault, pool_manager, proxy_for
from ..tls import tls_context
from .login import Login, cached_login
from .token_store import opened_store

with required("urllib3"):
    import urllib3

_TOKENS = {"id-token": "id_token", "refresh-token": "refresh_token"}


def oidc_login(config: dict[str, Any], origin: Origin | None, timeout: float, rejected: Login | None) -> Login:
    def log_in(previous: Login | None) -> Login:
        with about("the kubeconfig's auth-provider oidc"), opened_store(origin) as store:
            # Another process may have spent the refresh token since the kubeconfig was read.
            current = store.read() or config
            if (stored := _login(current)).is_usable(rejected):
                return stored
            return _refresh(current, previous.unsaved_refresh_token if previous else "", store.save, timeout)

    return cached_login([str(origin), config], log_in, rejected)


def _refresh(config: dict[str, Any], unsaved: str, save: Callable[[dict[str, str]], None], timeout: float) -> Login:
    refresh_token = unsaved or config.get("refresh-token")
    if not refresh_token:
        raise Failure("its id-token is no longer valid, and it has no refresh-token; log in again")
    tokens = {"refresh-token": str(refresh_token), **_refreshed_tokens(config, str(refresh_token), timeout)}
    login = _login(tokens)
    try:
        save(tokens)
    except Failure as failure:
        if tokens["refresh-token"] != config.get("refresh-token"):
            warning = f"the OIDC issuer replaced the refresh token, and {failure}; log in again after this run"
            login = login._replace(unsaved_refresh_token=tokens["refresh-token"], warning=warning)
    if "id-token" not in tokens:
        raise Failure("the issuer gave no id_token; log in again, with the scope openid")
    return login


def _login(config: dict[str, Any]) -> Login:
    token = str(config.get("id-token") or "")
    try:
        expires = float(jwt_claims(token).get("exp", math.inf))
    except (AttributeError, TypeError, ValueError):
        expires = 0
    return Login({"token": token}, expires)


def _refreshed_tokens(config: dict[str, Any], refresh_token: str, timeout: float) -> dict[str, str]:
    """Trade the refresh token for new tokens, named as in `config`. The issuer's certificate is always verified."""
    if not (config.get("idp-issuer-url") and config.get("client-id")):
        raise Failure("it needs idp-issuer-url and client-id")
    issuer = str(config["idp-issuer-url"]).rstrip("/")
    trust = {field: config.get(f"idp-{field}") for field in ("certificate-authority", "certificate-authority-data")}
    tls = tls_context(trust, {})
    status, metadata = _ask(f"{issuer}/.well-known/openid-configuration", tls, timeout)
    if not metadata.get("token_endpoint"):
        raise Failure(f"the issuer {issuer} answered {status}, and named no token_endpoint; check idp-issuer-url")

    for headers, fields in _client_logins(str(config["client-id"]), str(config.get("client-secret") or "")):
        form = {"grant_type": "refresh_token", "refresh_token": refresh_token, **fields}
        status, answer = _ask(str(metadata["token_endpoint"]), tls, timeout, headers, form)
        if status == HTTPStatus.OK:
            return {name: str(answer[key]) for name, key in _TOKENS.items() if answer.get(key)}
        if answer.get("error") == "invalid_grant":
            break
    # Only the code, since a description may quote the token.
    code = f" {answer['error']}" if re.fullmatch(r"[a-z_]{1,30}", str(answer.get("error", ""))) else ""
    raise Failure(f"the issuer {issuer} answered {status}{code} to the refresh token; log in again")


def _client_logins(client: str, secret: str) -> list[tuple[dict[str, str], dict[str, str]]]:
    """Return the headers and form fields of both ways to name the client, since issuers differ in which they take."""
    basic = {"Authorization": "Basic " + to_base64(f"{quote_plus(client)}:{quote_plus(secret)}".encode())}
    if secret:
        return [(basic, {}), ({}, {"client_id": client, "client_secret": secret})]
    return [({}, {"client_id": client}), (basic, {})]


def _ask(
    url: str,
    tls: ssl.SSLContext,
    timeout: float,
    headers: dict[str, str] | None = None,
    form: dict[str, str] | None = None,
) -> tuple[int, dict[str, Any]]:
    if not url.startswith("https://"):
        raise Failure("the issuer and its token_endpoint must have https:// addresses")
    server = {"server": url, "proxy-url": proxy_for({"server": url}, {}, os.environ)}
    content = {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
    try:
        with pool_manager(server, tls, 1, timeout) as connections:
            response = connections.request(
                "POST" if form else "GET",
                url,
                body=urlencode(form) if form else None,
                headers={"Accept": "application/json", **content, **(headers or {})},
                redirect=False,
            )
    except urllib3.exceptions.HTTPError as error:
        reason = network_fault(error, timeout).reason
        raise Failure(f"cannot reach {url}: {reason}; check idp-issuer-url and idp-certificate-authority") from None
    try:
        answer = json.loads(response.data)
    except ValueError:
        answer = None
    return response.status, answer if isinstance(answer, dict) else {}
