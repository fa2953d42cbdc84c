"""The objects of a chart, as they are read from Helm's record of a revision and written into one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ...._failure import Failure, about
from ...._input import limits
from ...._input.documents import dump, load_all
from ...._manifests.manifest import Manifest, normalize
from ...._objects.marks import FROM_CHART
from ...._objects.metadata import with_annotations
from ...._objects.resources import BUILT_IN, CRD, SECRET, Object, Ref
from ..sources import objects_in, with_generated_name
from .corrections import USE_PATCHES, corrected

_SEPARATOR = re.compile(r"^---[ \t]*\n", re.MULTILINE)
_SOURCE = re.compile(r"# Source: (.+)\n")

# Helm 3 cannot roll back to an object that exists and that the newest manifest lacks. So what the chart has dropped
# stays there, under these origins, for as long as it exists.
KEPT = "an earlier revision; it is never pruned"
TO_PRUNE = "an earlier revision; it is pruned when this one is deployed"

Patch = Callable[[Object], Object]


class Part(NamedTuple):
    """One object, and the chart's file that it is from."""

    origin: str
    body: Object
    # For a hook, Helm's entry without the manifest: its events, weight and delete policies.
    hook: Object | None = None
    # What the chart has rendered, as long as that means `body`.
    text: str = ""

    @property
    def key(self) -> str:
        """What is the same for one object in any two renders. A chart may have a hook of one name for each event."""
        return "/".join([self.object_key, *(() if self.is_secret else sorted(self.events))])

    @property
    def object_key(self) -> str:
        """The same for a hook and a member of one name."""
        metadata, group = self.body["metadata"], self.body["apiVersion"].rpartition("/")[0]
        return "/".join([group, self.body["kind"], metadata.get("namespace") or "", metadata["name"]])

    @property
    def events(self) -> set[str]:
        """Those at which it runs as a hook, such as `pre-install`."""
        return set(self.hook["events"]) if self.hook else set()

    @property
    def is_secret(self) -> bool:
        return (self.body["apiVersion"], self.body["kind"]) == (SECRET.api_version, SECRET.kind)

    @property
    def is_crd(self) -> bool:
        return (self.body["apiVersion"], self.body["kind"]) == (CRD.api_version, CRD.kind)

    @property
    def manifest(self) -> Manifest:
        if self.hook:
            return Manifest(self.body, self.origin)
        return Manifest(with_annotations(self.body, {FROM_CHART: "true"}), self.origin)

    @property
    def secret(self) -> Ref:
        return SECRET.ref_of(self.body)

    def built_in_ref(self, namespace: str) -> Ref | None:
        resource, metadata = BUILT_IN.get((self.body["apiVersion"], self.body["kind"])), self.body["metadata"]
        return resource.named(metadata["name"], metadata.get("namespace") or namespace) if resource else None

    def with_body(self, body: Object) -> Part:
        return self if body == self.body else self._replace(body=body, text="")

    def without_content(self) -> Part:
        metadata = {key: value for key, value in self.body["metadata"].items() if key in ("name", "namespace")}
        return self.with_body({"apiVersion": self.body["apiVersion"], "kind": self.body["kind"], "metadata": metadata})


def members_of(parts: Iterable[Part]) -> list[Part]:
    return [part for part in parts if not part.hook and part.origin not in (KEPT, TO_PRUNE)]


def after_pruning(parts: Iterable[Part]) -> list[Part]:
    return [part for part in parts if part.origin != TO_PRUNE]


def hooks_for(parts: Iterable[Part], event: str) -> list[Part]:
    """Return the hooks of an event, in the order in which Helm runs them."""
    found = [(part.hook, part) for part in parts if part.hook and event in part.events]
    return [part for _, part in sorted(found, key=lambda each: (each[0].get("weight", 0), each[0].get("name", "")))]


def secrets_of(parts: Iterable[Part]) -> list[Ref]:
    """Return the Secrets, except those that the chart has dropped, and those that only `helm test` makes."""
    return [part.secret for part in parts if part.is_secret and part.origin != KEPT and part.events != {"test"}]


def parts_of(release: Object, patch: Patch | None = None) -> list[Part]:
    """Return the members and the hooks in Helm's record of a revision."""
    namespace, parts = release["namespace"], list[Part]()
    for document in _SEPARATOR.split(release.get("manifest") or ""):
        source = _SOURCE.match(document)
        origin, text = (source[1], document[source.end() :]) if source else ("the chart", document)
        parts += parts_in(origin, text, namespace, patch)
    for entry in release.get("hooks") or ():
        hook = {key: value for key, value in entry.items() if key != "manifest"}
        parts += (part._replace(hook=hook) for part in parts_in(entry["path"], entry["manifest"], namespace, patch))
    limits.check_objects(len(parts), "the chart")
    return parts


def parts_in(origin: str, text: str | bytes, namespace: str, patch: Patch | None = None) -> Iterator[Part]:
    """Yield the objects in one file or document. Each Secret gets its namespace."""
    with about(origin):
        documents = _loaded(text)
        for found in objects_in(documents):
            named = with_generated_name(patch(found) if patch else found)
            try:
                body = normalize(corrected(named))
            except Failure as failure:
                raise Failure(f"{failure}. {USE_PATCHES}") from None
            part = Part(origin, body, text=text if isinstance(text, str) and [named] == documents else "")
            if part.is_secret:
                body["metadata"]["namespace"] = body["metadata"].get("namespace") or namespace
            yield part


def with_parts(release: Object, parts: Sequence[Part]) -> Object:
    """Return Helm's record of a revision with these members and hooks."""
    members = (f"---\n# Source: {part.origin}\n{_text_of(part)}" for part in parts if not part.hook)
    hooks = [{**part.hook, "manifest": _text_of(part)} for part in parts if part.hook]
    return {**release, "manifest": "".join(members), "hooks": hooks}


@lru_cache(maxsize=1024)
def _loaded(text: str | bytes) -> list[Any]:
    """Most of a chart is the same in each of its renders, and its CRDs take seconds to parse."""
    return load_all(text, as_helm_does=True)


def _text_of(part: Part) -> str:
    return part.text or dump(part.body)
