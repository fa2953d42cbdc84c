"""Decides whether the API server is reached through a proxy."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

_LOOPBACK = "localhost,127.0.0.0/8,::1"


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
