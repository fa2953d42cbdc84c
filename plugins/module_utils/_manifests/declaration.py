"""What a set sends for one manifest: with its marks and hash, and without what `ignore` and `append` keep out."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._input import pointers
from .._input.failure import Failure
from .._input.pointers import Pointer
from .._objects.compare import contains, holds
from .._objects.fieldsets import (
    FieldSet,
    Path,
    below,
    describe,
    entries_of,
    fields_of,
    from_paths,
    has_values,
    is_atomic,
    is_path,
    matches,
    owned_by,
    owned_by_others,
    step_for,
    value_at,
    with_values,
)
from .._objects.marks import MANAGED_BY, MANAGER, PART_OF
from .._objects.resources import (
    SECRET,
    SERVICE,
    Object,
    annotations_of,
    dig,
    digest,
    labels_of,
    with_metadata,
    without_keys,
)
from .._objects.stored import Stored, damaged, json_annotation, read_json_annotation
from .._objects.workloads import checksum_subject, checksums_in, pod_annotations, with_pod_annotations
from .._write.context import Context
from .._write.guards import is_irreplaceable
from .sets import ManifestSet, merged_regions, projects_of_set
from .targets import Target

_Lists = dict[Path, list[Any]]
# Each an entry as it is declared, and as the server stores it. Only the server can tell its defaults from an edit.
Defaults = list[list[Any]]

_DEFAULTS = "defaults"
_COMMAND_LINES = ("f:args", "f:command")


class Appending:
    """A set's entries in a list that Kubernetes does not merge, and that has others' entries too.

    An apply would replace such a list, so the list is left out of that, and patched. An annotation says what the set
    has added.
    """

    def __init__(self, manifest_set: ManifestSet, body: Object, live: Object, learnt: Defaults | None = None) -> None:
        self._set = manifest_set
        self._live = live
        self._recorded, self._recorded_defaults = _recorded(live, manifest_set.appended_annotation)
        self._record: _Lists = {}
        self._defaults: Defaults = []
        # The lists that are patched, as they should be.
        self.lists: _Lists = {}
        self._body = body
        self._owners = [fields_of(entry) for entry in entries_of(live)]
        if not (manifest_set.append or self._recorded):
            return
        known = [*self._recorded_defaults, *(learnt or ())]
        declared = {
            path: [self._as_stored(entry, known) for entry in entries]
            for path, entries in _unmerged_in(body, self._owners)
            if isinstance(entries, list)
        }
        for path in {**self._recorded, **declared}:
            if self._is_shared(path) and (manifest_set.append or path not in declared):
                self._edit(path, declared.get(path, []))
            elif manifest_set.append and path in declared:
                # The apply sets it, and others may add to it later.
                self._record[path] = declared[path]

    @property
    def is_done(self) -> bool:
        return all(value_at(self._live, path) == entries for path, entries in self.lists.items())

    def rest_of(self, body: Object) -> Object:
        """Return what is left to apply."""
        for path in self.lists:
            body = _without_list(body, path)
        return body

    def defaults_in(self, dry_run_result: Object) -> Defaults:
        """Return what the server's dry run has added to the entries."""
        return [
            [sent, stored]
            for path, entries in {**self._record, **self.lists}.items()
            for sent, stored in zip(entries, value_at(dry_run_result, path) or ())
            if sent != stored and contains(stored, sent)
        ]

    def onto(self, obj: Object) -> Object:
        """Return the object with the lists and the annotation. It is the same object if there is nothing to write."""
        key = self._set.appended_annotation
        record = {path: each for path, each in self._record.items() if each}
        if self.is_done and (record, self._defaults) == (self._recorded, self._recorded_defaults):
            return obj
        annotations = without_keys(annotations_of(obj), [key])
        marks = {json_annotation(path): each for path, each in record.items()}
        if self._defaults:
            marks[_DEFAULTS] = self._defaults
        if marks:
            annotations[key] = json_annotation(marks)
        return with_metadata(with_values(obj, self.lists), labels_of(obj), annotations)

    def check_nothing_is_dropped(self, dry_run_patch: Callable[[], Object | None]) -> None:
        """Raise Failure if a patch would drop what others have put into a list or a map that is replaced whole.

        An entry may leave out only what the server puts back. `dry_run_patch` shows that, or else gives None.
        """
        if self._set.append is False or not (self._set.patch or self._recorded):
            return
        for path, declared in _unmerged_in(self._body, self._owners):
            present = value_at(self._live, path)
            ours = self._recorded.get(path, [])
            if not (self._is_shared(path) and _drops_entries(present, declared, ours, operator.eq)):
                continue
            if not _drops_entries(present, declared, ours, contains):
                dry_run_result = dry_run_patch()
                if not (dry_run_result and _drops_entries(present, value_at(dry_run_result, path), ours, operator.eq)):
                    continue
            adding = (
                "Set append: true to add to them"
                if isinstance(present, list)
                else "Kubernetes replaces this map whole, so nothing can be appended inside it. Restate their entries"
            )
            raise Failure(
                f"others' entries in {describe([path])} would go. {adding}, or set append: false to replace them"
            )

    def _as_stored(self, entry: Any, known: Defaults) -> Any:
        pair = next((each for each in known if each[0] == entry), None)
        if pair and self._set.append:
            self._defaults.append(pair)
        return pair[1] if pair else entry

    def _has_other_owners(self, path: Path) -> bool:
        return bool(_nodes_at(owned_by_others(self._live, self._set.manager), path))

    def _is_shared(self, path: Path) -> bool:
        nodes = _nodes_at(self._owners, path)
        is_ours_alone = bool(nodes) and not (self._has_other_owners(path) or self._of_other_sets(path))
        return bool(value_at(self._live, path)) and not (any(nodes) or is_ours_alone)

    def _of_other_sets(self, path: Path) -> list[Any]:
        own = self._set.appended_annotation
        keys = (key for key in annotations_of(self._live) if key != own and key.split("/")[0] == own.split("/")[0])
        return [entry for key in keys for entry in _recorded(self._live, key)[0].get(path, [])]

    def _edit(self, path: Path, declared: list[Any]) -> None:
        entries = list(value_at(self._live, path))
        added = self._recorded.get(path, [])
        of_other_sets = self._of_other_sets(path)
        for entry in added:
            if entry in entries and entry not in declared + of_other_sets:
                entries.remove(entry)
        self._record[path] = [entry for entry in declared if entry in added + of_other_sets or entry not in entries]
        missing = [entry for entry in declared if entry not in entries]
        if path[-1] in _COMMAND_LINES and missing and not _goes_on(entries, declared, missing):
            raise Failure(f"{describe([path])} has some of these words already; write each option as one, --NAME=VALUE")
        self.lists[path] = [*entries, *missing]


