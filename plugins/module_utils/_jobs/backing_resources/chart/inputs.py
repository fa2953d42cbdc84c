"""What a chart is rendered from: its archive, the values, and the Secrets of other items."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

from ...._client.api import encode_as_yaml
from ...._failure import Failure, about
from ...._input.plain import leaves_of
from ...._input.pointers import Pointer
from ...._input.text import from_base64
from ...._objects.managers import sets_on
from ...._objects.marks import DECLARED
from ...._objects.mask import credentials_in, is_credential
from ...._objects.metadata import NOT_YET_KNOWN, annotations_of, digest, secret_data
from ...._objects.resources import SECRET, Object, Ref
from ...._secrets.logins import Logins, logins_in
from ...._task.context import Task
from ...._write.read import read_all
from ..chart_options import Chart, ValueFrom, merged_values
from .archive import Archive
from .helm import File, helm_for
from .history import Revision
from .parts import secrets_of
from .record import Attempt


class Inputs:
    """Make one after reading the release, so that a slow run cannot put older values in the place of newer ones."""

    def __init__(self, task: Task, chart: Chart, timeout: float) -> None:
        self._task = task
        self.chart = chart
        self._timeout = timeout
        self._sources = read_all(task, [each.secret for each in chart.values_from])
        self._given = [(each.path, _text_of(task, each, self._sources[each.secret])) for each in chart.values_from]
        # The Secrets of other items that the chart looks up, as they were when the revision was found to be right.
        self.looked_up: Mapping[Ref, Object | None] = {}
        values = leaves_of([file.documents for file in chart.files if file.is_encrypted])
        encrypted = (str(each) for each in values if not isinstance(each, (bool, type(None))))
        self.hidden = [*(text for _, text in self._given), *encrypted]
        task.report.mask.add([*self.hidden, *([chart.source_digest] if chart.patches else ())])
        self._digest = digest([chart.source, chart.release, chart.all_values, self._given])

    @cached_property
    def archive(self) -> Archive:
        chart = self.chart
        if chart.archive:
            return Archive(from_base64(chart.archive["content"]))
        with helm_for(self._task, chart, self._timeout) as helm:
            archive = Archive(helm.pull())
        found = str(archive.metadata.get("version"))
        if chart.version and _numbers(found) != _numbers(chart.version):
            raise Failure(f"Helm takes the version {chart.version} for a range, and finds {found}; give that exactly")
        return archive

    @property
    def files(self) -> list[File]:
        """The values, as for `helm -f`."""
        return [
            *(File(file.path, file.text.encode()) for file in self.chart.files),
            File("values", encode_as_yaml(self.chart.values)),
            File("values_from", encode_as_yaml(self._values_from())),
        ]

    @property
    def logins(self) -> Logins:
        return logins_in([*self._sources.values(), *self.looked_up.values()])

    def are_those_of(self, attempt: Attempt) -> bool:
        # Release 1.2.0 kept no hash of the variables, and had no patches.
        if attempt.inputs != self._digest or (
            attempt.variables != self.chart.variables if attempt.variables else self.chart.patches
        ):
            return False
        followed = {SECRET.at(name): each for name, each in attempt.followed.items()}
        self.looked_up = read_all(self._task, list(followed))
        return all(_digest_of(live) == followed[ref] for ref, live in self.looked_up.items())

    def are_in(self, revision: Revision) -> bool:
        """Say whether Helm has made the revision from this chart and these values."""
        values = merged_values(self.chart.all_values, self._values_from())
        return not self.chart.patches and revision.values == values and self.archive.is_chart_of(revision.content)

    def guess_lookups(self, revision: Revision) -> None:
        """For a revision that is adopted, and so not rendered: take each Secret of another item that it names."""
        if not self.archive.mentions(b"lookup"):
            return
        task, own = self._task, secrets_of(revision.parts)
        templates = (text.decode(errors="replace") for path, text in self.archive.files.items() if "templates/" in path)
        text = json.dumps([revision.values, [part.body for part in revision.parts]]) + "".join(templates)
        found = SECRET.by_ref(task.api.select(SECRET, task.namespace, metadata_only=True))
        named = [ref for ref, live in found.items() if is_kept(live) and f'"{ref.name}"' in text and ref not in own]
        self.looked_up = read_all(task, named)

    def noted_in(self, attempt: Attempt) -> Attempt:
        given = [(each.secret, each.key, text) for each, (_, text) in zip(self.chart.values_from, self._given)]
        found = [
            (ref, key, value.decode(errors="replace"))
            for ref, live in self.looked_up.items()
            for key, value in credentials_in(live).items()
        ]
        return attempt._replace(
            variables=self.chart.variables,
            inputs=self._digest,
            followed={ref.place: _digest_of(live) for ref, live in self.looked_up.items()},
            taken=[
                [ref.namespace or "", ref.name, key, text]
                for ref, key, text in (*given, *found)
                if is_credential(key, text.encode())
            ],
        )

    def _values_from(self) -> Object:
        given: Object = {}
        for path, text in self._given:
            _put(given, self.chart.all_values, path, text)
        return given


def is_kept(secret: Object | None) -> bool:
    """Say whether an item has written the Secret."""
    return DECLARED in annotations_of(secret) or bool(sets_on(secret))


def retired_among(task: Task, taken: Sequence[Sequence[str]]) -> list[Ref]:
    """Return the Secrets that no longer have a credential which was taken from them, unless a login still has it."""
    found = read_all(task, [SECRET.named(name, namespace) for namespace, name, _, _ in taken])
    users = read_all(task, list(map(SECRET.at, logins_in(found.values()))))
    still_valid = {value for live in users.values() for value in secret_data(live).values()}
    values = ((SECRET.named(name, namespace), key, text.encode()) for namespace, name, key, text in taken)
    return sorted({ref for ref, key, value in values if value not in {secret_data(found[ref]).get(key), *still_valid}})


def _text_of(task: Task, source: ValueFrom, live: Object | None) -> str:
    value = secret_data(live).get(source.key)
    problem = f"has no key {source.key}" if live else "does not exist"
    if value is None and task.check_mode:
        task.report.warn(f"{source.secret} {problem}; check mode assumes that it will be there for values_from")
        return NOT_YET_KNOWN
    with about(f"values_from: {source.secret}"):
        if value is None:
            raise Failure(f"it {problem}, so nothing was changed; create it first")
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise Failure(f"its {source.key} is not text, and a chart's values have to be") from None


def _put(target: Any, values: Any, path: Pointer, text: str) -> None:
    """Set `text` at `path` of the last values file. Helm merges no lists, so one of `values` on the way is copied."""
    token, rest = path[0], path[1:]
    if isinstance(target, list) and not (token.isdecimal() and int(token) < len(target)):
        raise Failure("a path of values_from leads into a list of the values that has no such item")
    key: Any = int(token) if isinstance(target, list) else token
    below = values[key] if isinstance(values, list) else values.get(key) if isinstance(values, dict) else None
    if not rest:
        target[key] = text
        return
    if not isinstance(target[key] if isinstance(target, list) else target.get(key), (dict, list)):
        target[key] = deepcopy(below) if isinstance(below, list) else {}
    _put(target[key], below, rest, text)


def _digest_of(secret: Object | None) -> str:
    return digest(secret and secret.get("data"))


def _numbers(version: str) -> list[str]:
    return [*version.removeprefix("v").partition("+")[0].split("."), "0", "0"][:3]
