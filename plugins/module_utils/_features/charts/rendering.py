"""Renders a chart from its archive, its values and other items' Secrets, with Helm's dry run."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import cached_property
from secrets import token_hex
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..._client.api import encode_as_yaml
from ..._input.arguments import leaves_of
from ..._input.failure import Failure, about
from ..._input.pointers import Pointer
from ..._input.text import from_base64
from ..._manifests.sets import ManifestSet
from ..._objects.fieldsets import sets_on
from ..._objects.marks import DECLARED
from ..._objects.mask import credentials_in, is_credential
from ..._objects.resources import (
    CLAIM,
    JOB,
    NOT_YET_KNOWN,
    SECRET,
    Object,
    Ref,
    annotations_of,
    dig,
    digest,
    secret_data,
    with_annotations,
)
from ..._objects.workloads import inputs_of
from ..._secrets.versions import ACCEPTED_SUFFIX, Logins, logins_in
from ..._write.context import Context
from ..._write.read import read_all
from .crds import Crds, without_losses, without_unknown_fields
from .gateway import Gateway, Overrides
from .helm import Archive, File, Helm, helm_for
from .history import Revision, records_for_dry_run
from .objects import (
    KEPT,
    TO_PRUNE,
    ChartObject,
    Patches,
    members_of,
    objects_in_text,
    objects_of,
    release_of,
    secrets_of,
)
from .options import Chart, ValueFrom, merged_values
from .random_values import RandomValuePolicy, RandomValues, Values, texts_of, with_random_values
from .record import Attempt, LeftAlone, only_in
from .release import Release, secret_texts

_HIDDEN_RENDERS = 5
_HELM_KEEPS = {"helm.sh/resource-policy": "keep"}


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
        self.hidden = [*(text for _, text in self._given), *encrypted]
        context.report.mask.add([*self.hidden, *([chart.source_digest] if chart.patches else ())])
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


class RenderResult(NamedTuple):
    # Helm's record of the revision, whose manifest and hooks are yet to be replaced by `objects`.
    content: Object
    objects: Sequence[ChartObject]
    crds: Crds
    random_values: RandomValues
    left_alone: Sequence[LeftAlone]
    hidden: Sequence[Sequence[str]]


class DryRuns:
    """Helm's dry runs of one chart, which all see the cluster through one gateway."""

    def __init__(self, context: Context, inputs: Inputs, helm: Helm, gateway: Gateway) -> None:
        self._context = context
        self._inputs = inputs
        self._helm = helm
        self.gateway = gateway
        self.patches = Patches(inputs.chart.patches)

    def run(self, overrides: Overrides, archive: bytes | None = None) -> Object:
        """Return Helm's record of the revision that it would make."""
        self.gateway.overrides = overrides
        chart, is_upgrade = archive or self._inputs.archive.content, bool(overrides.revisions)
        return self._helm.dry_run(chart, self._inputs.files, self.gateway.url, is_upgrade=is_upgrade)

    def objects(self, overrides: Overrides) -> list[ChartObject]:
        return objects_of(self.run(overrides), self.patches)

    def overrides(self, after: int, if_missing: Sequence[ChartObject]) -> Overrides:
        """Return those for an upgrade that comes `after` this revision, or for 0 an install."""
        namespace = self._context.namespace
        refs = (obj.built_in_ref(namespace) for obj in if_missing)
        return Overrides(
            revisions=records_for_dry_run(self._inputs.chart.release, namespace, after) if after else (),
            if_missing={ref.path: obj.body for ref, obj in zip(refs, if_missing) if ref},
        )

    def crds(self, manifest_set: ManifestSet) -> Crds:
        """Return those of `crds/`. Later runs see their kinds."""
        archive, policy = self._inputs.archive, self._inputs.chart.crds
        folders = list(archive.crd_files) if policy != "skip" else []
        if any(folders):
            markers = self.run(Overrides(), archive.with_markers()).get("hooks") or ()
            folders = [folder for at, folder in enumerate(folders) if str(at) in (each["name"] for each in markers)]
        objects = crds_in(self._inputs, self._context.namespace, folders, self.patches)
        crds = Crds(self._context, manifest_set, objects, policy)
        self.gateway.add_kinds(target.manifest.body for target in crds.due)
        return crds

    def note_unknown_lookups(self, own: Iterable[ChartObject]) -> bool:
        """Say in a plan that the chart looks up what it may not read, if it does. Helm also reads its `own` objects."""
        names = {obj.body["metadata"]["name"] for obj in own}
        reasons = [why for path, why in self.gateway.unknown.items() if unquote(path).rpartition("/")[2] not in names]
        if not (reasons and self._inputs.archive.mentions(b"lookup")):
            return False
        self._context.report.note_unknown("change", "what the chart makes of its lookups", reasons[0])
        return True


