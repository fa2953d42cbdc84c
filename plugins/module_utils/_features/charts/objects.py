"""A chart's objects: as Helm's record has them, as they are patched and corrected, and whose they are."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from ..._input import limits
from ..._input.documents import dump, load_all
from ..._input.failure import Failure, about, failing_without
from ..._manifests.manifest import Manifest, normalize
from ..._manifests.sets import ManifestSet, is_own
from ..._manifests.targets import Target, read_members_ahead
from ..._objects.fieldsets import sets_on
from ..._objects.marks import DECLARED, FROM_CHART, KEEPER, MANAGED_BY, PART_OF, SET_LABEL_START
from ..._objects.resources import (
    BUILT_IN,
    CRD,
    SECRET,
    Object,
    Ref,
    annotations_of,
    dig,
    labels_of,
    with_annotations,
    without_keys,
)
from ..._write.context import Context
from ..._write.read import read_all
from ..backing_resources.sources import objects_in, with_generated_name

USE_PATCHES = "If no value of the chart changes that, correct it with the chart's option patches"

_MAPS_OF_TEXT = ("labels", "annotations", "matchLabels")
_KEYED_LISTS = ("env", "imagePullSecrets", "ports", "volumeMounts", "volumes")
_OUTSIDE_THE_SCHEMA = ("apiVersion", "kind", "metadata")

_SEPARATOR = re.compile(r"^---[ \t]*\n", re.MULTILINE)
_SOURCE = re.compile(r"# Source: (.+)\n")

# Helm 3 cannot roll back to an object that exists and that the newest manifest lacks. So what the chart has dropped
# stays there, under these origins, for as long as it exists.
KEPT = "an earlier revision; it is never pruned"
TO_PRUNE = "an earlier revision; it is pruned when this one is deployed"

MODULE = "backing_resources"
_NAME, _NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"


class Patches:
    """Applies the option `patches` to each object that it is called with."""

    def __init__(self, patches: Sequence[Object]) -> None:
        self._patches = patches
        self._matched: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._patches)

    def __call__(self, body: Object) -> Object:
        for index, each in enumerate(self._patches):
            kind, name = dig(body, "kind"), dig(body, "metadata", "name")
            if each["target"]["kind"] == kind and each["target"]["name"] in (None, name):
                self._matched.add(index)
                for position, operation in enumerate(each["patch"]):
                    body = _patched(body, operation, f"patches[{index}].patch[{position}]", f"{kind} {name}")
        return body

    def check_all_have_matched(self) -> None:
        for index, each in enumerate(self._patches):
            if index not in self._matched:
                target = " ".join(filter(None, (each["target"]["kind"], each["target"]["name"])))
                raise Failure(f"patches[{index}]: the chart has no {target}; correct the target, or remove the patch")


def corrected(body: Any) -> Any:
    """Return the object as the server would store it after Helm had sent it."""
    if not isinstance(dig(body, "metadata"), dict):
        return body
    if (str(body.get("apiVersion")), str(body.get("kind"))) in BUILT_IN and body["kind"] != "CustomResourceDefinition":
        return _corrected(body, "")
    return {**body, "metadata": _corrected(body["metadata"], "")}


def without_fields_not_in_schema(value: Any, schema: Object, dropped: list[str], path: str = "") -> Any:
    """Return a custom resource without what its schema has no place for. Add the unknown fields to `dropped`."""
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        return [without_fields_not_in_schema(item, schema["items"], dropped, path) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    is_object = not path or schema.get("x-kubernetes-embedded-resource")
    for key, item in value.items():
        own = (schema.get("properties") or {}).get(key, schema.get("additionalProperties") or None)
        is_free = own is True or (own is None and schema.get("x-kubernetes-preserve-unknown-fields"))
        if is_free or (is_object and key in _OUTSIDE_THE_SCHEMA):
            kept[key] = item
        elif own is None:
            if item is not None:
                dropped.append(f"{path}.{key}"[1:])
        elif item is not None or own.get("nullable"):
            kept[key] = without_fields_not_in_schema(item, own, dropped, f"{path}.{key}")
    return kept


def _patched(body: Object, operation: Object, label: str, subject: str) -> Object:
    with failing_without("jsonpatch", "for a chart's patches"):
        import jsonpatch
    try:
        return dict(jsonpatch.apply_patch(body, [operation]))
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, LookupError, TypeError, ValueError):
        # The library's message quotes the object.
        raise Failure(
            f"{label} does not apply to {subject}; check {operation.get('path')} against what `helm template` prints"
        ) from None


def _corrected(value: Any, key: str) -> Any:
    if isinstance(value, dict) and key in _MAPS_OF_TEXT:
        return {name: "" if text is None else text for name, text in value.items()}
    if isinstance(value, dict):
        return {name: _corrected(item, name) for name, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [_corrected(item, "") for item in value]
    if key in _KEYED_LISTS:
        items = [item for at, item in enumerate(items) if item not in items[:at]] if key != "env" else _last_wins(items)
    return items


def _last_wins(variables: list[Any]) -> list[Any]:
    """Leave out each variable that a later one of its name replaces, unless a value refers to it before that."""

    def is_replaced(position: int) -> bool:
        name = dig(variables[position], "name")
        later = variables[position + 1 :]
        successor = next((at for at, each in enumerate(later) if dig(each, "name") == name), None)
        return successor is not None and f"$({name})" not in json.dumps(later[: successor + 1])

    return [each for position, each in enumerate(variables) if not is_replaced(position)]


class ChartObject(NamedTuple):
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
        metadata = self.body["metadata"]
        group = self.body["apiVersion"].rpartition("/")[0]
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
        body = self.body if self.hook else with_annotations(self.body, {FROM_CHART: "true"})
        return Manifest(body, self.origin, is_normalized=bool(self.text))

    @property
    def secret(self) -> Ref:
        return SECRET.ref_of(self.body)

    def built_in_ref(self, namespace: str) -> Ref | None:
        resource = BUILT_IN.get((self.body["apiVersion"], self.body["kind"]))
        metadata = self.body["metadata"]
        return resource.named(metadata["name"], metadata.get("namespace") or namespace) if resource else None

    def with_body(self, body: Object) -> ChartObject:
        return self if body == self.body else self._replace(body=body, text="")

    def without_content(self) -> ChartObject:
        metadata = {key: value for key, value in self.body["metadata"].items() if key in ("name", "namespace")}
        return self.with_body({"apiVersion": self.body["apiVersion"], "kind": self.body["kind"], "metadata": metadata})


def members_of(objects: Iterable[ChartObject]) -> list[ChartObject]:
    return [obj for obj in objects if not obj.hook and obj.origin not in (KEPT, TO_PRUNE)]


def after_pruning(objects: Iterable[ChartObject]) -> list[ChartObject]:
    return [obj for obj in objects if obj.origin != TO_PRUNE]


def hooks_for(objects: Iterable[ChartObject], event: str) -> list[ChartObject]:
    """Return the hooks of an event, in the order in which Helm runs them."""
    found = [(obj.hook, obj) for obj in objects if obj.hook and event in obj.events]
    return [obj for _, obj in sorted(found, key=lambda each: (each[0].get("weight", 0), each[0].get("name", "")))]


def secrets_of(objects: Iterable[ChartObject]) -> list[Ref]:
    """Return the Secrets, except those that the chart has dropped, and those that only `helm test` makes."""
    return [obj.secret for obj in objects if obj.is_secret and obj.origin != KEPT and obj.events != {"test"}]


def objects_of(release: Object, patch: Patches | None = None) -> list[ChartObject]:
    """Return the members and the hooks in Helm's record of a revision."""
    namespace, objects = release["namespace"], list[ChartObject]()
    for document in _SEPARATOR.split(release.get("manifest") or ""):
        source = _SOURCE.match(document)
        origin, text = (source[1], document[source.end() :]) if source else ("the chart", document)
        objects += objects_in_text(origin, text, namespace, patch)
    for entry in release.get("hooks") or ():
        hook = without_keys(entry, ["manifest"])
        objects += (
            obj._replace(hook=hook) for obj in objects_in_text(entry["path"], entry["manifest"], namespace, patch)
        )
    limits.check_objects(len(objects), "the chart")
    return objects


