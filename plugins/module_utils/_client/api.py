"""The Kubernetes API on plain dictionaries, and the view of a cluster through which every read goes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Any

from .._input import limits
from .._input.failure import Failure, Unknown
from .._input.text import from_base64, to_base64
from .._objects.marks import MANAGER, SET_LABEL_START
from .._objects.resources import (
    BUILT_IN,
    CONFIG_MAP,
    NAMESPACE,
    NOT_YET_KNOWN,
    SECRET,
    Object,
    Ref,
    Resource,
    dig,
    is_selected,
    labels_of,
    version_path,
)
from .errors import Refusal, Unavailable, unless_forbidden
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

_INPUTS = (SECRET, CONFIG_MAP)
# What the server gives an object, and a prediction may lack.
_SERVER_SET = ("uid", "resourceVersion", "generation", "managedFields")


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
    ) -> list[Object]:
        query = {name: value for name, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}
        pages = self._pages(resource, namespace, query, _METADATA if metadata_only else "application/json")
        identity = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [{**item, **identity} for page in pages for item in page.get("items") or ()]

    def names(self, resource: Resource, namespace: str | None) -> set[str] | None:
        """List names alone, since even metadata can hold a Secret's data. None if the server prints no names."""
        pages = self._pages(resource, namespace, {"includeObject": "None"}, _TABLE)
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

    def _pages(self, resource: Resource, namespace: str | None, query: dict[str, str], accept: str) -> list[Object]:
        """Return all pages of a list, starting again if the server forgets its position."""
        if self._transport.is_behind_operator:
            query = {**query, "fieldSelector": ",".join(filter(None, (query.get("fieldSelector"), _PAST_THE_CACHE)))}
        pages: list[Object] = []
        attempts = 1
        while not pages or pages[-1]["metadata"].get("continue") not in (None, "", _NO_NEXT_PAGE):
            position = {"continue": pages[-1]["metadata"]["continue"]} if pages else {}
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


@dataclass
class Overlay:
    """All that check mode has predicted so far. It stays empty in a real run."""

    # Whether it is that of the playbook `plan`, which lists what it cannot judge and goes on.
    is_for_plan: bool = False
    # By each cluster's URL, the objects as the real run would leave them. None for one that it would delete.
    clusters: dict[str, dict[Ref, Object | None]] = field(default_factory=dict, repr=False)
    # The values in them that the real run would make differently, such as a new password.
    placeholders: set[bytes] = field(default_factory=set, repr=False)
    # The Secrets and ConfigMaps whose future a plan cannot tell, in any cluster: by name, and by their sets' labels.
    unknown: set[str] = field(default_factory=set)
    # Whether a plan has met passwords that it cannot read, and so cannot mask.
    lacks_passwords: bool = False

    @property
    def has_unknown_set(self) -> bool:
        return any(each.startswith(SET_LABEL_START) for each in self.unknown.copy())

    def mark_as_unknown(self, refs: Iterable[Ref], set_name: str | None = None) -> None:
        """Make whatever later depends on these objects, or on those of the set, unknown too."""
        self.unknown.update(str(ref) for ref in refs if ref.resource in _INPUTS)
        self.unknown.update([f"{SET_LABEL_START}{set_name}"] if set_name else ())

    def check_is_known(self, ref: Ref, live: Object | None) -> None:
        if self.unknown and ref.resource in _INPUTS and not self.unknown.isdisjoint([str(ref), *labels_of(live)]):
            raise Unknown(f"{ref} is unknown")

    def as_json(self) -> list[Any]:
        objects = [[url, *ref, after] for url, predicted in self.clusters.items() for ref, after in predicted.items()]
        return [
            self.is_for_plan,
            self.lacks_passwords,
            objects,
            list(map(to_base64, self.placeholders)),
            list(self.unknown),
        ]

    def add_json(self, content: list[Any]) -> None:
        is_for_plan, lacks_passwords, objects, placeholders, unknown = content
        self.is_for_plan |= is_for_plan
        self.lacks_passwords |= lacks_passwords
        for url, resource, namespace, name, after in objects:
            self.clusters.setdefault(url, {})[Ref(Resource(*resource), namespace, name)] = after
        self.placeholders.update(map(from_base64, placeholders))
        self.unknown.update(unknown)


