"""Turns a kubeconfig context into request headers and a TLS context, for the modules and the event source."""

from __future__ import annotations

import os
import re
import ssl
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple
from urllib.parse import quote

from ansible.module_utils.basic import missing_required_lib

from ..._failure import Failure
from ..._input.text import decode, to_base64
from ..kubeconfig import Context, read_file
from ..tls import tls_context
from .exec_plugin import plugin_login
from .login import Login, cached_login
from .oidc import oidc_login


class Credentials(NamedTuple):
    headers: list[tuple[str, str]]
    tls: ssl.SSLContext
    login: Login
    warnings: list[str]


def can_be_renewed(context: Context) -> bool:
    return any(context.user.get(source) for source in ("exec", "auth-provider", "tokenFile"))


def load_credentials(context: Context, timeout: float, rejected: Credentials | None = None) -> Credentials:
    """Log in if need be, within `timeout` seconds. The login behind `rejected` is not used again."""
    login = _provided_login(context, timeout, rejected.login if rejected else None)
    user = {**context.user, **login.fields}
    headers = [*_authorization(user), *_impersonation(user)]
    if any(re.search(r"[\x00-\x1f\x7f]", value) for _, value in headers):
        raise Failure("the token or the name to impersonate holds a line break or another control character; remove it")
    warnings = [login.warning] if login.warning else []
    return Credentials(headers, tls_context(context.cluster, user), login, warnings)


def _authorization(user: dict[str, Any]) -> Iterator[tuple[str, str]]:
    # As for kubectl, the token stands in for a file that is not there.
    uses_file = user.get("tokenFile") and (os.path.exists(user["tokenFile"]) or not user.get("token"))
    token = read_file(user["tokenFile"], "tokenFile") if uses_file else user.get("token")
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


def _provided_login(context: Context, timeout: float, rejected: Login | None) -> Login:
    """Log in through the exec plugin or auth provider that kubectl would use. Without one, the login has no fields."""
    user = context.user
    if user.get("token") or user.get("tokenFile"):
        return Login({})
    if user.get("exec"):
        has_own = user.get("username") or (_has(user, "client-certificate") and _has(user, "client-key"))
        return Login({}) if has_own else plugin_login(context, timeout, rejected)
    provider = user.get("auth-provider")
    if not provider:
        return Login({})
    if not (isinstance(provider, dict) and isinstance(provider.get("config") or {}, dict)):
        raise Failure("the kubeconfig's auth-provider must be a mapping with a name and a config")
    if provider.get("name") == "oidc":
        return oidc_login(provider.get("config") or {}, context.user_origin, timeout, rejected)
    server = context.cluster["server"]
    return cached_login([server, provider], lambda _previous: _ask_library(server, provider), rejected)


def _has(user: dict[str, Any], field: str) -> bool:
    return bool(user.get(field) or user.get(f"{field}-data"))


def _ask_library(server: str, provider: dict[str, Any]) -> Login:
    try:
        # Only now, because importing it takes longer than five converged tasks.
        from kubernetes.client import Configuration
        from kubernetes.config import load_kube_config_from_dict
    except ImportError:
        raise Failure(missing_required_lib("kubernetes")) from None

    config = {
        "clusters": [{"name": "it", "cluster": {"server": server}}],
        # It writes the token into what it is given.
        "users": [{"name": "it", "user": {"auth-provider": deepcopy(provider)}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    loaded = Configuration()
    try:
        load_kube_config_from_dict(config, "it", client_configuration=loaded, persist_config=False)
        return Login({"token": next(iter(loaded.api_key.values()))})
    except Exception:
        raise Failure(f"the kubeconfig's auth-provider {provider.get('name')} gave no token; log in again") from None
