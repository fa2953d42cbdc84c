"""Decides, as kubectl does, whether a kubeconfig's user logs in through an exec plugin or an auth provider."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from ansible.module_utils.basic import missing_required_lib

from ..._failure import Failure
from ..kubeconfig import Context
from .exec_plugin import plugin_login
from .login import Login, cached_login
from .oidc import oidc_login


def provided_login(context: Context, timeout: float, rejected: Login | None) -> Login:
    """Return a login without fields for a user who needs none."""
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
