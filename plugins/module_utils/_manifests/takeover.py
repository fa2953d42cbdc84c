"""Which fields a set takes over from other tools and sets, so that it can remove them. Forcing an apply cannot."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from .._client.errors import Refusal
from .._input.failure import Failure
from .._objects.fieldsets import (
    FieldSet,
    ManagerEntry,
    Path,
    can_give_fields,
    entries_of,
    fields_of,
    from_paths,
    leave_behind,
    leaves,
    owned_by,
    set_of,
    sets_on,
    transfer,
    undeclared,
    union,
    value_at,
    within,
    without,
)
from .._objects.marks import FROM_CHART, KEEP_ANNOTATIONS, LEFT_ALONE, LEFT_BEHIND, MANAGER, PART_OF, SET_MANAGER_PREFIX
from .._objects.resources import LAST_APPLIED, Object, annotations_of, content_of, dig, labels_of
from .._write.context import Context
from .declaration import Declaration
from .manifest import is_bookkeeping
from .sets import ManifestSet, content_fields, is_own, merged_regions, overridden
from .targets import Target

# The managers of `kubectl apply` and of kubernetes.core, which may have written a manifest that ours replaces.
_USUAL_PREDECESSORS = ("kubectl-client-side-apply", "OpenAPI-Generator")
_ROLLOUT_RESTART: FieldSet = {
    "f:spec": {"f:template": {"f:metadata": {"f:annotations": {".": {}, "f:kubectl.kubernetes.io/restartedAt": {}}}}}
}
_LAST_APPLIED: FieldSet = {"f:metadata": {"f:annotations": {f"f:{LAST_APPLIED}": {}}}}
_KEEP_ANNOTATIONS = from_paths(("f:metadata", "f:annotations", f"f:{key}") for key in KEEP_ANNOTATIONS)


class TakenFields(NamedTuple):
    """The fields that a set takes over, and from whom. `is_whole` says that the object then counts as its own."""

    # The live object, with the fields moved to the set's manager. The same object if none are.
    reassigned: Object
    predecessors: list[str]
    is_whole: bool


def take_fields(manifest_set: ManifestSet, body: Object, live: Object, named: Collection[str]) -> TakenFields:
    """Take the fields that `body` restates from the `named` managers, and in a first apply from the usual ones."""
    candidates = {*named, *(() if sets_on(live) else _USUAL_PREDECESSORS)} - {manifest_set.manager}
    entries = [each for each in entries_of(live) if each["manager"] in candidates and can_give_fields(each, live)]
    entries = [entry for entry in entries if set_of(entry) or not manifest_set.patch]
    if not entries:
        return TakenFields(live, [], is_whole=False)
    sets = [entry for entry in entries if set_of(entry)]
    tools = [entry for entry in entries if not set_of(entry)]
    # What the set has overridden since is the tool's work too.
    work = union(*map(content_fields, tools))
    earlier = overridden(manifest_set, live)
    sections = [step for step, node in work.items() if _restates(union(node, earlier.get(step, {})), body, step)]
    is_whole = bool(tools) and _is_whole(body, live, tools, sections)
    region = _region(body, union(*map(fields_of, tools)), sections, is_whole=is_whole)

    def claim(entry: ManagerEntry) -> FieldSet:
        if entry in sets:
            return without(fields_of(entry), _keys_without_new_value(body, live))
        return without(within(fields_of(entry), region), _KEEP_ANNOTATIONS) if entry in tools else {}

    predecessors = sorted({entry["manager"] for entry in entries if claim(entry)})
    reassigned = transfer(live, manifest_set.manager, claim)
    for entry in sets:
        reassigned = leave_behind(reassigned, entry["manager"], {"f:data": {}})
    return TakenFields(reassigned, predecessors, is_whole)


def take_whole_spec(manifest_set: ManifestSet, live: Object) -> Object:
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
        work = content_fields(entry)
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
    """Return the region to take over. A Secret's data is never part of it."""
    region: FieldSet = {step: {} for step in sections if (body["kind"], step) != ("Secret", "f:data")}
    restated = [
        step
        for step in ("f:labels", "f:annotations")
        if is_whole and (node := dig(fields, "f:metadata", step)) and _restates(node, body, "f:metadata", step)
    ]
    metadata: FieldSet = {"f:metadata": {step: {} for step in restated}} if restated else {}
    # kubectl's copy of its manifest is stale from now on, and for a Secret it holds the old values.
    return merged_regions({**region, **metadata}, _LAST_APPLIED if sections or is_whole else {})


