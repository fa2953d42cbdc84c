"""The Kubernetes API on plain dictionaries."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from .._input import limits
from .._input.failure import Failure
from .._objects.resources import BUILT_IN, SECRET, Object, Ref, Resource, dig, version_path
from .errors import Refusal, Unavailable
from .transport import Request, Transport

_PAGE_SIZE = 1000
_LIST_ATTEMPTS = 5
_MERGE_PATCH = "application/merge-patch+json"
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
# The server reads an apply body as YAML, which rejects or folds these unless escaped, and has no surrogate pairs.
_NEEDS_ESCAPE = re.compile("[\x7f-\xa0\u2028\u2029\ufeff\ufffe\uffff]")
# Selects every object. ansible-operator's cache cannot search by inequality, and so asks the API server.
_PAST_THE_CACHE = "metadata.name!="
# The position that its cache puts on its lists, though they are complete.
_NO_NEXT_PAGE = "continue-not-supported"


class Discovery:
    """Asks the server about kinds that are not built in, with one request for each API version."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._answers: dict[str, dict[str, Any]] = {}

    def find(self, api_version: str, kind: str) -> Resource | None:
        if known := BUILT_IN.get((api_version, kind)):
            return known
        for served in self._served(api_version):
            if served["kind"] == kind and "/" not in served["name"]:
                return Resource(api_version, kind, served["name"], served["namespaced"])
        return None

    def find_in_group(self, group: str, kind: str) -> Resource | None:
        """Find a kind in any version that its group serves."""
        for known in BUILT_IN.values():
            if (known.group, known.kind) == (group, kind):
                return known
        versions = (
            [each["groupVersion"] for each in self._ask(f"/apis/{group}").get("versions", ())] if group else ["v1"]
        )
        return next(filter(None, (self.find(version, kind) for version in versions)), None)

    def api_versions(self) -> list[str]:
        """Return all that the server has, each group's preferred one first."""
        return ["v1", *(each["groupVersion"] for group in self._ask("/apis")["groups"] for each in group["versions"])]

    def kinds_in(self, api_version: str) -> list[Resource]:
        """Return the kinds that can be listed and written."""
        return [
            Resource(api_version, each["kind"], each["name"], each["namespaced"])
            for each in self._served(api_version)
            if "/" not in each["name"] and {"list", "patch"} <= set(each["verbs"])
        ]

    def has_status(self, resource: Resource) -> bool:
        return any(served["name"] == f"{resource.plural}/status" for served in self._served(resource.api_version))

    def status_schema(self, resource: Resource) -> dict[str, Any]:
        """Return the OpenAPI schema of the kind's status. It is empty if the server does not tell."""
        try:
            document = self._ask(f"/openapi/v3{version_path(resource.api_version)}")
        except Refusal:
            return {}
        for schema in (dig(document, "components", "schemas") or {}).values():
            if any(each["kind"] == resource.kind for each in schema.get("x-kubernetes-group-version-kind", ())):
                return dig(schema, "properties", "status") or {}
        return {}

    def forget(self) -> None:
        self._answers.clear()

    def _served(self, api_version: str) -> list[dict[str, Any]]:
        return self._ask(version_path(api_version)).get("resources") or []

    def _ask(self, path: str) -> dict[str, Any]:
        answer = self._answers.get(path)
        if answer is None:
            try:
                answer = self._transport.send(Request("GET", path))
            except Refusal as refusal:
                if refusal.code != HTTPStatus.NOT_FOUND:
                    raise
                answer = {}
            self._answers[path] = answer
        return answer