class View(Api):
    """Answers every read of a cluster: with the live objects, or with what check mode has predicted for them."""

    def __init__(self, transport: Transport, overlay: Overlay) -> None:
        super().__init__(transport)
        self.overlay = overlay
        self._predicted = overlay.clusters.setdefault(self.url, {})
        # Objects that were read before they were asked for. Each answers one `get`, unless it is cached.
        self._read: dict[Ref, Object | None] = {}
        self._cached: set[Ref] = set()

    def get(self, ref: Ref) -> Object | None:
        """Return the object, perhaps as a batch has read it a while ago. None if it does not exist."""
        if ref in self._predicted or ref not in self._read:
            return self.fresh(ref)
        live = self._read[ref] if ref in self._cached else self._read.pop(ref)
        self.overlay.check_is_known(ref, live)
        return live

    def fresh(self, ref: Ref) -> Object | None:
        """Return the object as it is now."""
        live = self._predicted.get(ref)
        if ref not in self._predicted:
            with self._unless_namespace_is_missing(ref.namespace):
                live = super().get(ref)
            self.update_cache(ref, live)
        self.overlay.check_is_known(ref, live)
        return live

    def select(
        self,
        resource: Resource,
        namespace: str | None,
        labels: str = "",
        *,
        fields: str = "",
        metadata_only: bool = False,
    ) -> list[Object]:
        """Return the objects as they are now. Only the server can judge `fields`, so no prediction matches those."""
        found = []
        with self._unless_namespace_is_missing(namespace):
            found = super().select(resource, namespace, labels, fields=fields, metadata_only=metadata_only)
        predicted = self._predicted_in(resource, namespace)
        if not predicted:
            return found
        live = (each for each in found if resource.ref_of(each) not in predicted)
        return [*live, *(each for each in predicted.values() if each and not fields and is_selected(each, labels))]

    def names(self, resource: Resource, namespace: str | None) -> set[str] | None:
        names = super().names(resource, namespace)
        predicted = self._predicted_in(resource, namespace)
        if names is None or not predicted:
            return names
        return (names - {ref.name for ref in predicted}) | {ref.name for ref, after in predicted.items() if after}

    def needs_request(self, ref: Ref) -> bool:
        return ref not in self._predicted and ref not in self._read

    def read_ahead(self, readings: Mapping[Ref, Object | None]) -> None:
        self._read.update(readings)

    def cache(self, refs: Iterable[Ref]) -> None:
        """Let every `get` of these go by their last read or write, since many items may ask for them."""
        self._cached.update(refs)

    def update_cache(self, ref: Ref, live: Object | None) -> None:
        """Take in what the server has just said of the object."""
        if ref in self._cached:
            self._read[ref] = live
        else:
            self.forget([ref])

    def forget(self, refs: Iterable[Ref]) -> None:
        for ref in refs:
            self._read.pop(ref, None)

    def predict(self, ref: Ref, after: Object | None, before: Object | None) -> None:
        """Take in what check mode says of the object. `before` is None for a new one, whose uid is not known."""
        if after is not None:
            exists = before and not self.is_yet_to_be_made(ref)
            known = (
                before["metadata"] if before and exists else dict.fromkeys(("uid", "resourceVersion"), NOT_YET_KNOWN)
            )
            metadata = {**{key: known[key] for key in _SERVER_SET if key in known}, **after["metadata"]}
            defaults = {"type": "Opaque"} if ref.resource == SECRET else {}
            after = {**defaults, **after, "metadata": {**metadata, "uid": known["uid"]}}
        self._predicted[ref] = after

    def predictions(self) -> dict[Ref, Object | None]:
        """Return a copy, since other threads add to them."""
        return self._predicted.copy()

    def is_predicted(self, ref: Ref) -> bool:
        return ref in self._predicted

    def is_yet_to_be_made(self, ref: Ref) -> bool:
        """Say whether the object exists only in check mode's predictions."""
        return bool(dig(self._predicted.get(ref), "metadata", "uid") == NOT_YET_KNOWN)

    def lacks_namespace(self, namespace: str) -> bool:
        """Say whether the cluster is known not to have the namespace, whatever check mode has predicted."""
        with unless_forbidden():
            return super().get(NAMESPACE.named(namespace)) is None
        return False

    def may_read_secrets(self, namespace: str) -> bool:
        with unless_forbidden():
            super().get(SECRET.named(MANAGER, namespace))
            return True
        return False

    @contextmanager
    def _unless_namespace_is_missing(self, namespace: str | None) -> Iterator[None]:
        """In a plan, let a forbidden read find nothing if its namespace does not exist, and so has no objects."""
        try:
            yield
        except Refusal as refusal:
            is_forbidden = self.overlay.is_for_plan and refusal.lacks_permission
            if not (is_forbidden and namespace and self.lacks_namespace(namespace)):
                # Not every run may list across namespaces, and none needs to in order to know its own passwords.
                self.overlay.lacks_passwords |= (
                    bool(is_forbidden and namespace) and refusal.denied_resource == SECRET.plural
                )
                raise

    def _predicted_in(self, resource: Resource, namespace: str | None) -> dict[Ref, Object | None]:
        predicted = self.predictions().items()
        return {
            ref: after for ref, after in predicted if ref.resource == resource and namespace in (None, ref.namespace)
        }