def _is_whole(body: Object, live: Object, tools: list[ManagerEntry], sections: list[str]) -> bool:
    """Say whether the tools made the object, and `body` takes the place of all that they put into it."""
    work = union(*map(content_fields, tools))
    others = [content_fields(each) for each in entries_of(live) if each not in tools and not set_of(each)]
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
    entries = {**labels_of(obj), **annotations_of(obj)}
    return {
        key: value for key, value in entries.items() if not (is_bookkeeping(key) or key in (FROM_CHART, LEFT_ALONE))
    }


def _has_larger_share(fields: FieldSet, work: FieldSet) -> bool:
    has_begun_a_section = any("." in node for node in fields.values())
    return has_begun_a_section or len(list(leaves(fields))) >= len(list(leaves(work)))


class Takeover:
    """Decides from whom a set takes over one object: the tools that made it, or another set that gives it up."""

    def __init__(self, context: Context, manifest_set: ManifestSet, target: Target, declaration: Declaration) -> None:
        self._context = context
        self._set = manifest_set
        self._target = target
        self._declaration = declaration

    def is_due(self, live: Object) -> bool:
        """Say, without a request, whether there may be something to inherit."""
        return self._candidate(live).reassigned is not live

    def taken(self, live: Object) -> TakenFields:
        """Return what the set inherits. Only a whole object can take the place of what made one."""
        taken = self._candidate(live)
        makers = [manager for manager in taken.predecessors if not _has_only_borrowed(manager, live)]
        refusal = self._refusal_of_manifest_alone() if makers else None
        if refusal is None:
            return taken
        if named := ", ".join(manager for manager in makers if manager in self._set.take_over_from):
            problem = (
                "the manifest could not be checked" if refusal.lacks_permission else "the manifest is only a part of it"
            )
            raise Failure(
                f"it cannot be taken over from {named}, because {problem} ({refusal}); "
                "give the whole object, or apply this in an item with patch: true"
            )
        return self._with_whole_spec(TakenFields(live, [], is_whole=False))

    def check_may_join(self, live: Object, desired: Object, taken: TakenFields) -> None:
        """Raise Failure if `desired` would take the object from an ApplySet that has not given it up."""
        takes_the_label = PART_OF in labels_of(desired) and self._declaration.other_applyset(live)
        if not takes_the_label or self._context.other_items.set_that_dropped(
            self._target.ref, labels_of(live)[PART_OF]
        ):
            return
        label = ("f:metadata", "f:labels", f"f:{PART_OF}")
        holder = next((set_of(each) for each in entries_of(live) if dig(fields_of(each), *label) == {}), None)
        if holder is None or holder == self._set.name:
            raise Failure(f"it belongs to another ApplySet; to move it, remove its label {PART_OF}")
        if f"{SET_MANAGER_PREFIX}{holder}" not in taken.predecessors:
            raise Failure(
                f"it belongs to another ApplySet, that of the set {holder}. If that set was renamed or is to give it "
                f"up, add take_over_from: [{SET_MANAGER_PREFIX}{holder}] to this one; afterwards, running {holder} "
                "with prune and state: withdrawn removes what is left of it"
            )

    def _candidate(self, live: Object) -> TakenFields:
        named = [*self._set.take_over_from, *self._sets_that_hand_over(live)]
        return self._with_whole_spec(take_fields(self._set, self._declaration.body, live, named))

    def _sets_that_hand_over(self, live: Object) -> list[str]:
        """Return the managers of the site's sets that have dropped an object which this one now declares."""
        if owned_by(live, self._set.manager) is not None:
            return []
        labels = (PART_OF, *(ManifestSet(name).second_part_of_label for name in sets_on(live)))
        names = (
            self._context.other_items.set_that_dropped(self._target.ref, labels_of(live).get(label)) for label in labels
        )
        managers = [f"{SET_MANAGER_PREFIX}{name}" for name in names if name]
        return [manager for manager in managers if not self._set.patch or _has_only_borrowed(manager, live)]

    def _with_whole_spec(self, taken: TakenFields) -> TakenFields:
        if not self._target.manifest.owns_whole_spec:
            return taken
        return taken._replace(reassigned=take_whole_spec(self._set, taken.reassigned))

    def _refusal_of_manifest_alone(self) -> Refusal | None:
        """Tell a fragment from a whole object, by whether the server would create it."""
        try:
            self._context.api.create(self._target.ref, content_of(self._declaration.body), MANAGER, dry_run=True)
        except Refusal as refusal:
            if refusal.is_transient:
                raise
            is_denied = refusal.lacks_permission and not self._context.check_mode
            return refusal if refusal.lacks_required_fields or is_denied else None
        return None


def _has_only_borrowed(manager: str, live: Object) -> bool:
    name = set_of({"manager": manager})
    return name is not None and not is_own(ManifestSet(name), live)
