"""Credentials from exec plugins and auth providers, through the `kubernetes` package.

It is imported only here and on demand, because importing it takes longer than five converged tasks.
"""

from __future__ import annotations

import inspect
import re
from typing import Any

from ansible.module_utils.basic import missing_required_lib

from .._failure import Failure
from .._input.text import to_base64
from .kubeconfig import Context


def provided_credentials(context: Context) -> dict[str, str]:
    """Return the kubeconfig `user` fields that the context's plugin supplies, if it needs one."""
    if context.user.get("token") or context.user.get("tokenFile"):
        return {}
    try:
        if context.user.get("exec"):
            return _run_plugin(context)
        if context.user.get("auth-provider"):
            return _ask_auth_provider(context)
    except ImportError:
        raise Failure(missing_required_lib("kubernetes")) from None
    return {}


def _run_plugin(context: Context) -> dict[str, str]:
    from kubernetes.config.exec_provider import ExecProvider
    from kubernetes.config.kube_config import ConfigNode

    plugin = context.user["exec"]
    arguments: dict[str, Any] = {"cwd": None}
    if "cluster" in inspect.signature(ExecProvider).parameters:
        arguments["cluster"] = ConfigNode("cluster", {key: value for key, value in context.cluster.items() if value})
    subject = f"the kubeconfig's exec plugin {plugin.get('command')}"
    try:
        status = ExecProvider(ConfigNode("exec", plugin), **arguments).run()
    except OSError as error:
        raise Failure(f"{subject} cannot be run: {error.strerror}; install it, or correct its path") from None
    except Exception as error:
        # The SDK's message quotes the plugin's output, which may hold a credential.
        code = re.search(r"process returned (-?\d+)", str(error))
        outcome = f"exited with {code[1]}" if code else "gave no valid ExecCredential"
        raise Failure(f"{subject} {outcome}; run it by hand to see why") from None
    provided = _user_fields(status or {})
    if not provided:
        raise Failure(f"{subject} gave neither a token nor a client certificate; run it by hand to see why")
    return provided


def _user_fields(status: dict[str, str]) -> dict[str, str]:
    """Return an ExecCredential's status as a kubeconfig's `user` has it."""
    pem_fields = {"client-certificate-data": "clientCertificateData", "client-key-data": "clientKeyData"}
    fields = {field: to_base64(status[key].encode()) for field, key in pem_fields.items() if status.get(key)}
    return {**fields, "token": status["token"]} if status.get("token") else fields


def _ask_auth_provider(context: Context) -> dict[str, str]:
    from kubernetes.client import Configuration
    from kubernetes.config import load_kube_config_from_dict

    provider = context.user["auth-provider"]
    config = {
        "clusters": [{"name": "it", "cluster": {"server": context.cluster["server"]}}],
        "users": [{"name": "it", "user": {"auth-provider": provider}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    loaded = Configuration()
    try:
        load_kube_config_from_dict(config, "it", client_configuration=loaded, persist_config=False)
        return {"token": next(iter(loaded.api_key.values()))}
    except Exception:
        raise Failure(f"the kubeconfig's auth-provider {provider.get('name')} gave no token; log in again") from None
