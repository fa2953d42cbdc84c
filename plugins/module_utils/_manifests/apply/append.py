"""`append`: a set's entries in a list that Kubernetes does not merge, and that has others' entries too.

An apply would replace such a list, so it is kept out of that, and patched. An annotation says what the set has added.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from ..._objects.compare import contains
from ..._objects.fieldsets import FieldSet, Path, below, is_atomic, matches, step_for, value_at, with_values
from ..._objects.managers import entries_of, fields_of, owned_by_others
from ..._objects.metadata import annotations_of, dig, labels_of, with_metadata
from ..._objects.resources import Object
from ..._objects.stored import json_annotation, read_json_annotation
from ..manifest_set import ManifestSet

_Lists = dict[Path, list[Any]]


class Appending:
    def __init__(self, manifest_set: ManifestSet, body: Object, live: Object) -> None:
        self._set = manifest_set
        self._live = live
        self._owners = [fields_of(entry) for entry in entries_of(live)]
        self._recorded = _recorded(live, manifest_set.appended_annotation)
        self._record: _Lists = {}
        # The lists that are patched, as they should be.
        self.lists: _Lists = {}
        declared = dict(_lists_in(body, self._owners)) if manifest_set.append or self._recorded else {}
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

    def onto(self, obj: Object) -> Object:
        """Return the object with the lists and the annotation. It is the same object if there is nothing to write."""
        key, record = self._set.appended_annotation, {path: each for path, each in self._record.items() if each}
        if self.is_done and record == self._recorded:
            return obj
        annotations = {name: text for name, text in annotations_of(obj).items() if name != key}
        if record:
            annotations[key] = json_annotation({json_annotation(path): each for path, each in record.items()})
        return with_metadata(with_values(obj, self.lists), labels_of(obj), annotations)

    def _is_shared(self, path: Path) -> bool:
        nodes = _nodes_at(self._owners, path)
        is_ours_alone = bool(nodes) and not _nodes_at(owned_by_others(self._live, self._set.manager), path)
        return bool(value_at(self._live, path)) and not (any(nodes) or is_ours_alone)

    def _edit(self, path: Path, declared: list[Any]) -> None:
        entries, added = list(value_at(self._live, path)), self._recorded.get(path, [])
        prefix, _, name = self._set.appended_annotation.partition("/")
        others = (
            key for key in annotations_of(self._live) if key.startswith(f"{prefix}/") and key != f"{prefix}/{name}"
        )
        of_other_sets = [entry for key in others for entry in _recorded(self._live, key).get(path, [])]
        for entry in added:
            if entry not in declared + of_other_sets and (stored := _as_stored(entry, entries)):
                entries.remove(stored[0])
        ours = added + of_other_sets
        self._record[path] = [entry for entry in declared if entry in ours or entry not in entries]
        missing = (entry for entry in self._record[path] if not (entry in ours and _as_stored(entry, entries)))
        self.lists[path] = [*entries, *missing]


def _as_stored(entry: Any, entries: list[Any]) -> list[Any]:
    """Return those that the entry may have become with the server's defaults, the likeliest first."""
    return sorted((each for each in entries if contains(each, entry)), key=lambda each: len(json.dumps(each)))


def _recorded(live: Object, key: str) -> _Lists:
    return {tuple(json.loads(path)): entries for path, entries in read_json_annotation(live, key, list).items()}


def _nodes_at(owners: list[FieldSet], path: Path) -> list[FieldSet]:
    return [node for fields in owners if (node := dig(fields, *path)) is not None]


def _lists_in(declared: Any, owners: list[FieldSet], path: Path = ()) -> Iterator[tuple[Path, list[Any]]]:
    """Yield the lists that Kubernetes is not known to merge."""
    if isinstance(declared, list) and not any(owners):
        yield path, declared
    elif isinstance(declared, list):
        for item in declared:
            if step := step_for(item, *owners):
                yield from _lists_in(item, below(owners, step), (*path, step))
    elif isinstance(declared, dict) and not is_atomic(owners):
        for key, value in declared.items():
            yield from _lists_in(value, below(owners, f"f:{key}"), (*path, f"f:{key}"))


def _without(node: Any, path: Path) -> Any:
    step, rest = path[0], path[1:]
    if isinstance(node, list):
        return [_without(item, rest) if matches(item, step) else item for item in node]
    inner = _without(node[step[2:]], rest) if rest and step[2:] in node else None
    others = {key: value for key, value in node.items() if key != step[2:]}
    return {**others, step[2:]: inner} if inner else others