def objects_in_text(origin: str, text: str | bytes, namespace: str, patch: Patches | None = None) -> list[ChartObject]:
    """Return the objects in one file or document. Each Secret gets its namespace."""
    with about(origin):
        objects = _patched_objects(origin, text, patch) if patch else _unpatched_objects(origin, text)
    return [_in_namespace(obj, namespace) if obj.is_secret else obj for obj in objects]


@lru_cache(maxsize=1024)
def _unpatched_objects(origin: str, text: str | bytes) -> list[ChartObject]:
    return _patched_objects(origin, text, Patches(()))


def _patched_objects(origin: str, text: str | bytes, patch: Patches) -> list[ChartObject]:
    documents, objects = _loaded(text), []
    for found in objects_in(documents):
        named = with_generated_name(patch(found))
        try:
            body = normalize(corrected(named))
        except Failure as failure:
            raise Failure(f"{failure}. {USE_PATCHES}") from None
        objects.append(ChartObject(origin, body, text=text if isinstance(text, str) and [named] == documents else ""))
    return objects


def _in_namespace(obj: ChartObject, default: str) -> ChartObject:
    metadata = obj.body["metadata"]
    return obj._replace(body={**obj.body, "metadata": {**metadata, "namespace": metadata.get("namespace") or default}})


