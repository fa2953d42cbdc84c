"""What tells a cluster from the others, whatever its address."""

from __future__ import annotations

from http import HTTPStatus

from .._client.api import Api
from .._client.errors import Refusal
from .._failure import about
from .._objects.resources import NAMESPACE


def cluster_uid(api: Api) -> str | None:
    """Return the uid of kube-system, or None if these credentials may not read it."""
    ref = NAMESPACE.named("kube-system")
    with about(ref):
        try:
            live = api.get(ref)
        except Refusal as refusal:
            if refusal.code != HTTPStatus.FORBIDDEN:
                raise
            return None
    return str(live["metadata"]["uid"]) if live else None
