"""Which of other managers' fields an apply takes over, so that it can remove them. Forcing alone cannot."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..._objects.fieldsets import FieldSet, Path, from_paths, leaves, undeclared, union, value_at, within, without
from ..._objects.managers import (
    ManagerEntry,
    can_give_fields,
    entries_of,
    fields_of,
    leave_behind,
    set_of,
    sets_on,
    transfer,
)
from ..._objects.marks import KEEP_ANNOTATIONS, LEFT_BEHIND
from ..._objects.metadata import LAST_APPLIED, annotations_of, dig, labels_of
from ..._objects.resources import Object
from .. import ownership
from ..manifest import is_bookkeeping
from ..manifest_set import ManifestSet

# The managers of `kubectl apply` and of kubernetes.core, which may have written a manifest that ours succeeds.
_USUAL_PREDECESSORS = ("kubectl-client-side-apply", "OpenAPI-Generator")
_ROLLOUT_RESTART: FieldSet = {
    "f:spec": {"f:template": {"f:metadata": {"f:annotations": {".": {}, "f:kubectl.kubernetes.io/restartedAt": {}}}}}
}
_LAST_APPLIED: FieldSet = {"f:metadata": {"f:annotations": {f"f:{LAST_APPLIED}": {}}}}
_KEEP_ANNOTATIONS = from_paths(("f:metadata", "f:annotations", f"f:{key}") for key in KEEP_ANNOTATIONS)


class Inheritance(NamedTuple):
    # The live object, with the fields moved to the set's manager. The same object if none are.
    heir: Object
    predecessors: list[str]
    is_whole: bool


def inherit(manifest_set: ManifestSet, body: Object, live: Object, named: Collection[str]) -> Inheritance:
    """Succeed the `named` managers, and at first contact the usual ones, where `body` restates their work."""
    candidates = {*named, *(() if sets_on(live) else _USUAL_PREDECESSORS)} - {manifest_set.manager}
    entries = [each for each in entries_of(live) if each["manager"] in candidates and can_give_fields(each, live)]
    entries = [entry for entry in entries if set_of(entry) or not manifest_set.patch]
    if not entries:
        return Inheritance(live, [], is_whole=False)
    sets = [entry for entry in entries if set_of(entry)]
    tools = [entry for entry in entries if not set_of(entry)]
    # What the set has overridden since is the tool's work too.
    work = union(*map(ownership.content_fields, tools))
    earlier = ownership.overridden(manifest_set, live)
    sections = [step for step, node in work.items() if _restates(union(node, earlier.get(step, {})), body, step)]
    is_whole = bool(tools) and _is_whole(body, live, tools, sections)
    region = _region(body, union(*map(fields_of, tools)), sections, is_whole=is_whole)

    def claim(entry: ManagerEntry) -> FieldSet:
        if entry in sets:
            return without(fields_of(entry), _keys_without_new_value(body, live))
        return without(within(fields_of(entry), region), _KEEP_ANNOTATIONS) if entry in tools else {}

    predecessors = sorted({entry["manager"] for entry in entries if claim(entry)})
    heir = transfer(live, manifest_set.manager, claim)
    for entry in sets:
        heir = leave_behind(heir, entry["manager"], {"f:data": {}})
    return Inheritance(heir, predecessors, is_whole)


def inherit_whole_spec(manifest_set: ManifestSet, live: Object) -> Object:
    def claim(entry: ManagerEntry) -> FieldSet:
        return without(within(fields_of(entry), {"f:spec": {}}), _ROLLOUT_RESTART)

    return transfer(live, manifest_set.manager, claim)


def reclaim(manifest_set: ManifestSet, body: Object, live: Object) -> Object:
    """Take back what the set once left behind and now declares again, so that dropping it again removes it."""

    def claim(entry: ManagerEntry) -> FieldSet:
        if entry["manager"] != LEFT_BEHIND:
            return {}
        unwanted = union(from_paths(undeclared(fields_of(entry), body)), _keys_without_new_value(body, live))
        return without(fields_of(entry), within(fields_of(entry), unwanted))

    return transfer(live, manifest_set.manager, claim)


def leftovers(body: Object, live: Object) -> Iterator[tuple[str, list[Path]]]:
    """Yield each tool whose work `body` restates, with the items that it has in lists that `body` declares."""
    for entry in entries_of(live):
        work = ownership.content_fields(entry)
        if (
            set_of(entry)
            or entry["manager"] == LEFT_BEHIND
            or not any(_is_declared(body, path) for path in leaves(work))
        ):
            continue
        if items := [path for path in undeclared(work, body) if path[-1].startswith("k:")]:
            yield entry["manager"], items


def _keys_without_new_value(body: Object, live: Object) -> FieldSet:
    keys = (live.get("data") or {}) if body["kind"] == "Secret" else {}
    return from_paths(("f:data", f"f:{key}") for key in keys if not dig(body, "data", key))


def _restates(node: FieldSet, body: Object, *path: str) -> bool:
    return any(_is_declared(body, (*path, *leaf)) for leaf in leaves(node)) if node else _is_declared(body, path)


def _is_declared(body: Object, path: Path) -> bool:
    return value_at(body, path) is not None


def _region(body: Object, fields: FieldSet, sections: list[str], *, is_whole: bool) -> FieldSet:
    """Return what to succeed. A Secret's data never is."""
    region: FieldSet = {step: {} for step in sections if (body["kind"], step) != ("Secret", "f:data")}
    restated = [
        step
        for step in ("f:labels", "f:annotations")
        if is_whole and (node := dig(fields, "f:metadata", step)) and _restates(node, body, "f:metadata", step)
    ]
    metadata: FieldSet = {"f:metadata": {step: {} for step in restated}} if restated else {}
    # kubectl's copy of its manifest is stale from now on, and for a Secret it holds the old values.
    return ownership.merged_regions({**region, **metadata}, _LAST_APPLIED if sections or is_whole else {})


def _is_whole(body: Object, live: Object, tools: list[ManagerEntry], sections: list[str]) -> bool:
    """Say whether the tools made the object, and `body` takes the place of all that they put into it."""
    work = union(*map(ownership.content_fields, tools))
    others = [ownership.content_fields(each) for each in entries_of(live) if each not in tools and not set_of(each)]
    if not work:
        # Only the metadata can tell a manifest of the object from one that adds to it.
        return _metadata(body) == _metadata(live) and not any(others) and not body.keys() - live.keys()
    if not sections or any(_has_larger_share(fields, work) for fields in others):
        return False
    if body["kind"] == "Secret" and any(undeclared(work.get("f:data", {}), body.get("data"))):
        return False
    # A single value that the manifest leaves out, such as a Secret's type, is usually the server's default.
    if any(isinstance(live.get(step[2:]), (dict, list)) for step in work.keys() - set(sections)):
        return False
    # An account or a role has so few fields that one of them says little.
    return any(work.values()) or _metadata(live).keys() <= _metadata(body).keys()


def _metadata(obj: Object) -> dict[str, str]:
    return {key: value for key, value in {**labels_of(obj), **annotations_of(obj)}.items() if not is_bookkeeping(key)}


def _has_larger_share(fields: FieldSet, work: FieldSet) -> bool:
    has_begun_a_section = any("." in node for node in fields.values())
    return has_begun_a_section or len(list(leaves(fields))) >= len(list(leaves(work)))
