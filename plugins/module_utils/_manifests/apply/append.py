"""`append`: a set's entries in a list that Kubernetes does not merge, and that has others' entries too.

An apply would replace such a list, so it is kept out of that, and patched. An annotation says what the set has added.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Iterator
from typing import Any

from ..._failure import Failure
from ..._objects.compare import contains
from ..._objects.fieldsets import FieldSet, Path, below, describe, is_atomic, matches, step_for, value_at, with_values
from ..._objects.managers import entries_of, fields_of, owned_by_others
from ..._objects.metadata import annotations_of, dig, labels_of, with_metadata
from ..._objects.resources import Object
from ..._objects.stored import damaged, json_annotation, read_json_annotation
from ..manifest_set import ManifestSet

_Lists = dict[Path, list[Any]]
# Each an entry as it is declared, and as the server stores it. Only the server can tell its defaults from an edit.
Defaults = list[list[Any]]

_DEFAULTS = "defaults"
_COMMAND_LINES = ("f:args", "f:command")


class Appending:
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
            body = _without(body, path)
        return body

    def defaults_in(self, rehearsed: Object) -> Defaults:
        """Return what the server's dry run has added to the entries."""
        return [
            [sent, stored]
            for path, entries in {**self._record, **self.lists}.items()
            for sent, stored in zip(entries, value_at(rehearsed, path) or ())
            if sent != stored and contains(stored, sent)
        ]

    def onto(self, obj: Object) -> Object:
        """Return the object with the lists and the annotation. It is the same object if there is nothing to write."""
        key, record = self._set.appended_annotation, {path: each for path, each in self._record.items() if each}
        if self.is_done and (record, self._defaults) == (self._recorded, self._recorded_defaults):
            return obj
        annotations = {name: text for name, text in annotations_of(obj).items() if name != key}
        marks = {json_annotation(path): each for path, each in record.items()}
        if self._defaults:
            marks[_DEFAULTS] = self._defaults
        if marks:
            annotations[key] = json_annotation(marks)
        return with_metadata(with_values(obj, self.lists), labels_of(obj), annotations)

    def check_nothing_is_dropped(self, rehearse: Callable[[], Object | None]) -> None:
        """Raise Failure if a patch would drop what others have put into a list or a map that is replaced whole.

        An entry may leave out only what the server puts back. `rehearse` shows that, or gives None if it cannot ask.
        """
        if self._set.append is False or not (self._set.patch or self._recorded):
            return
        for path, declared in _unmerged_in(self._body, self._owners):
            present, ours = value_at(self._live, path), self._recorded.get(path, [])
            if not (self._is_shared(path) and _drops_entries(present, declared, ours, operator.eq)):
                continue
            if not _drops_entries(present, declared, ours, contains):
                rehearsed = rehearse()
                if not (rehearsed and _drops_entries(present, value_at(rehearsed, path), ours, operator.eq)):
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
        entries, added = list(value_at(self._live, path)), self._recorded.get(path, [])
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
        return {tuple(json.loads(path)): entries for path, entries in marks.items()}, defaults
    except (TypeError, ValueError):
        raise damaged(key) from None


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


def _without(node: Any, path: Path) -> Any:
    step, rest = path[0], path[1:]
    if isinstance(node, list):
        return [_without(item, rest) if matches(item, step) else item for item in node]
    inner = _without(node[step[2:]], rest) if rest and step[2:] in node else None
    others = {key: value for key, value in node.items() if key != step[2:]}
    return {**others, step[2:]: inner} if inner else others
