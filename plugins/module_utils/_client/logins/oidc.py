"""The auth provider `oidc`: uses the kubeconfig's ID token, and when that is over, gets another and saves it."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Callable
from typing import Any

from ..._failure import Failure, about
from ..kubeconfig import Origin
from .issuer import refreshed_tokens
from .login import Login, cached_login
from .token_store import opened_store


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
    tokens = {"refresh-token": str(refresh_token), **refreshed_tokens(config, str(refresh_token), timeout)}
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
        expires = float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")).get("exp", math.inf))
    except (AttributeError, IndexError, TypeError, ValueError):
        expires = 0
    return Login({"token": token}, expires)
