"""The cluster as `helm` sees it: a server on loopback that relays reads, and nothing else, over the item's connection.

So `helm` holds no credential, cannot write, and in check mode sees what earlier items would have made.
"""

from __future__ import annotations

import json
import re
import secrets
import threading
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..._client.errors import Refusal, why_unknown
from ..._client.view import View
from ..._input.failure import Failure
from ..._objects.resources import CRD, SECRET, Object, Ref, dig

_JSON = "application/json"
_NAMESPACE_IN_PATH = re.compile(r"/namespaces/([^/]+)/")
_SECRET_PATH = re.compile(r"/api/v1/namespaces/([^/]+)/secrets/([^/]+)")


class Answer(NamedTuple):
    code: int
    content_type: str
    body: bytes


class Overrides(NamedTuple):
    """Where Helm is to see something other than the cluster has. Objects are named by their paths."""

    # Helm's records of the release.
    revisions: Sequence[Object] = ()
    # They answer for objects that are missing.
    if_missing: Mapping[str, Object] = {}
    # Helm is told that these do not exist.
    not_found: Container[str] = ()


class Gateway:
    """Each path is read once, so that two renders see one cluster."""

    def __init__(self, api: View) -> None:
        self._api = api
        self._predicted = {ref.path: each for ref, each in api.predictions().items()}
        self._crds = [each for ref, each in api.predictions().items() if each and ref.resource == CRD]
        self._answers: dict[tuple[str, str], Answer] = {}
        self.overrides = Overrides()
        # The Secrets that were asked for by name. None for one that is missing.
        self.secrets: dict[Ref, Object | None] = {}
        # In a plan, the paths that may not be read, each with the reason. Helm is told that nothing is there.
        self.unknown: dict[str, str] = {}
        self.url = ""

    def add_kinds(self, crds: Iterable[Object]) -> None:
        """Serve their kinds from now on, as the cluster would after Helm's install had applied `crds/`."""
        self._crds += (each for each in crds if each["kind"] == CRD.kind)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Serve on a loopback port. Other users of this machine can reach the port, but do not know the path."""
        prefix, answer = f"/{secrets.token_hex()}", self._answer

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                is_helm = secrets.compare_digest(self.path[: len(prefix)].encode(), prefix.encode())
                if not is_helm:
                    self.send_error(HTTPStatus.NOT_FOUND)
                    return
                code, content_type, body = answer(self.path[len(prefix) :], self.headers.get("Accept", _JSON))
                self.send_response(code)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_arguments: Any) -> None:
                pass

        with _Server(("127.0.0.1", 0), Handler) as server:
            self.url = f"http://127.0.0.1:{server.server_address[1]}{prefix}"
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()

    def _answer(self, target: str, accept: str) -> Answer:
        path, _, query = target.partition("?")
        # A chart's `lookup` has no selector.
        if path.endswith("/secrets") and "labelSelector" in query:
            return _list_of("v1", SECRET.kind, self.overrides.revisions)
        if path in self.overrides.not_found:
            return _NOT_FOUND
        secret = _SECRET_PATH.fullmatch(path)
        accept = _JSON if secret else accept
        if (target, accept) not in self._answers:
            self._answers[target, accept] = self._read(path, target, accept)
        answer = self._answers[target, accept]
        if secret and answer.code in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
            ref = SECRET.named(unquote(secret[2]), unquote(secret[1]))
            self.secrets[ref] = json.loads(answer.body) if answer.code == HTTPStatus.OK else None
        if answer.code == HTTPStatus.NOT_FOUND and path in self.overrides.if_missing:
            return _as_json(self.overrides.if_missing[path])
        return self._with_kinds(path, answer) if path.startswith("/apis") and self._crds else answer

    def _read(self, path: str, target: str, accept: str) -> Answer:
        if path in self._predicted:
            found = self._predicted[path]
            return _as_json(found) if found else _NOT_FOUND
        try:
            return Answer(HTTPStatus.OK, *self._api.relay(target, accept))
        except Refusal as refusal:
            if self._api.overlay.is_for_plan and (reason := why_unknown(refusal)):
                namespace = _NAMESPACE_IN_PATH.search(path)
                if not (namespace and self._api.lacks_namespace(namespace[1])):
                    self.unknown[path] = reason
                return _NOT_FOUND
            return _refusal(refusal.code, refusal.reason, str(refusal))
        except Failure as failure:
            return _refusal(HTTPStatus.BAD_GATEWAY, "", str(failure))

    def _with_kinds(self, path: str, answer: Answer) -> Answer:
        """Return the answer as it would be with the CRDs that are yet to be applied, and that have no objects."""
        is_there = answer.code == HTTPStatus.OK
        if path == "/apis" and is_there and "items" in (document := json.loads(answer.body)):
            for crd in self._crds:
                _add_kinds(document["items"], crd)
            return answer._replace(body=json.dumps(document).encode())
        version, *rest = ["/".join(path.split("/")[2:4]), *path.split("/")[4:]]
        crds = [crd for crd in self._crds if version in (f"{group}/{name}" for group, name, _ in _kinds_of(crd))]
        if crds and not rest:
            served = json.loads(answer.body)["resources"] if is_there else []
            coming = [
                _resource_of(crd) for crd in crds if _resource_of(crd)["name"] not in (each["name"] for each in served)
            ]
            return _as_json({"kind": "APIResourceList", "groupVersion": version, "resources": [*served, *coming]})
        listed = next((each for each in map(_resource_of, crds) if each["name"] == rest[-1]), None)
        return _list_of(version, listed["kind"], ()) if listed and answer.code == HTTPStatus.NOT_FOUND else answer


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, *_arguments: Any) -> None:
        """Say nothing when `helm` hangs up, since a module's output is its result."""


