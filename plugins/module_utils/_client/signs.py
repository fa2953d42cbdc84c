"""Tells, without a request, whether two connections may lead to one cluster."""

from __future__ import annotations

import hashlib
from urllib.parse import urlsplit

from .kubeconfig import Context
from .material import material


def cluster_signs(context: Context) -> tuple[str, ...]:
    """Return the server's URL, and then a sign of its CA. Connections that share either may be to one cluster."""
    url, authority = context.cluster["server"], material(context.cluster, "certificate-authority")
    if not authority:
        return (url,)
    # A gateway serves many clusters under one CA, each at a path of its own.
    return url, hashlib.sha256(b"".join(authority.split())).hexdigest() + urlsplit(url).path
