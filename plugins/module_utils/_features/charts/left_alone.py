"""The fields in which a chart's objects may differ from its revision, without that being drift."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..._input.pointers import Pointer
from ..._manifests.sets import Ignore, ManifestSet
from ..._manifests.targets import Target
from ..._objects.fieldsets import FieldSet, below, entries_of, fields_of, step_for, union, value_at
from ..._objects.marks import FROM_CHART, LEFT_ALONE
from ..._objects.resources import SECRET, Object, annotations_of, dig, labels_of, without_keys
from ..._write.change import Update
from ..._write.context import Context
from ..._write.read import read_all
from .objects import ChartObject, members_of
from .random_values import names_in

HELM = "helm"


class LeftAlone(NamedTuple):
    """A field that differs from the revision's manifest and is no drift, until the next revision.

    That is what the chart's hooks have changed, what it renders only for an install, and what differed at its adoption.
    """

    kind: str
    name: str
    # Empty for the whole object, which is then not even created again.
    pointer: Pointer

    @classmethod
    def of(cls, body: Object, pointer: Pointer = ()) -> LeftAlone:
        """Return the entry for a field, or for the whole object.

        Of a Secret only the data is left alone, so that it is always created again.
        """
        return cls(
            body["kind"], body["metadata"]["name"], pointer or (("data",) if body["kind"] == SECRET.kind else ())
        )

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" + (f": {'.'.join(self.pointer)}" if self.pointer else ", which is missing")


def changed_by_others(context: Context, manifest_set: ManifestSet, targets: Sequence[Target]) -> list[LeftAlone]:
    """Return what the cluster has otherwise than the targets, because someone other than we or Helm has changed it."""
    refs = [target.ref for target in targets]
    context.api.forget(refs)
    found = read_all(context, refs, manifest_set.label)
    changed = []
    for target in targets:
        body, live = target.manifest.body, found[target.ref]
        if live is None:
            if target.ref.resource != SECRET:
                changed.append(LeftAlone.of(body))
            continue
        owners = [fields_of(each) for each in entries_of(live)]
        ours = union(*(fields_of(each) for each in entries_of(live) if each["manager"] in (manifest_set.manager, HELM)))
        declared = {"data": body.get("data")} if target.ref.resource == SECRET else _content(body)
        changed += (LeftAlone.of(body, pointer) for pointer in _changed(declared, live, [ours] if ours else [], owners))
    return changed


def only_in(install: Iterable[ChartObject], upgrade: Iterable[ChartObject]) -> list[LeftAlone]:
    """Return the objects and the fields that the render of an install has, and that of an upgrade lacks."""
    later = {obj.key: obj.body for obj in upgrade}
    return [
        LeftAlone.of(obj.body, pointer)
        for obj in members_of(install)
        for pointer in (_lacking(_content(obj.body), later[obj.key]) if obj.key in later else [()])
    ]


def ignoring(manifest_set: ManifestSet, left_alone: Iterable[LeftAlone]) -> ManifestSet:
    rules = (Ignore(each.kind, each.name, (each.pointer,)) for each in left_alone if each.pointer)
    return replace(manifest_set, ignore=[*manifest_set.ignore, *rules])


def marked(target: Target, left_alone: Sequence[LeftAlone], *, is_applied: bool) -> Target:
    """Return the target as it is to be applied. One that is left alone as a whole stays a member, unwritten."""
    ref, manifest = target.ref, target.manifest
    pointers = [each.pointer for each in left_alone if each[:2] == (ref.resource.kind, ref.name)]
    if any(pointers):
        return target._replace(manifest=replace(manifest, annotations={**manifest.annotations, LEFT_ALONE: "true"}))
    if not (pointers and is_applied):
        return target
    return target._replace(
        manifest=replace(manifest, change=lambda context, live: Update(context, ref, live, lambda _live: None))
    )


def _content(body: Object) -> Object:
    annotations = without_keys(annotations_of(body), [FROM_CHART])
    metadata = {"labels": labels_of(body), "annotations": annotations}
    return {**without_keys(body, ("apiVersion", "kind")), "metadata": metadata}


def _changed(declared: Any, live: Any, ours: list[FieldSet], owners: list[FieldSet]) -> Iterator[Pointer]:
    """Yield the declared fields that someone else has changed.

    A write takes a field from its owner, so one that is still ours differs only by the server's spelling.
    """
    # A map whose every key has been taken from us is still listed as ours, just as one that we own whole.
    has_lost_its_keys = isinstance(declared, dict) and (any(owners) or not declared.keys() <= set(live or ()))
    if (ours == [{}] and not has_lost_its_keys) or declared == live:
        return
    if isinstance(declared, dict) and (isinstance(live, dict) or not declared):
        children = [(key, f"f:{key}", value) for key, value in declared.items()]
    elif isinstance(declared, list) and any(owners):
        children = [(str(at), step_for(item, *owners) or "", item) for at, item in enumerate(declared)]
    else:
        yield from [()] if declared or live else []
        return
    for token, step, value in children:
        # A list's item that has no key is found by its value.
        present = value_at(live, (step,)) if step else next((each for each in live or () if each == value), None)
        yield from ((token, *rest) for rest in _changed(value, present, below(ours, step), below(owners, step)))


def _lacking(one: Any, other: Any) -> Iterator[Pointer]:
    if one == other:
        return
    if isinstance(one, dict) and (isinstance(other, dict) or other is None):
        children = [(key, value, dig(other, key)) for key, value in one.items()]
    elif (names := names_in(one)) and (others := names_in(other)):
        by_name = dict(zip(others, other))
        children = [(str(at), item, by_name.get(name)) for at, (name, item) in enumerate(zip(names, one))]
    else:
        return
    for token, value, counterpart in children:
        if counterpart is None and value not in (None, {}):
            yield (token,)
        else:
            yield from ((token, *rest) for rest in _lacking(value, counterpart))
