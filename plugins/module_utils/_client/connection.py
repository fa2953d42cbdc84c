"""Decides which cluster a task means, and as whom."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ansible.module_utils.parsing.convert_bool import boolean

from .._input.failure import Failure
from .._input.names import is_loopback
from .._objects.resources import without_keys
from .kubeconfig import KubeContext, load_context, material
from .network import proxy_for

CONNECTION_OPTIONS: dict[str, dict[str, Any]] = {
    "kubeconfig": {"type": "raw"},
    "context": {"type": "str"},
    "host": {"type": "str"},
    "api_key": {"type": "str", "no_log": True},
    "ca_cert": {"type": "path", "aliases": ["ssl_ca_cert"]},
    "client_cert": {"type": "path", "aliases": ["cert_file"]},
    "client_key": {"type": "path", "aliases": ["key_file"], "no_log": False},
    "validate_certs": {"type": "bool", "aliases": ["verify_ssl"]},
    "plain_http": {"type": "bool"},
    "proxy": {"type": "str"},
    "no_proxy": {"type": "str"},
    "impersonate_user": {"type": "str"},
    "impersonate_groups": {"type": "list", "elements": "str"},
}
PATH_OPTIONS = ("kubeconfig", "ca_cert", "ssl_ca_cert", "client_cert", "cert_file", "client_key", "key_file")
SERVICE_ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_USER_FIELDS = {"api_key": "token", "client_cert": "client-certificate", "client_key": "client-key"}
_IMPERSONATION_FIELDS = ("as", "as-groups", "as-uid", "as-user-extra")


def resolve(params: Mapping[str, Any], environ: Mapping[str, str]) -> KubeContext:
    """Fold the task's options and the environment into one kubeconfig context."""
    given = _given_options(params)
    options = {**_usable_variables(given, _auth_variables(environ)), **given}
    base = _base_context(options, environ)
    return KubeContext(_cluster(base.cluster, options, environ), _user(base.user, options), base.user_location)


def _cluster(base: Mapping[str, Any], options: dict[str, Any], environ: Mapping[str, str]) -> dict[str, Any]:
    cluster = {**base, "server": _server_url(options.get("host") or base.get("server"))}
    if "ca_cert" in options:
        cluster.update({"certificate-authority": options["ca_cert"], "certificate-authority-data": None})
        cluster.pop("insecure-skip-tls-verify", None)
    if "validate_certs" in options:
        cluster["insecure-skip-tls-verify"] = not options["validate_certs"]
    cluster["proxy-url"] = proxy_for(cluster, options, environ)
    is_local = all(map(is_loopback, filter(None, (cluster["server"], cluster["proxy-url"]))))
    if cluster["server"].lower().startswith("http:") and not (is_local or options.get("plain_http")):
        raise Failure(
            f"{cluster['server']} is reached without TLS, so tokens and Secrets would travel in clear; "
            "use https://, or to allow that, set plain_http: true in the connection"
        )
    return cluster


