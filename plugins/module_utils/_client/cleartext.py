"""Notices a connection that leaves this machine without TLS."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit


def cleartext_warning(cluster: Mapping[str, Any]) -> str:
    server = cluster["server"]
    if urlsplit(server).scheme != "http" or all(map(_is_loopback, filter(None, (server, cluster.get("proxy-url"))))):
        return ""
    return f"{server} is reached without TLS, so any token and the data of Secrets travel in clear; use https://"


def _is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
