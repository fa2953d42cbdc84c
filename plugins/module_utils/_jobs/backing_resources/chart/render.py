"""What a chart has rendered, in the form in which it is stored."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...._failure import about
from ...._input import limits
from ...._input.documents import load_all
from ...._manifests.manifest import Manifest, normalize
from ...._objects.metadata import annotations_of, dig, labels_of, with_metadata
from ...._objects.resources import SECRET, Object, Ref
from ..chart_options import FROM_CHART
from ..sources import APPLIED_HOOKS, hooks_of, objects_in, with_generated_name

# Helm puts this before each file's output. It cannot be inside a text, since that is indented.
_SOURCE = re.compile(r"^---\n# Source: (.+)\n", re.MULTILINE)
_IN_CRDS = re.compile(r"([^/]+/charts/)*([^/]+/)?crds/.*")


class Part(NamedTuple):
    """One object, and the chart's file that it is from."""

    origin: str
    body: Object

    @property
    def key(self) -> str:
        """What is the same for one object in any two renders. A chart may have a hook of one name for each event."""
        metadata, group = self.body["metadata"], self.body["apiVersion"].rpartition("/")[0]
        events = () if self.is_secret else sorted(self.events)
        return "/".join([group, self.body["kind"], metadata.get("namespace") or "", metadata["name"], *events])

    @property
    def object_key(self) -> str:
        """The same for a hook and a member of one name."""
        return "/".join(self.key.split("/")[:4])

    @property
    def events(self) -> set[str]:
        """Those at which it runs as a hook, such as `pre-install`."""
        return hooks_of(self.body)

    @property
    def is_secret(self) -> bool:
        return (self.body["apiVersion"], self.body["kind"]) == (SECRET.api_version, SECRET.kind)

    @property
    def is_in_crds(self) -> bool:
        return bool(_IN_CRDS.fullmatch(self.origin)) and "/templates/" not in self.origin

    @property
    def manifest(self) -> Manifest:
        if self.events:
            return Manifest(self.body, self.origin)
        annotations = {**annotations_of(self.body), FROM_CHART: "true"}
        return Manifest(with_metadata(self.body, labels_of(self.body), annotations), self.origin)

    @property
    def secret(self) -> Ref:
        return SECRET.ref_of(self.body)


class Render(NamedTuple):
    # Tells this render from any other, even one of the same inputs.
    id: str
    # A hash of the chart and the values.
    inputs: str
    release: str
    is_upgrade: bool
    parts: Sequence[Part]
    # For each Secret of another item whose data it holds, as NAMESPACE/NAME, a hash of that data.
    followed: Mapping[str, str]
    # The secret texts of this render, and of the last few, which objects that were not applied may still have.
    hidden: Sequence[Sequence[str]]
    # The Secrets and hooks that only earlier renders had, without their content.
    former: Sequence[Part]
    made_at: str

    @classmethod
    def from_json(cls, content: Mapping[str, object]) -> Render:
        render = cls(**{field: content[field] for field in cls._fields})  # type: ignore[arg-type]
        return render._replace(
            parts=[Part(*each) for each in render.parts], former=[Part(*each) for each in render.former]
        )

    @property
    def members(self) -> list[Part]:
        return [part for part in self.parts if not part.events]

    @property
    def secrets(self) -> dict[Ref, Object]:
        return {part.secret: part.body for part in self.parts if part.is_secret}

    def hooks(self, when: str) -> list[Part]:
        """Return those that run `pre` or `post`, in the order in which Helm runs them."""
        event = f"{when}-{'upgrade' if self.is_upgrade else 'install'}"
        return sorted((part for part in self.parts if event in part.events), key=_position)


def parts_in(output: str, namespace: str) -> list[Part]:
    """Return the objects in Helm's output, without the hooks that never run here. Each Secret gets its namespace."""
    parts = [part for part in _parts(output, namespace) if not part.events or part.events & APPLIED_HOOKS]
    limits.check_objects(len(parts), "the chart")
    # Subcharts may bring one CRD each.
    last = {part.key: part for part in parts}
    return [part for part in parts if not part.is_in_crds or last[part.key] is part]


def _parts(output: str, namespace: str) -> Iterator[Part]:
    first, *rest = _SOURCE.split(output)
    for origin, text in zip(["the chart", *rest[::2]], [first, *rest[1::2]]):
        with about(origin):
            for found in objects_in(load_all(text, last_key_wins=True)):
                part = Part(origin, normalize(with_generated_name(found)))
                if part.is_secret:
                    part.body["metadata"]["namespace"] = part.body["metadata"].get("namespace") or namespace
                yield part


def _position(hook: Part) -> tuple[int, str]:
    try:
        weight = int(dig(hook.body, "metadata", "annotations", "helm.sh/hook-weight"))
    except (TypeError, ValueError):
        weight = 0
    return weight, hook.body["metadata"]["name"]
