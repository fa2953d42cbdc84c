"""Decides which cluster a task means, and as whom."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ansible.module_utils.parsing.convert_bool import boolean

from .._failure import Failure
from .kubeconfig import Context, load_context

CONNECTION_OPTIONS: dict[str, dict[str, Any]] = {
    "kubeconfig": {"type": "raw"},
    "context": {"type": "str"},
    "host": {"type": "str"},
    "api_key": {"type": "str", "no_log": True},
    "ca_cert": {"type": "path", "aliases": ["ssl_ca_cert"]},
    "client_cert": {"type": "path", "aliases": ["cert_file"]},
    "client_key": {"type": "path", "aliases": ["key_file"], "no_log": False},
    "validate_certs": {"type": "bool", "aliases": ["verify_ssl"]},
    "proxy": {"type": "str"},
    "no_proxy": {"type": "str"},
    "impersonate_user": {"type": "str"},
    "impersonate_groups": {"type": "list", "elements": "str"},
}
PATH_OPTIONS = ("kubeconfig", "ca_cert", "ssl_ca_cert", "client_cert", "cert_file", "client_key", "key_file")
SERVICE_ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_USER_FIELDS = {"api_key": "token", "client_cert": "client-certificate", "client_key": "client-key"}
_IMPERSONATION_FIELDS = ("as", "as-groups", "as-uid", "as-user-extra")


def resolve(params: Mapping[str, Any], environ: Mapping[str, str]) -> Context:
    """Fold the task's options and the environment into one kubeconfig context."""
    options = _with_environment({name: params.get(name) for name in CONNECTION_OPTIONS}, environ)
    cluster, user = (dict(entry) for entry in _base_context(options, environ))

    cluster["server"] = _server_url(options.get("host") or cluster.get("server"))
    if "ca_cert" in options:
        cluster.update({"certificate-authority": options["ca_cert"], "certificate-authority-data": None})
        cluster.pop("insecure-skip-tls-verify", None)
    if "validate_certs" in options:
        cluster["insecure-skip-tls-verify"] = not options["validate_certs"]
    cluster["proxy-url"] = _proxy_for(cluster, options, environ)

    # The server prefers a certificate to a token, so the kubeconfig's credentials must not stay beside the task's.
    if own := {field: options[name] for name, field in _USER_FIELDS.items() if name in options}:
        user = {**own, **{field: user[field] for field in _IMPERSONATION_FIELDS if field in user}}
    if "impersonate_user" in options:
        user = {**user, **dict.fromkeys(_IMPERSONATION_FIELDS), "as": options["impersonate_user"]}
    if "impersonate_groups" in options:
        user["as-groups"] = options["impersonate_groups"]
    return Context(cluster, user)


def _with_environment(task: dict[str, Any], environ: Mapping[str, str]) -> dict[str, Any]:
    if task["kubeconfig"] in ("", [], {}):
        raise Failure("kubeconfig is empty; leave it out to use the environment's cluster")
    given = {name: value for name, value in task.items() if value not in (None, "", [])}
    ambient = _auth_variables(environ)
    names_other_host = "host" in ambient and (
        _server_url(given["host"]) != _server_url(ambient["host"]) if "host" in given else "context" in given
    )
    if "kubeconfig" in given or names_other_host:
        usable = (
            ("proxy", "no_proxy") if "kubeconfig" in given or "host" in given else ("proxy", "no_proxy", "kubeconfig")
        )
        ambient = {name: value for name, value in ambient.items() if name in usable}
    elif "host" in given and "context" not in given and "host" not in ambient:
        # An ambient kubeconfig lends its credentials only to its own server: see _base_context.
        ambient = {f"ambient_{name}" if name in ("kubeconfig", "context") else name: ambient[name] for name in ambient}
    if given.keys() & _USER_FIELDS.keys():
        ambient = {name: value for name, value in ambient.items() if name not in _USER_FIELDS}
    return {**ambient, **given}


def _auth_variables(environ: Mapping[str, str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, spec in CONNECTION_OPTIONS.items():
        for variable in (f"K8S_AUTH_{spelling.upper()}" for spelling in (name, *spec.get("aliases", ()))):
            if name not in found and environ.get(variable):
                found[name] = _convert(environ[variable], spec["type"], variable)
    return found


def _convert(text: str, kind: str, variable: str) -> object:
    if kind == "list":
        return [item.strip() for item in text.split(",")]
    if kind == "bool":
        try:
            return boolean(text)
        except TypeError:
            raise Failure(f"{variable} must be true or false") from None
    return str(Path(text).expanduser()) if kind == "path" else text


def _base_context(options: dict[str, Any], environ: Mapping[str, str]) -> Context:
    context = options.get("context")
    if "kubeconfig" in options:
        found = load_context(options["kubeconfig"], context, must_exist=True)
        if found is None:
            raise Failure("the kubeconfig is empty")
        return found
    default = options.get("ambient_kubeconfig") or environ.get("KUBECONFIG") or "~/.kube/config"
    if "host" in options and not context:
        has_credentials = options.keys() & _USER_FIELDS.keys()
        found = None if has_credentials else load_context(default, options.get("ambient_context"), must_exist=False)
        is_same_server = found and _server_url(found.cluster.get("server")) == _server_url(options["host"])
        return found if found and is_same_server else Context({}, {})
    found = load_context(default, context, must_exist=bool(context)) or (None if context else _in_cluster(environ))
    if found is None:
        raise Failure(f"no cluster is configured: {default} is missing or empty. Set kubeconfig, or host and api_key")
    return found


def _in_cluster(environ: Mapping[str, str]) -> Context | None:
    host, port = environ.get("KUBERNETES_SERVICE_HOST"), environ.get("KUBERNETES_SERVICE_PORT")
    token = SERVICE_ACCOUNT_FOLDER / "token"
    if not (host and port and token.exists()):
        return None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    authority = str(SERVICE_ACCOUNT_FOLDER / "ca.crt")
    return Context({"server": server, "certificate-authority": authority}, {"tokenFile": str(token)})


def _server_url(host: object) -> str:
    url = str(host or "").strip().rstrip("/")
    url = url if "://" in url else f"https://{url}"
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or any(character in url for character in "@?# \t\n"):
        raise Failure("the API server's address must have the form https://HOST[:PORT][/PATH]")
    return url


def _proxy_for(cluster: dict[str, Any], options: dict[str, Any], environ: Mapping[str, str]) -> str | None:
    server = urlsplit(cluster["server"])
    proxy, exceptions = options.get("proxy") or cluster.get("proxy-url"), options.get("no_proxy", "")
    if not proxy:
        proxy = environ.get(f"{server.scheme.upper()}_PROXY") or environ.get(f"{server.scheme}_proxy")
        ambient = environ.get("NO_PROXY") or environ.get("no_proxy", "")
        exceptions = f"{exceptions},{ambient},localhost,127.0.0.0/8,::1"
    entries = filter(None, (entry.strip().lower() for entry in exceptions.split(",")))
    if not proxy or any(_is_exempt(server.hostname or "", server.netloc.lower(), entry) for entry in entries):
        return None
    return str(proxy if "://" in proxy else f"http://{proxy}")


def _is_exempt(host: str, host_and_port: str, entry: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        suffix = "." + entry.lstrip("*.")
        return entry == "*" or f".{host}".endswith(suffix) or f".{host_and_port}".endswith(suffix)
