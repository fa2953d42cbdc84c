"""What a chart is rendered from: its archive, its values, and other items' Secrets."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from secrets import token_hex
from typing import Any

from ..._client.api import encode_as_yaml
from ..._input.arguments import leaves_of
from ..._input.failure import Failure, about
from ..._input.pointers import Pointer
from ..._input.text import from_base64
from ..._objects.fieldsets import sets_on
from ..._objects.marks import DECLARED
from ..._objects.mask import credentials_in, is_credential
from ..._objects.resources import NOT_YET_KNOWN, SECRET, Object, Ref, annotations_of, dig, digest, secret_data
from ..._secrets.versions import Logins, logins_in
from ..._write.context import Context
from ..._write.read import read_all
from .helm import Archive, File, helm_for
from .history import Revision
from .objects import secrets_of
from .options import Chart, ValueFrom, merged_values
from .record import Attempt


class Inputs:
    """What a chart is rendered from.

    Make one after reading the release, so that a slow run cannot put older values in the place of newer ones.
    """

    def __init__(self, context: Context, chart: Chart, timeout: float, *, skips_unknown: bool = False) -> None:
        """Read `values_from`. With `skips_unknown`, each render gets a random value for one that a plan cannot tell."""
        self._context = context
        self.chart = chart
        self._timeout = timeout
        self._sources = read_all(context, [each.secret for each in chart.values_from], skips_unknown=skips_unknown)
        known = [each for each in chart.values_from if each.secret in self._sources]
        self.unknown_values = [each for each in chart.values_from if each not in known]
        self._given = [(each.path, _text_of(context, each, self._sources[each.secret])) for each in known]
        # The Secrets of other items that the chart looks up, as they were when the revision was found to be right.
        self.looked_up: Mapping[Ref, Object | None] = {}
        values = leaves_of([file.documents for file in chart.files if file.is_encrypted])
        encrypted = (str(each) for each in values if not isinstance(each, (bool, type(None))))
        self.secret_texts = [*(text for _, text in self._given), *encrypted]
        context.report.mask.add([*self.secret_texts, *([chart.source_digest] if chart.patches else ())])
        self._digest = digest([chart.source, chart.release, chart.all_values, self._given])

    @cached_property
    def archive(self) -> Archive:
        chart = self.chart
        if chart.archive:
            return Archive(from_base64(chart.archive["content"]))
        if not chart.has_source:
            raise Failure(
                f"the chart {chart.ref} has to be rendered, and the item does not say where it is from. Set repo, or "
                "give an oci:// address as ref. A folder as ref takes no version"
            )
        with helm_for(self._context, chart, self._timeout) as helm:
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

    def match_attempt(self, attempt: Attempt) -> bool:
        # The collection 1.2.0 kept no hash of the variables, and had no patches.
        if attempt.inputs != self._digest or (
            attempt.variables != self.chart.variables if attempt.variables else self.chart.patches
        ):
            return False
        followed = {SECRET.at(name): each for name, each in attempt.followed.items()}
        self.looked_up = read_all(self._context, list(followed))
        return all(_digest_of(live) == followed[ref] for ref, live in self.looked_up.items())

    def match_revision(self, revision: Revision) -> bool:
        """Say whether Helm has made the revision from this chart and these values."""
        values = merged_values(self.chart.all_values, self._values_from())
        chart = self.chart
        if chart.patches or revision.values != values:
            return False
        if chart.has_source:
            return self.archive.is_chart_of(revision.content)
        return (revision.chart_name, revision.chart_version) == (chart.ref, chart.version)

    def guess_lookups(self, revision: Revision) -> None:
        """Note the Secrets of other items that an adopted revision names, since no render shows what it looks up."""
        if self.chart.has_source and not self.archive.mentions(b"lookup"):
            return
        files = self.archive.files if self.chart.has_source else revision.templates
        context, own = self._context, secrets_of(revision.objects)
        templates = (text.decode(errors="replace") for path, text in files.items() if "templates/" in path)
        text = json.dumps([revision.values, [obj.body for obj in revision.objects]]) + "".join(templates)
        found = SECRET.by_ref(context.api.select(SECRET, context.namespace, metadata_only=True))
        named = [
            ref
            for ref, live in found.items()
            if is_written_by_item(live) and f'"{ref.name}"' in text and ref not in own
        ]
        self.looked_up = read_all(context, named)

    def added_to(self, attempt: Attempt) -> Attempt:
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
            credentials=[
                [ref.namespace or "", ref.name, key, text]
                for ref, key, text in (*given, *found)
                if is_credential(key, text.encode())
            ],
        )

    def _values_from(self) -> Object:
        given: Object = {}
        unknown = ((each.path, token_hex(16)) for each in self.unknown_values)
        for path, text in (*self._given, *unknown):
            _put(given, self.chart.all_values, path, text)
        return given


def is_written_by_item(secret: Object | None) -> bool:
    """Say whether an item has written the Secret."""
    return DECLARED in annotations_of(secret) or bool(sets_on(secret))


def retired_among(context: Context, credentials: Sequence[Sequence[str]]) -> list[Ref]:
    """Return the Secrets that no longer have a credential which was taken from them, unless a login still has it."""
    found = read_all(context, [SECRET.named(name, namespace) for namespace, name, _, _ in credentials])
    users = read_all(context, list(map(SECRET.at, logins_in(found.values()))))
    still_valid = {value for live in users.values() for value in secret_data(live).values()}
    values = ((SECRET.named(name, namespace), key, text.encode()) for namespace, name, key, text in credentials)
    return sorted({ref for ref, key, value in values if value not in {secret_data(found[ref]).get(key), *still_valid}})


def _text_of(context: Context, source: ValueFrom, live: Object | None) -> str:
    value = secret_data(live).get(source.key)
    problem = f"has no key {source.key}" if live else "does not exist"
    if value is None and context.check_mode:
        context.report.warn(f"{source.secret} {problem}; check mode assumes that it will be there for values_from")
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
    below = values[key] if isinstance(values, list) else dig(values, key)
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