def _goes_on(present: list[Any], declared: list[Any], missing: list[Any]) -> bool:
    """Say whether appending only the missing words keeps each value behind its option."""
    are_whole_options = all(str(word).startswith("-") for word in declared)
    return are_whole_options or [*present, *missing][-len(declared) :] == declared


def _recorded(live: Object, key: str) -> tuple[_Lists, Defaults]:
    marks = read_json_annotation(live, key, list)
    try:
        defaults = [[declared, stored] for declared, stored in marks.pop(_DEFAULTS, [])]
        lists = [(json.loads(path), entries) for path, entries in marks.items()]
    except (TypeError, ValueError):
        raise damaged(key) from None
    if not all(is_path(path) for path, _ in lists):
        raise damaged(key)
    return {tuple(path): entries for path, entries in lists}, defaults


def _nodes_at(owners: list[FieldSet], path: Path) -> list[FieldSet]:
    return [node for fields in owners if (node := dig(fields, *path)) is not None]


def _unmerged_in(declared: Any, owners: list[FieldSet], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the lists that Kubernetes is not known to merge, and the maps that it is known to replace whole."""
    if (isinstance(declared, list) and not any(owners)) or (isinstance(declared, dict) and path and is_atomic(owners)):
        yield path, declared
    elif isinstance(declared, list):
        for item in declared:
            if step := step_for(item, *owners):
                yield from _unmerged_in(item, below(owners, step), (*path, step))
    elif isinstance(declared, dict):
        for key, value in declared.items():
            yield from _unmerged_in(value, below(owners, f"f:{key}"), (*path, f"f:{key}"))


def _drops_entries(present: Any, declared: Any, ours: list[Any], is_same: Callable[[Any, Any], bool]) -> bool:
    """Say whether `declared` lacks a list's entry or a map's key that is present, and that is not among `ours`."""
    if isinstance(present, list) and isinstance(declared, list):
        return not all(entry in ours or any(is_same(entry, each) for each in declared) for entry in present)
    if isinstance(present, dict) and isinstance(declared, dict):
        return any(
            key not in declared or _drops_entries(each, declared[key], [], is_same) for key, each in present.items()
        )
    return False


def _without_list(node: Any, path: Path) -> Any:
    step, rest = path[0], path[1:]
    if isinstance(node, list):
        return [_without_list(item, rest) if matches(item, step) else item for item in node]
    inner = _without_list(node[step[2:]], rest) if rest and step[2:] in node else None
    others = without_keys(node, [step[2:]])
    return {**others, step[2:]: inner} if inner else others


def without_ignored(body: Object, ignored: Iterable[Pointer]) -> Object:
    for pointer in pointers.last_first(ignored):
        body = _without(body, pointer)
    return body


def leave_to_others(body: Object, live: Object, ignored: Iterable[Pointer]) -> tuple[Object, FieldSet]:
    """Return what to apply in the place of `body`, and the region that the set must stop owning first."""
    paths = []
    for pointer in pointers.last_first(ignored):
        path, rest = _locate(pointer, body, live)
        if path and rest:
            # Part of a value that is only ever written whole cannot be left out, so it is sent as it is.
            body = pointers.replaced(body, pointer, pointers.resolve(value_at(live, path), rest))
        elif path or pointer[-1].isdecimal():
            body = _without(body, pointer)
            if path:
                paths.append(path)
    return body, from_paths(paths)


def with_present_values(body: Object, live: Object, ignored: Iterable[Pointer]) -> Object:
    """Return `body` with the ignored fields as `live` has them, for the object that is to replace that."""
    for pointer in pointers.last_first(ignored):
        path, rest = _locate(pointer, body, live)
        if path:
            body = pointers.replaced(body, pointer, pointers.resolve(value_at(live, path), rest))
    return body


def _without(body: Object, pointer: Pointer) -> Object:
    """Take out a field, and each parent that this leaves empty: an empty map would be a declaration of its own."""
    if pointers.resolve(body, pointer) is None:
        return body
    body = pointers.replaced(body, pointer, None)
    return _without(body, pointer[:-1]) if pointers.resolve(body, pointer[:-1]) in ({}, []) else body


def _locate(pointer: Pointer, declared: Any, live: Object) -> tuple[Path | None, Pointer]:
    """Return the path as far as ownership is tracked, and the rest. No path if `live` lacks a list item on the way."""
    path: Path = ()
    owners = [fields_of(entry) for entry in entries_of(live)]
    for position, token in enumerate(pointer):
        if is_atomic(owners):
            return path, pointer[position:]
        if path and path[-1].startswith("k:") and token in json.loads(path[-1][2:]):
            raise Failure(f"its {token} cannot be ignored, since it tells a list's items apart; ignore the whole item")
        child = pointers.resolve(declared, (token,))
        step = step_for(child, *owners) if isinstance(declared, list) else f"f:{token}"
        if step is None:
            return None, ()
        path = (*path, step)
        declared = child
        owners = below(owners, step)
    return path, ()


class Declaration:
    """One manifest as a set declares it: with the task's metadata, the set's marks, and a hash of both."""

    def __init__(self, context: Context, manifest_set: ManifestSet, target: Target) -> None:
        ref, manifest = target.ref, target.manifest.body
        # These stay out of the hash, so that a value which another module has renewed is no reason to write.
        self._checksums = target.checksums
        self._adopted_checksums = target.adopted_checksums
        self._filled = target.filled
        self._set = manifest_set
        self._ref = ref
        self._project_labels = context.project_labels
        self._defaults: Defaults = []
        self._ignored = manifest_set.ignored_in(ref)
        unfilled = with_metadata(
            {**manifest, "metadata": {**manifest["metadata"], "namespace": ref.namespace}},
            {**labels_of(manifest), **context.labels, **target.manifest.labels},
            {**annotations_of(manifest), **context.annotations, **target.manifest.annotations},
        )
        self._digest = self._hash(unfilled)
        self.body: Object = with_values(unfilled, self._filled)

    def for_replacing(self, live: Object, also_ignored: list[Pointer], annotations: dict[str, str]) -> Object:
        """Return the object that is to take the place of `live`, with what was left to others as they had it."""
        return self.marked(with_present_values(self.body, live, [*self._ignored, *also_ignored]), None, annotations)

    def for_update(self, live: Object) -> tuple[Object, FieldSet]:
        """Return the part of `body` that is not left to others, and the region that is."""
        body, ignored = leave_to_others(self.body, live, self._ignored)
        appending = self.appending(live)
        return appending.rest_of(body), merged_regions(ignored, from_paths(appending.lists))

    def appending(self, live: Object) -> Appending:
        return Appending(self._set, self.body, live, self._defaults)

    def learn_defaults(self, live: Object, dry_run_result: Object) -> None:
        self._defaults += self.appending(live).defaults_in(dry_run_result)

    def marked(self, body: Object, live: Object | None, annotations: dict[str, str]) -> Object:
        """Return what to send: `body` with the set's marks and checksums, and these `annotations` too."""
        annotations = {**self._adopted_checksums, **annotations}
        return with_pod_annotations(self._with_marks(body, live, annotations), self._checksums)

    def _with_marks(self, body: Object, live: Object | None, annotations: dict[str, str]) -> Object:
        ours = owned_by(live, self._set.manager)
        # Projects stay out of the hash, and none takes another's label away.
        projects = dict.fromkeys(sorted(projects_of_set(self._set, live)), "true")
        labels = {**labels_of(body), **self._membership(live), **projects, **self._project_labels}
        is_our_label = dig(ours, "f:metadata", "f:labels", f"f:{MANAGED_BY}") is not None
        if live is None or (is_our_label and labels_of(live).get(MANAGED_BY) == MANAGER):
            labels.setdefault(MANAGED_BY, MANAGER)
        desired = with_metadata(
            body, labels, {**annotations_of(body), self._set.hash_annotation: self._digest, **annotations}
        )
        return _with_live_values(desired, live, ours) if self._ref.resource == SECRET and live else desired

    def is_reapplied(self, live: Object) -> bool:
        """Say whether this is what the set applied last."""
        has_hash = annotations_of(live).get(self._set.hash_annotation) == self._digest
        return has_hash and self._has_checksums(live) and has_values(live, self._filled)

    def is_held_by(self, live: Object) -> bool:
        if not (self.is_reapplied(live) and self.appending(live).is_done):
            return False
        desired = self._with_marks(self.for_update(live)[0], live, {})
        manager = self._set.manager
        if self._ref.resource == SECRET and not desired.get("data", {}).items() <= live.get("data", {}).items():
            return False
        return holds(desired, live, owned_by(live, manager) or None, owned_by_others(live, manager))

    def other_applyset(self, live: Object | None) -> str | None:
        """Return the ID in the object's ApplySet label, if the set needs that label and another has it."""
        found = labels_of(live).get(PART_OF)
        return found if self._set.applyset_id and found != self._set.applyset_id else None

    def can_be_second_member(self, live: Object) -> bool:
        """Say whether the set can share another ApplySet's object: it never deletes it, and has another manager."""
        is_never_deleted = self._set.patch or is_irreplaceable(self._ref)
        ours = dig(owned_by(live, self._set.manager), "f:metadata", "f:labels", f"f:{PART_OF}")
        return is_never_deleted and ours is None

    def stays_headless(self, live: Object) -> bool:
        """Say whether a Service would stay headless unasked: the server keeps even a `None` that an apply drops."""
        if self._ref.resource != SERVICE or dig(live, "spec", "clusterIP") != "None":
            return False
        spec = self.body.get("spec") or {}
        is_theirs = any(dig(each, "f:spec", "f:clusterIP") == {} for each in owned_by_others(live, self._set.manager))
        return not (is_theirs or spec.get("clusterIP") or spec.get("clusterIPs") or spec.get("type") == "ExternalName")

    def _has_checksums(self, live: Object) -> bool:
        """Say whether it has the present checksums, and its pod template none that the set has stopped keeping."""
        present = pod_annotations(live)
        wanted = {*pod_annotations(self.body), *self._checksums}
        others = list(filter(checksum_subject, present.keys() - wanted))
        ours = others and dig(owned_by(live, self._set.manager), "f:spec", "f:template", "f:metadata", "f:annotations")
        has_all = {**self._adopted_checksums, **self._checksums}.items() <= checksums_in(live).items()
        return has_all and not any(f"f:{key}" in (ours or ()) for key in others)

    def _membership(self, live: Object | None) -> dict[str, str]:
        manifest_set = self._set
        if not manifest_set.applyset_id:
            return {manifest_set.label: "true"}
        is_second = live is not None and (
            manifest_set.second_part_of_label in labels_of(live)
            or (self.other_applyset(live) and self.can_be_second_member(live))
        )
        return {
            manifest_set.label: "true",
            manifest_set.second_part_of_label if is_second else PART_OF: manifest_set.applyset_id,
        }

    def _hash(self, unfilled: Object) -> str:
        body = without_ignored(unfilled, self._ignored)
        hashed = with_metadata(body, {**labels_of(body), **self._membership(None)}, annotations_of(body))
        if self._ref.resource == SECRET:
            # A hash of a Secret's values would let anyone who can describe it test guesses.
            hashed["data"] = sorted(hashed.get("data", ()))
        return digest(hashed)


def _with_live_values(secret: Object, live: Object, ours: FieldSet | None) -> Object:
    """Keep an apply from emptying a placeholder that was filled in, or dropping a key that has become write-once."""
    stored = live.get("data", {})
    owned = {key for key in stored if dig(ours, "f:data", f"f:{key}") is not None}
    data = {key: value for key, value in secret.get("data", {}).items() if value or key in owned or not stored.get(key)}
    data = {**{key: stored[key] for key in owned & Stored(live).write_once_keys}, **data}
    return {**secret, "data": data} if "data" in secret or data else secret