class Api:
    """The Kubernetes verbs that the collection uses."""

    def __init__(self, transport: Transport) -> None:
        self.url = transport.url
        # As a kubeconfig has it. No credential is part of it.
        self.cluster = transport.cluster
        self.discovery = Discovery(transport)
        self.progress = transport.progress
        self.warnings = transport.warnings
        self._transport = transport

    def get(self, ref: Ref) -> Object | None:
        """Return the object. None only if the server says that it does not exist."""
        try:
            found = self._send(ref.resource, Request("GET", ref.path))
        except Refusal as refusal:
            if _means_absent(refusal, ref.resource):
                return None
            raise
        if "metadata" not in found:
            raise Unavailable(f"{self.url} did not answer with an object; check that it is a Kubernetes API server")
        return self._uncached(ref, found) if self._transport.is_behind_operator else found

    def select(
        self,
        resource: Resource,
        namespace: str | None,
        labels: str = "",
        *,
        fields: str = "",
        metadata_only: bool = False,
        may_lag: bool = False,
    ) -> list[Object]:
        """List objects. With `may_lag`, the server answers from its cache, which may be a moment behind.

        That is for CRDs. A server that has to ask etcd decodes the schema of every CRD, whatever the selector.
        """
        query = {name: value for name, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}
        accept = _METADATA if metadata_only else "application/json"
        pages = self._pages(resource, namespace, query, accept, may_lag=may_lag)
        identity = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [{**item, **identity} for page in pages for item in page.get("items") or ()]

    def names(self, resource: Resource, namespace: str | None, *, may_lag: bool = False) -> set[str] | None:
        """List names alone, since even metadata can hold a Secret's data. None if the server prints no names."""
        pages = self._pages(resource, namespace, {"includeObject": "None"}, _TABLE, may_lag=may_lag)
        if pages and [column["format"] for column in pages[0].get("columnDefinitions", ())][:1] != ["name"]:
            return None
        # Some kinds add a remark, as in "standard (default)".
        cells = (row["cells"][0] for page in pages for row in page["rows"] or ())
        return {name for cell in cells for name in (cell, cell.partition(" (")[0])}

    def last_state(self, ref: Ref, uid: str, since: str) -> Object | None:
        """Return a deleted object as it was at its end, if the server remembers its changes after version `since`."""
        query = {"watch": "true", "resourceVersion": since, "fieldSelector": f"metadata.name={ref.name}"}
        request = Request("GET", ref.resource.path(ref.namespace), {**query, "timeoutSeconds": "1"})
        try:
            events = self._send(ref.resource, request)["events"]
        except Refusal as refusal:
            if refusal.code == HTTPStatus.GONE:
                return None
            raise
        states = [event["object"] for event in events if event["object"]["metadata"].get("uid") == uid]
        return states[-1] if states else None

    def relay(self, target: str, accept: str) -> tuple[str, bytes]:
        """Read a path, with its query, for another program. Return the answer's content type and body."""
        request = Request("GET", target, accept=accept, about_secret="/secrets" in target, is_relayed=True)
        content_type, body = self._transport.send(request)
        return content_type, body

    def create(self, ref: Ref, body: Object, manager: str, *, dry_run: bool = False) -> Object:
        query = {**_write_query(manager, dry_run=dry_run), "fieldValidation": "Strict"}
        return self._send(ref.resource, Request("POST", ref.resource.path(ref.namespace), query, _encode(body)))

    def apply(self, ref: Ref, body: Object, manager: str, *, dry_run: bool = False) -> Object:
        query = {**_write_query(manager, dry_run=dry_run), "force": "true"}
        return self._send(
            ref.resource, Request("PATCH", ref.path, query, _encode(body), "application/apply-patch+yaml")
        )

    def patch(self, ref: Ref, seen: Object, patch: Object, manager: str, *, dry_run: bool = False) -> Object:
        """Merge `patch` into the object, but only if it is still as `seen`."""
        return self._merge(ref, ref.path, seen, patch, _write_query(manager, dry_run=dry_run))

    def try_patch(self, ref: Ref, patch: Object, manager: str) -> Object:
        """Return what merging `patch` would store, and store nothing."""
        query = {**_write_query(manager, dry_run=True), "fieldValidation": "Strict"}
        return self._send(ref.resource, Request("PATCH", ref.path, query, _encode(patch), _MERGE_PATCH))

    def patch_status(self, ref: Ref, seen: Object, status: Object, manager: str) -> Object:
        return self._merge(ref, f"{ref.path}/status", seen, {"status": status}, _write_query(manager, dry_run=False))

    def request_token(self, account: Ref, spec: Object) -> str:
        """Return a new token for the account. The server stores nothing, so a lost reply has changed nothing."""
        body = _encode({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec})
        return str(self._send(SECRET, Request("POST", f"{account.path}/token", body=body))["status"]["token"])

    def delete(self, ref: Ref, seen: Object, *, orphan: bool = False) -> bool:
        """Delete the object that was `seen`. Return whether it is gone, and not held by a finalizer or grace period."""
        # A Secret may have gained a key since it was read. Other kinds change too often for that precondition.
        fields = ("uid", "resourceVersion") if ref.resource == SECRET else ("uid",)
        policy = "Orphan" if orphan else "Background"
        options = {"propagationPolicy": policy, "preconditions": {key: seen["metadata"][key] for key in fields}}
        answer = self._send(ref.resource, Request("DELETE", ref.path, body=_encode(options)))
        return "deletionTimestamp" not in answer.get("metadata", {})

    def _uncached(self, ref: Ref, found: Object) -> Object | None:
        """Read the object again in a list, the only read that can be kept out of ansible-operator's cache."""
        name = re.sub(r"[\\,=]", r"\\\g<0>", ref.name)
        try:
            return next(iter(Api.select(self, ref.resource, ref.namespace, fields=f"metadata.name={name}")), None)
        except Refusal as refusal:
            # What the operator cannot list, it has not cached.
            if refusal.lacks_permission or refusal.code == HTTPStatus.METHOD_NOT_ALLOWED:
                return found
            raise

    def _merge(self, ref: Ref, path: str, seen: Object, patch: Object, query: dict[str, str]) -> Object:
        preconditions = {key: seen["metadata"][key] for key in ("uid", "resourceVersion")}
        body = _encode({**patch, "metadata": {**patch.get("metadata", {}), **preconditions}})
        return self._send(ref.resource, Request("PATCH", path, query, body, _MERGE_PATCH))

    def _pages(
        self, resource: Resource, namespace: str | None, query: dict[str, str], accept: str, *, may_lag: bool
    ) -> list[Object]:
        """Return all pages of a list, starting again if the server forgets its position."""
        if self._transport.is_behind_operator:
            query = {**query, "fieldSelector": ",".join(filter(None, (query.get("fieldSelector"), _PAST_THE_CACHE)))}
        pages: list[Object] = []
        attempts = 1
        start = {"resourceVersion": "0"} if may_lag else {}
        while not pages or pages[-1]["metadata"].get("continue") not in (None, "", _NO_NEXT_PAGE):
            position = {"continue": pages[-1]["metadata"]["continue"]} if pages else start
            request = Request(
                "GET", resource.path(namespace), {**query, "limit": str(_PAGE_SIZE), **position}, accept=accept
            )
            try:
                pages.append(self._send(resource, request))
            except Refusal as refusal:
                if _means_absent(refusal, resource):
                    return []
                if refusal.code != HTTPStatus.GONE or attempts == _LIST_ATTEMPTS:
                    raise
                pages, attempts = [], attempts + 1
        return pages

    def _send(self, resource: Resource, request: Request) -> Object:
        answer = self._transport.send(replace(request, about_secret=resource == SECRET))
        return answer if isinstance(answer, dict) else {}


def selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def _means_absent(refusal: Refusal, resource: Resource) -> bool:
    # A 404 without a Status is a CRD that is not served yet, or else something that is not an API server.
    return refusal.code == HTTPStatus.NOT_FOUND and (refusal.reason == "NotFound" or resource.is_custom)


def _write_query(manager: str, *, dry_run: bool) -> dict[str, str]:
    return {"fieldManager": manager, "dryRun": "All"} if dry_run else {"fieldManager": manager}


def encode_as_yaml(body: Any) -> bytes:
    """Return JSON that means the same to a reader of YAML."""
    try:
        text = json.dumps(body, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
        return _NEEDS_ESCAPE.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()
    except ValueError:
        raise Failure("it holds text that is not valid Unicode, or a number that is not finite") from None


def _encode(body: Any) -> bytes:
    encoded = encode_as_yaml(body)
    if len(encoded) > limits.MAX_OBJECT_BYTES:
        raise Failure(f"it is larger than the API server's limit of {limits.MAX_OBJECT_BYTES // 2**20} MiB")
    return encoded
