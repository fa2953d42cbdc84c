"""Asks the server about kinds that are not built in: one request for each API version, and no cache on disk."""

from __future__ import annotations

from http import HTTPStatus
from typing import Any

from .._objects.metadata import dig
from .._objects.resources import BUILT_IN, Resource, version_path
from .errors import Refusal
from .transport import Request, Transport


class Discovery:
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
