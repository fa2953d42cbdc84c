"""The cluster as `helm` sees it: a server on loopback that relays reads, and nothing else, over the item's connection.

So `helm` holds no credential, cannot write, and in check mode sees what earlier items would have made.
"""

from __future__ import annotations

import json
import re
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import unquote

from ...._client.errors import Refusal
from ...._client.view import View
from ...._failure import Failure
from ...._objects.metadata import dig
from ...._objects.resources import CRD, SECRET, Object, Ref

_JSON = "application/json"
_SECRET_PATH = re.compile(r"/api/v1/namespaces/([^/]+)/secrets/([^/]+)")


class Answer(NamedTuple):
    code: int
    content_type: str
    body: bytes


class Gateway:
    """`stand_ins` answer for Secrets that are missing. Each path is read once, so that two renders see one cluster."""

    def __init__(self, api: View, stand_ins: Mapping[Ref, Object]) -> None:
        self._api = api
        self._predicted = {ref.path: each for ref, each in api.predictions().items()}
        self._stand_ins = {ref.path: each for ref, each in stand_ins.items()}
        self._crds = [each for ref, each in api.predictions().items() if each and ref.resource == CRD]
        self._answers: dict[tuple[str, str], Answer] = {}
        self._served_kinds: set[tuple[str, str, str]] = set()
        # The Secrets that were asked for by name. None for one that is missing.
        self.secrets: dict[Ref, Object | None] = {}
        self.url = ""

    def add_kinds(self, crds: Iterable[Object]) -> bool:
        """Serve their kinds from now on, as Helm's install would have it. Return whether any is new."""
        new = [each for each in crds if not self._served_kinds.issuperset(_kinds_of(each))]
        self._crds += new
        return bool(new)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Other users of this machine can reach the port, but do not know the path."""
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
        path = target.partition("?")[0]
        secret = _SECRET_PATH.fullmatch(path)
        accept = _JSON if secret else accept
        if (target, accept) not in self._answers:
            self._answers[target, accept] = self._read(path, target, accept)
        answer = self._answers[target, accept]
        if secret and answer.code in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
            ref = SECRET.named(unquote(secret[2]), unquote(secret[1]))
            self.secrets[ref] = json.loads(answer.body) if answer.code == HTTPStatus.OK else None
        return self._with_kinds(answer) if path == "/apis" and answer.code == HTTPStatus.OK else answer

    def _read(self, path: str, target: str, accept: str) -> Answer:
        if path in self._predicted:
            found = self._predicted[path]
            answer = _as_json(found) if found else _refusal(HTTPStatus.NOT_FOUND, "NotFound", "not found")
        else:
            try:
                answer = Answer(HTTPStatus.OK, *self._api.relay(target, accept))
            except Refusal as refusal:
                answer = _refusal(refusal.code, refusal.reason, str(refusal))
            except Failure as failure:
                answer = _refusal(HTTPStatus.BAD_GATEWAY, "", str(failure))
        is_missing = answer.code == HTTPStatus.NOT_FOUND
        return _as_json(self._stand_ins[path]) if is_missing and path in self._stand_ins else answer

    def _with_kinds(self, answer: Answer) -> Answer:
        """Return the server's list of groups and kinds, with those of the CRDs that are yet to be applied."""
        document = json.loads(answer.body)
        if "items" not in document:
            return answer
        for group in document["items"]:
            for version in group.get("versions") or ():
                kinds = (dig(each, "responseKind", "kind") for each in version.get("resources") or ())
                self._served_kinds.update(
                    (group["metadata"].get("name", ""), version["version"], each) for each in kinds
                )
        for crd in self._crds:
            _add_kinds(document["items"], crd)
        return answer._replace(body=json.dumps(document).encode())


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, *_arguments: Any) -> None:
        """Say nothing when `helm` hangs up, since a module's output is its result."""


def _kinds_of(crd: Object) -> list[tuple[str, str, str]]:
    group, kind = dig(crd, "spec", "group"), dig(crd, "spec", "names", "kind")
    return [(group, each["name"], kind) for each in dig(crd, "spec", "versions") or () if dig(each, "served")]


def _add_kinds(groups: list[Object], crd: Object) -> None:
    def entry(entries: list[Object], key: str, new: Object) -> Object:
        found = next((each for each in entries if dig(each, *key.split(".")) == dig(new, *key.split("."))), None)
        entries += [] if found else [new]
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


def _refusal(code: int, reason: str, message: str) -> Answer:
    status = {"status": "Failure", "code": code, "reason": reason, "message": message}
    return _as_json({"apiVersion": "v1", "kind": "Status", **status}, code)