def _kinds_of(crd: Object) -> list[tuple[str, str, str]]:
    group = dig(crd, "spec", "group")
    kind = dig(crd, "spec", "names", "kind")
    return [(group, each["name"], kind) for each in dig(crd, "spec", "versions") or () if dig(each, "served")]


def _resource_of(crd: Object) -> Object:
    names = dig(crd, "spec", "names") or {}
    is_namespaced = dig(crd, "spec", "scope") == "Namespaced"
    return {
        "name": names.get("plural"),
        "kind": names.get("kind"),
        "namespaced": is_namespaced,
        "verbs": ["get", "list"],
    }


def _add_kinds(groups: list[Object], crd: Object) -> None:
    def entry(entries: list[Object], key: str, new: Object) -> Object:
        found = next((each for each in entries if dig(each, *key.split(".")) == dig(new, *key.split("."))), None)
        if not found:
            entries.append(new)
        return found or new

    for group, version, kind in _kinds_of(crd):
        versions = entry(groups, "metadata.name", {"metadata": {"name": group}}).setdefault("versions", [])
        resources = entry(versions, "version", {"version": version, "freshness": "Current"}).setdefault("resources", [])
        resource = {
            "resource": dig(crd, "spec", "names", "plural"),
            "singularResource": kind.lower(),
            "responseKind": {"group": group, "version": version, "kind": kind},
            "scope": dig(crd, "spec", "scope"),
            "verbs": ["get", "list"],
        }
        entry(resources, "resource", resource)


def _as_json(content: Object, code: int = HTTPStatus.OK) -> Answer:
    return Answer(code, _JSON, json.dumps(content).encode())


def _list_of(api_version: str, kind: str, items: Sequence[Object]) -> Answer:
    return _as_json({"apiVersion": api_version, "kind": f"{kind}List", "metadata": {}, "items": list(items)})


def _refusal(code: int, reason: str, message: str) -> Answer:
    status = {"status": "Failure", "code": code, "reason": reason, "message": message}
    return _as_json({"apiVersion": "v1", "kind": "Status", **status}, code)


_NOT_FOUND = _refusal(HTTPStatus.NOT_FOUND, "NotFound", "not found")
