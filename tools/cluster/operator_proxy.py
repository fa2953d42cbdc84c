"""A stand-in for the proxy that ansible-operator runs Ansible behind, in front of the real API server."""

import base64
import http.client
import json
import re
import socket
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

from tools.cluster.control_plane import MASTERS, ControlPlane
from tools.cluster.faults import Request
from tools.cluster.loopback_server import LOOPBACK, LoopbackServer
from tools.cluster.relay import Relay, Response

_RESOURCE_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/(?P<namespace>[^/]+))?/[^/]+(?P<name>/[^/]+)?")
_MOST_REQUESTS = 1000


class OperatorProxy:
    """Serves plain HTTP while its `with` block runs. Every request reaches the API server as `user`.

    A POST whose user name is a resource gets that resource as an owner. Reads are answered as from a cache, which
    ignores `Accept` and paging, and leaves field selectors and missing objects to the API server. While `lags` is
    true, the cache repeats its earlier answers.
    """

    def __init__(self, control_plane: ControlPlane, *, user: str = "admin", groups: Iterable[str] = MASTERS) -> None:
        self.lags = False
        self.requests: list[Request] = []
        self._cache: dict[str, Response] = {}
        self._port = control_plane.port
        self._tls = control_plane.tls_context_for(user, tuple(groups))

    def __enter__(self) -> Self:
        self._server = LoopbackServer(self._serve)
        self.url = f"http://{LOOPBACK}:{self._server.port}"
        return self

    def __exit__(self, *_: object) -> None:
        self._server.close()

    def kubeconfig_for(self, resource: dict[str, Any]) -> dict[str, Any]:
        """Return the kubeconfig with which the operator reconciles `resource`."""
        metadata = resource["metadata"]
        owner = {"apiVersion": resource["apiVersion"], "kind": resource["kind"], "name": metadata["name"]}
        owner.update(uid=metadata["uid"], Namespace=metadata["namespace"])
        name = base64.urlsafe_b64encode(json.dumps(owner).encode()).decode()
        cluster = {"server": self.url.replace("//", f"//{name}@"), "insecure-skip-tls-verify": True}
        return {
            "clusters": [{"name": "proxy", "cluster": cluster}],
            "users": [{"name": "proxy", "user": {"username": name, "password": "unused"}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "current-context": "proxy",
        }

    def _serve(self, client: socket.socket) -> None:
        with closing(http.client.HTTPSConnection(LOOPBACK, self._port, context=self._tls)) as upstream:
            relay = Relay(client, upstream)
            with closing(relay.incoming()) as incoming:
                for parts in incoming:
                    request = Request(len(self.requests), *parts)
                    self.requests.append(request)
                    if response := self._answer(request, relay):
                        relay.send(response)

    def _answer(self, request: Request, relay: Relay) -> Response | None:
        if request.index > _MOST_REQUESTS:
            return Response.failure(400, "BadRequest", "the client is going round in circles")
        headers = {name: value for name, value in request.headers.items() if name != "Authorization"}
        place = _RESOURCE_PATH.fullmatch(urlsplit(request.path).path)
        body = request.body
        if place and request.method == "POST" and "Authorization" in request.headers:
            body = _with_owner(body, request.headers["Authorization"], place["namespace"])
        is_cacheable = place and request.method == "GET" and "fieldSelector" not in request.query
        if is_cacheable and (cached := self._from_cache(request, relay, is_list=not place["name"])):
            return cached
        return relay.forward(replace(request, headers=headers, body=body), stream_watch=True)

    def _from_cache(self, request: Request, relay: Relay, *, is_list: bool) -> Response | None:
        labels = {"labelSelector": request.query.get("labelSelector", [""])[0]}
        if labels["labelSelector"] and "=" not in labels["labelSelector"]:
            return None
        path = f"{urlsplit(request.path).path}?{urlencode(labels)}"
        if not (self.lags and path in self._cache):
            answer = relay.forward(replace(request, path=path, headers={}), stream_watch=False)
            if answer.status != HTTPStatus.OK:
                return None
            found = json.loads(answer.body) | ({"metadata": {"continue": "continue-not-supported"}} if is_list else {})
            self._cache[path] = replace(answer, body=json.dumps(found, indent=2).encode())
        return self._cache[path]


def _with_owner(body: bytes, authorization: str, namespace: str | None) -> bytes:
    user = base64.b64decode(authorization.removeprefix("Basic ")).partition(b":")[0]
    owner, created = json.loads(base64.urlsafe_b64decode(user)), json.loads(body)
    if owner.pop("Namespace") == namespace:
        created["metadata"].setdefault("ownerReferences", []).append(owner)
    return json.dumps(created).encode()