@contextmanager
def open_dry_runs(context: Context, inputs: Inputs, timeout: float) -> Iterator[DryRuns]:
    gateway = Gateway(context.api)
    try:
        with helm_for(context, inputs.chart, timeout) as helm, gateway.serving():
            yield DryRuns(context, inputs, helm, gateway)
    except Failure as failure:
        context.report.mask.add(texts_of(gateway.secrets.values()))
        failure.args = (context.report.mask.text(str(failure)),)
        raise


class Renderer:
    """Renders a chart twice, to find its random values, and makes of that what a revision is to hold."""

    def __init__(self, release: Release, inputs: Inputs, dry_runs: DryRuns) -> None:
        self._context = release.context
        self._release = release
        self._inputs = inputs
        self._dry_runs = dry_runs

    def render(self, after: int) -> RenderResult:
        """Return an upgrade that comes `after` this revision, or for 0 an install. Nothing is written."""
        release, chart = self._release, self._inputs.chart
        dry_runs, applied = self._dry_runs, release.applied_objects
        crds = dry_runs.crds(release.set)
        overrides = dry_runs.overrides(after, [obj for obj in members_of(applied) if obj.is_secret] if after else ())
        content = dry_runs.run(overrides)
        first, second = objects_of(content, dry_runs.patches), dry_runs.objects(overrides)
        dry_runs.patches.check_all_have_matched()
        dry_runs.note_unknown_lookups(first)
        looked_up = dict(dry_runs.gateway.secrets)

        policy = RandomValuePolicy(self._context, first, second)
        may_be_applied = release.record.may_be_applied or (release.is_ours and release.is_applied)
        policy.find_in_use(
            release.record.random_values, applied, is_ours=release.is_ours, may_be_applied=may_be_applied
        )
        objects, random_values = policy.choose_values(chart.on_random, is_upgrade=bool(after))
        made_once = self._secrets_made_once(objects, random_values.newest)
        left_alone = [LeftAlone.of(obj.body) for obj in made_once] + (
            [] if after else self._only_for_an_install(objects)
        )
        objects = (
            [*made_once, *objects] if chart.crds == "replace" else without_losses(self._context, [*made_once, *objects])
        )
        objects = without_unknown_fields(self._context, objects, crds.due)
        objects += self._dropped(objects)

        own = {*secrets_of(objects), *release.record.secrets}
        if release.record.ref in own:
            raise Failure(
                f"the chart has a {release.record.ref} of its own, but its record needs that name; rename the item"
            )
        others = {ref: live for ref, live in looked_up.items() if ref not in own}
        self._inputs.looked_up = {**self._kept_among(others), **self._accepted_by_hooks(objects)}
        return RenderResult(content, objects, crds, random_values, left_alone, self._secret_texts(objects, others))

    def describe(self, after: int) -> Object:
        """Return Helm's record of a revision, for a render that is stored already."""
        secrets = [obj for obj in self._release.objects if obj.is_secret]
        return self._dry_runs.run(self._dry_runs.overrides(after, secrets))

    def _secrets_made_once(self, objects: Sequence[ChartObject], drawn: Values) -> list[ChartObject]:
        """Return the Secrets that the chart renders only while they are missing, or only for an install.

        Helm would delete them at the next upgrade. Here they stay in the manifest, with the values that they have.
        """
        lacking = set(self._release.record.secrets) - set(secrets_of(objects))
        if not (lacking and self._inputs.archive.mentions(b"lookup", b".Release.Is", b".Release.Revision")):
            return []
        anew = self._trial(Overrides(hidden={ref.path for ref in lacking})) or ()
        secrets = [obj for obj in members_of(anew) if obj.is_secret and obj.secret in lacking]
        applied = {obj.secret: obj.body for obj in self._release.applied_objects if obj.is_secret}
        found = read_all(self._context, [obj.secret for obj in secrets])

        def with_its_values(obj: ChartObject) -> ChartObject:
            on_record = with_random_values([obj], {place: value for place, value in drawn.items() if place.path})[
                0
            ].body
            known = {
                key: value
                for each in (on_record, applied.get(obj.secret), found[obj.secret])
                for key, value in (dig(each, "data") or {}).items()
            }
            return obj.with_body({**obj.body, "data": {key: known[key] for key in obj.body.get("data") or ()}})

        return list(map(with_its_values, secrets))

    def _dropped(self, objects: Sequence[ChartObject]) -> list[ChartObject]:
        """Return the members of earlier revisions that the chart no longer has, and the cluster still does."""
        context, release, present = (
            self._context,
            self._release,
            {obj.object_key for obj in objects},
        )
        earlier = {obj.key: obj for obj in (*release.objects, *release.applied_objects) if not obj.hook}
        dropped = {key: obj for key, obj in earlier.items() if key not in present}
        kept = {
            ref: dropped.pop(key)
            for key, obj in list(dropped.items())
            if (ref := obj.built_in_ref(context.namespace)) and ref.resource in (SECRET, CLAIM)
        }
        found = read_all(context, list(kept))
        return [
            *(obj._replace(origin=TO_PRUNE) for obj in dropped.values()),
            *(
                ChartObject(KEPT, with_annotations(obj.body, _HELM_KEEPS))
                for ref, obj in kept.items()
                if release_of(found[ref]) == f"{context.namespace}/{release.name}"
            ),
        ]

    def _only_for_an_install(self, objects: Sequence[ChartObject]) -> list[LeftAlone]:
        if not self._inputs.archive.mentions(b"lookup", b".Release.Is"):
            return []
        upgrade = self._trial(self._dry_runs.overrides(1, members_of(objects)))
        return [] if upgrade is None else only_in(objects, upgrade)

    def _trial(self, overrides: Overrides) -> list[ChartObject] | None:
        """Return what the chart would render at another time. None if it would refuse."""
        with suppress(Failure):
            return self._dry_runs.objects(overrides)
        return None

    def _kept_among(self, secrets: Mapping[Ref, Object | None]) -> dict[Ref, Object | None]:
        """Return those that another item keeps."""
        declared = self._context.other_items.declared
        return {ref: live for ref, live in secrets.items() if is_written_by_item(live) or ref in declared}

    def _accepted_by_hooks(self, objects: Sequence[ChartObject]) -> dict[Ref, Object | None]:
        """Return the Secrets from which a hook's Job sets a login, so that it runs at each stage of a rotation."""
        jobs = (obj.body for obj in objects if obj.hook and obj.body["kind"] == JOB.kind)
        inputs = (
            ref for job in jobs for ref in inputs_of(job, job["metadata"].get("namespace") or self._context.namespace)
        )
        refs = [ref for ref in inputs if ref.resource == SECRET and ref.name.endswith(ACCEPTED_SUFFIX)]
        return self._kept_among(read_all(self._context, refs))

    def _secret_texts(self, objects: Sequence[ChartObject], looked_up: Mapping[Ref, Object | None]) -> list[list[str]]:
        now, last = (
            [*self._inputs.hidden, *texts_of(looked_up.values()), *secret_texts(objects)],
            self._release.record.attempt,
        )
        before = ([text for text in texts if text not in now] for texts in (last.hidden if last else ()))
        return [now, *filter(None, before)][:_HIDDEN_RENDERS]


def crds_in(inputs: Inputs, namespace: str, folders: Collection[str], patches: Patches) -> list[ChartObject]:
    """Return what the charts in these folders of the archive have in `crds/`."""
    archive = inputs.archive
    paths = (path for folder in folders for path in archive.crd_files[folder])
    return [obj for path in paths for obj in objects_in_text(path, archive.files[path], namespace, patches)]