def with_objects(release: Object, objects: Sequence[ChartObject]) -> Object:
    """Return Helm's record of a revision with these members and hooks."""
    members = (f"---\n# Source: {obj.origin}\n{_text_of(obj)}" for obj in objects if not obj.hook)
    hooks = [{**obj.hook, "manifest": _text_of(obj)} for obj in objects if obj.hook]
    return {**release, "manifest": "".join(members), "hooks": hooks}


@lru_cache(maxsize=1024)
def _loaded(text: str | bytes) -> list[Any]:
    """Parse a document, once.

    Most of a chart is the same in each of its renders, and its CRDs take seconds to parse.
    """
    return load_all(text, as_helm_does=True)


def _text_of(obj: ChartObject) -> str:
    return obj.text or dump(obj.body)


def release_of(live: Object | None) -> str | None:
    """Return NAMESPACE/NAME of the release that the object belongs to."""
    annotations = annotations_of(live)
    return f"{annotations.get(_NAMESPACE)}/{annotations[_NAME]}" if _NAME in annotations else None


def owner_of(
    context: Context, manifest_set: ManifestSet, releases: Collection[str], ref: Ref, live: Object
) -> str | None:
    """Return whose the object is, if that is neither one of these `releases` nor someone who gives it up."""
    if release := release_of(live):
        return None if release in (f"{context.namespace}/{name}" for name in releases) else f"the release {release}"
    if ref.resource != SECRET or manifest_set.label in labels_of(live):
        return None
    if DECLARED in annotations_of(live) or KEEPER in annotations_of(live):
        is_a_charts = annotations_of(live).get(KEEPER) == MODULE
        has_a_set = any(key.startswith(SET_LABEL_START) for key in labels_of(live))
        return "another item" if has_a_set or not is_a_charts else None
    makers = (each for each in map(ManifestSet, sorted(sets_on(live))) if is_own(each, live))
    giving_up = context.other_items.set_that_dropped(ref, labels_of(live).get(PART_OF))
    names = (each.name for each in makers if each.name != giving_up and each.manager not in manifest_set.take_over_from)
    return next((f"the set {name}" for name in names), None)


def check_are_ours(
    context: Context, manifest_set: ManifestSet, releases: Collection[str], targets: Sequence[Target]
) -> dict[Ref, Object | None]:
    """End the task if one of the targets is another's. Return them as they were read."""
    found = read_all(
        context, read_members_ahead(context, manifest_set, targets), manifest_set.label, skips_unknown=True
    )
    for ref, live in found.items():
        if live and not context.take_over and (owner := owner_of(context, manifest_set, releases, ref, live)):
            advice = "give the chart's another name or turn it off, with its values or patches; or set take_over"
            context.report.fail_object(ref, f"it belongs to {owner}, so nothing was changed; {advice}")
    context.report.stop_if_failed()
    return found


def as_helms(manifest: Manifest, namespace: str, release: str) -> Manifest:
    """Return the manifest with the marks by which Helm knows the objects of a release."""
    return replace(manifest, labels={MANAGED_BY: "Helm"}, annotations={_NAME: release, _NAMESPACE: namespace})
