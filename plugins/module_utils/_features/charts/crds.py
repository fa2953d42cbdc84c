"""A chart's CRDs. None is replaced by one that lacks a version or a field, which its objects would lose for good."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..._input.failure import Failure
from ..._input.text import listed
from ..._manifests.manifest import Manifest
from ..._manifests.sets import ManifestSet
from ..._manifests.stages import StagedApply
from ..._manifests.targets import Target, find_targets
from ..._objects.fieldsets import sets_on
from ..._objects.marks import SET_MANAGER_PREFIX
from ..._objects.resources import CRD, Object, dig
from ..._write.context import Context
from ..._write.read import read_all, read_each
from .objects import ChartObject, release_of, without_fields_not_in_schema

# The set of all that any chart has in `crds/`. The capitals keep it apart from every set that a user can name.
_SET = "CRDs"
_ANY_FIELD = "*"
_KEEP_FIELDS = ("items", "additionalProperties", "x-kubernetes-preserve-unknown-fields")
_OR_REPLACE = "to take the chart's, and let the objects lose that, set crds: replace"

_Path = tuple[str, ...]


class Crds:
    """The CRDs from `crds/`, of which `due` are to be applied. `policy` is the option `crds`."""

    def __init__(
        self, context: Context, manifest_set: ManifestSet, objects: Sequence[ChartObject], policy: str
    ) -> None:
        self._context = context
        self._policy = policy
        # The collection 1.2.0 had them in the chart's own set.
        self._set = ManifestSet(
            _SET, take_over_from=[manifest_set.manager, *manifest_set.take_over_from], timeout=manifest_set.timeout
        )
        # Subcharts may bring one CRD each.
        self.objects = [] if policy == "skip" else list({obj.key: obj for obj in objects}.values())
        targets = find_targets(context, [Manifest(obj.body, obj.origin) for obj in self.objects], must_be_served=True)
        context.report.stop_if_failed()
        found = read_all(context, [target.ref for target in targets])
        self.due = [target for target in targets if self._is_due(target, found[target.ref])]

    @property
    def names(self) -> list[str]:
        return [obj.body["metadata"]["name"] for obj in self.objects if obj.is_crd]

    def apply(self) -> None:
        if self.due:
            StagedApply(self._context, self._set).apply(self.due)
            self._context.report.stop_if_failed()
            self._context.api.discovery.forget()

    def _is_due(self, target: Target, live: Object | None) -> bool:
        if live is None:
            return True
        body = target.manifest.body
        managers = {f"{SET_MANAGER_PREFIX}{name}" for name in sets_on(live)}
        others = sorted(managers - {self._set.manager, *self._set.take_over_from})
        others += (f"the release {each}" for each in [release_of(live)] if each)
        has_changes = bool(_shape_of(body) - _shape_of(live))
        if others and (has_changes or self._policy == "replace"):
            self._context.report.warn(
                f"{target.ref} is left to {listed(others)}; if that is gone, name it in take_over_from"
            )
        if others:
            return False
        if self._policy != "replace" and (lost := _losses(live, body)):
            self._context.report.warn(f"{target.ref} stays as it is, because the chart's lacks {lost}; {_OR_REPLACE}")
            return False
        # Someone else's may be the newer one, with the same fields.
        return bool(has_changes or managers or self._policy == "replace")


def missing_crds(context: Context, names: Sequence[str]) -> set[str]:
    """Return those of the named CRDs that the cluster lacks.

    All charts share one request for the names, since the CRDs themselves are large.
    """

    def served() -> set[str] | None:
        try:
            return context.api.names(CRD, None, may_lag=True)
        except Failure:
            return None

    present = context.session.once("names of CRDs", served) if names else None
    doubtful = [] if present is None else [CRD.named(name) for name in names if name not in present]
    return {ref.name for ref, live in read_all(context, doubtful).items() if live is None}


def _with_versions_of(live: Object, versions: Sequence[Object]) -> list[Object]:
    """Return a chart's versions of a CRD, with all that the cluster's has besides."""
    old = {each["name"]: each for each in live["spec"]["versions"]}

    def widened(version: Object) -> Object:
        if not (earlier := old.get(version["name"])):
            return version
        schemas = (dig(each, "schema", "openAPIV3Schema") for each in (earlier, version))
        served = bool(version.get("served") or earlier["served"])
        return {**version, "served": served, "schema": {"openAPIV3Schema": _with_fields_of(*schemas)}}

    names = {each["name"] for each in versions}
    return [*map(widened, versions), *({**each, "storage": False} for name, each in old.items() if name not in names)]


def _with_fields_of(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)) or old.get("type") != new.get("type"):
        return old if new is None else new
    merged = {**new, **{key: _with_fields_of(old[key], new.get(key)) for key in _KEEP_FIELDS if key in old}}
    if "properties" in old and "additionalProperties" not in new:
        fields = new.get("properties") or {}
        merged["properties"] = {
            **fields,
            **{name: _with_fields_of(each, fields.get(name)) for name, each in old["properties"].items()},
        }
    # A schema cannot have both.
    return {key: value for key, value in merged.items() if key != "additionalProperties" or "properties" not in merged}


def _schemas_in(bodies: Iterable[Object]) -> dict[tuple[str, str], Object]:
    return {
        (f"{dig(crd, 'spec', 'group')}/{version.get('name')}", dig(crd, "spec", "names", "kind")): schema
        for crd in bodies
        if crd["kind"] == CRD.kind
        for version in dig(crd, "spec", "versions") or ()
        if (schema := dig(version, "schema", "openAPIV3Schema"))
    }


def _shape_of(crd: Object) -> set[_Path]:
    """Return each served version, and each of its fields."""
    versions = (each for each in dig(crd, "spec", "versions") or () if dig(each, "served"))
    return {path for each in versions for path in _paths(dig(each, "schema", "openAPIV3Schema"), (each["name"],))}


def _paths(schema: object, path: _Path) -> Iterator[_Path]:
    yield path
    if not isinstance(schema, dict):
        return
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        yield (*path, _ANY_FIELD)
    for name, inner in (schema.get("properties") or {}).items():
        if path[1:] or name not in ("apiVersion", "kind", "metadata"):
            yield from _paths(inner, (*path, name))
    if schema.get("items"):
        yield from _paths(schema["items"], path)
    if schema.get("additionalProperties"):
        yield from _paths(schema["additionalProperties"], (*path, "<key>"))


def _is_allowed(path: _Path, shape: set[_Path]) -> bool:
    """Say whether the nearest field around it that the shape has takes any field."""
    around = next((path[:length] for length in range(len(path) - 1, 0, -1) if path[:length] in shape), None)
    return around is not None and (*around, _ANY_FIELD) in shape


def without_losses(context: Context, objects: Sequence[ChartObject]) -> list[ChartObject]:
    """Return a revision's objects. A CRD among its templates keeps the versions and fields that it would lose."""
    refs = {obj.key: CRD.ref_of(obj.body) for obj in objects if obj.is_crd and not obj.hook}
    found = read_all(context, list(refs.values()))

    def safe(obj: ChartObject) -> ChartObject:
        live = found[refs[obj.key]] if obj.key in refs else None
        if not (live and (lost := _losses(live, obj.body))):
            return obj
        context.report.warn(f"{refs[obj.key]} keeps {lost}, which the chart's lacks; {_OR_REPLACE}")
        versions = _with_versions_of(live, obj.body["spec"]["versions"])
        return obj.with_body({**obj.body, "spec": {**obj.body["spec"], "versions": versions}})

    return list(map(safe, objects))