def _user(base: Mapping[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    user = dict(base)
    if _has_credentials(options):
        # The server prefers a certificate to a token, so the kubeconfig's credentials must not stay beside the task's.
        user = {field: options[name] for name, field in _USER_FIELDS.items() if name in options}
        user.update({field: base[field] for field in _IMPERSONATION_FIELDS if field in base})
    if "impersonate_user" in options:
        user.update({**dict.fromkeys(_IMPERSONATION_FIELDS), "as": options["impersonate_user"]})
    if "impersonate_groups" in options:
        user["as-groups"] = options["impersonate_groups"]
    return user


def _has_credentials(options: Mapping[str, Any]) -> bool:
    return any(name in options for name in _USER_FIELDS)


def _given_options(params: Mapping[str, Any]) -> dict[str, Any]:
    if params.get("kubeconfig") in ("", [], {}):
        raise Failure("kubeconfig is empty; leave it out to use the environment's cluster")
    return {name: params[name] for name in CONNECTION_OPTIONS if params.get(name) not in (None, "", [])}


def _usable_variables(given: Mapping[str, Any], ambient: dict[str, Any]) -> dict[str, Any]:
    """Return the environment's options that fit the task's, so that no credential reaches another cluster."""
    if _overrules_ambient_host(given, ambient) or "kubeconfig" in given:
        return _for_another_cluster(given, ambient)
    if _has_credentials(given):
        ambient = without_keys(ambient, _USER_FIELDS)
    if "host" in given and "context" not in given and "host" not in ambient:
        return _with_kubeconfig_set_aside(ambient)
    return ambient


def _overrules_ambient_host(given: Mapping[str, Any], ambient: Mapping[str, Any]) -> bool:
    if "host" not in ambient:
        return False
    if "host" in given:
        return _server_url(given["host"]) != _server_url(ambient["host"])
    return "context" in given


def _for_another_cluster(given: Mapping[str, Any], ambient: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the proxy, and for a task that names only a context the kubeconfig in which to find it."""
    names_only_context = "kubeconfig" not in given and "host" not in given
    usable = ("proxy", "no_proxy", "kubeconfig") if names_only_context else ("proxy", "no_proxy")
    return {name: value for name, value in ambient.items() if name in usable}


def _with_kubeconfig_set_aside(ambient: Mapping[str, Any]) -> dict[str, Any]:
    """Rename the kubeconfig and its context, so that only `_ambient_context_of_host` uses them."""
    return {f"ambient_{name}" if name in ("kubeconfig", "context") else name: ambient[name] for name in ambient}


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


def _base_context(options: dict[str, Any], environ: Mapping[str, str]) -> KubeContext:
    """Return the context on top of which the other options go."""
    context = options.get("context")
    if "kubeconfig" in options:
        found = load_context(options["kubeconfig"], context, must_exist=True)
        if found is None:
            raise Failure("the kubeconfig is empty; give one that has a cluster and a context")
        return found
    default = options.get("ambient_kubeconfig") or environ.get("KUBECONFIG") or "~/.kube/config"
    if "host" in options and not context:
        return _ambient_context_of_host(default, options) or KubeContext({}, {})
    found = load_context(default, context, must_exist=bool(context))
    if found is None and not context:
        found = _in_cluster(environ)
    if found is None:
        raise Failure(f"no cluster is configured: {default} is missing or empty. Set kubeconfig, or host and api_key")
    return found


def _ambient_context_of_host(kubeconfig: str, options: Mapping[str, Any]) -> KubeContext | None:
    """Return the ambient context, if `host` is its own server and the task has no credentials."""
    if _has_credentials(options):
        return None
    found = load_context(kubeconfig, options.get("ambient_context"), must_exist=False)
    return found if found and _server_url(found.cluster.get("server")) == _server_url(options["host"]) else None


def _in_cluster(environ: Mapping[str, str]) -> KubeContext | None:
    host = environ.get("KUBERNETES_SERVICE_HOST")
    port = environ.get("KUBERNETES_SERVICE_PORT")
    token = SERVICE_ACCOUNT_FOLDER / "token"
    if not (host and port and token.exists()):
        return None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    authority = str(SERVICE_ACCOUNT_FOLDER / "ca.crt")
    return KubeContext({"server": server, "certificate-authority": authority}, {"tokenFile": str(token)})


def _server_url(host: object) -> str:
    url = str(host or "").strip().rstrip("/")
    url = url if "://" in url else f"https://{url}"
    # ansible-operator repeats its kubeconfig's user name here.
    url = re.sub(r"^http://[-\w=]+@", "http://", url)
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or any(character in url for character in "@?# \t\n"):
        raise Failure("the API server's address must have the form https://HOST[:PORT][/PATH]")
    return url


def cluster_ids(context: KubeContext) -> tuple[str, ...]:
    """Return the server's URL, and then a hash of its CA. Connections that share either may be to one cluster."""
    url = context.cluster["server"]
    authority = material(context.cluster, "certificate-authority")
    if not authority:
        return (url,)
    # A gateway serves many clusters under one CA, each at a path of its own.
    return url, hashlib.sha256(b"".join(authority.split())).hexdigest() + urlsplit(url).path