def without_unknown_fields(
    context: Context, objects: Sequence[ChartObject], due: Sequence[Target] = ()
) -> list[ChartObject]:
    """Return the objects without the fields that their CRDs do not know, which the server drops for Helm."""
    coming = [*(target.manifest.body for target in due), *(obj.body for obj in objects)]
    kinds = {(obj.body["apiVersion"], obj.body["kind"]) for obj in objects if not obj.built_in_ref("")}
    schemas = {**_schemas_in(_live_crds(context, kinds - _schemas_in(coming).keys())), **_schemas_in(coming)}

    def fit(obj: ChartObject) -> ChartObject:
        schema = schemas.get((obj.body["apiVersion"], obj.body["kind"]))
        dropped = list[str]()
        obj = obj.with_body(without_fields_not_in_schema(obj.body, schema, dropped)) if schema else obj
        if dropped:
            subject = f"{obj.origin}: {obj.body['kind']} {obj.body['metadata']['name']}"
            context.report.warn(f"{subject}: its CRD has no place for {listed(dropped)}, which is left out")
        return obj

    return list(map(fit, objects))


def _live_crds(context: Context, kinds: Iterable[tuple[str, str]]) -> list[Object]:
    """Return those that may be read."""
    resources = filter(None, (context.api.discovery.find(*kind) for kind in sorted(kinds)))
    refs = [CRD.named(f"{each.plural}.{each.group}") for each in resources if each.is_custom]
    return [live for live in read_each(context.api, refs).values() if isinstance(live, dict)]


def _losses(live: Object, body: Object) -> str:
    """Name the versions and fields that objects would lose if `body` took the place of `live`."""
    new = _shape_of(body)
    stored = {(name,) for name in dig(live, "status", "storedVersions") or ()}
    declared = {(each.get("name"),) for each in dig(body, "spec", "versions") or ()}
    lost = {path for path in _shape_of(live) - new if not _is_allowed(path, new)} | (stored - declared)
    outermost = sorted(".".join(path) for path in lost if path[:-1] not in lost)
    return listed(outermost, 3)
