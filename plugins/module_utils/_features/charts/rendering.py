"""Renders a chart with Helm's dry run, and makes of that what a revision is to hold."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import unquote

from ..._input.failure import Failure
from ..._manifests.sets import ManifestSet
from ..._objects.resources import CLAIM, JOB, SECRET, Object, Ref, dig, with_annotations, without_keys
from ..._objects.workloads import inputs_of
from ..._secrets.versions import ACCEPTED_SUFFIX
from ..._write.context import Context
from ..._write.read import read_all
from .crds import Crds, without_losses, without_unknown_fields
from .gateway import Gateway, Overrides
from .helm import Helm, helm_for
from .history import records_for_dry_run
from .inputs import Inputs, is_written_by_item
from .left_alone import LeftAlone, only_in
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
from .random_values import RandomValuePolicy, RandomValues, Values, texts_of, with_random_values
from .release import Release, secret_texts

_HIDDEN_RENDERS = 5
_HELM_KEEPS = {"helm.sh/resource-policy": "keep"}


class RenderResult(NamedTuple):
    # Helm's record of the revision, whose manifest and hooks are yet to be replaced by `objects`.
    content: Object
    objects: Sequence[ChartObject]
    crds: Crds
    random_values: RandomValues
    left_alone: Sequence[LeftAlone]
    secret_texts: Sequence[Sequence[str]]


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
        chart = archive or self._inputs.archive.content
        is_upgrade = bool(overrides.revisions)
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
        self._helm.forget_discovery()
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
    context.api.require_own_reads()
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
        first = objects_of(content, dry_runs.patches)
        second = dry_runs.objects(overrides)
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
        others = without_keys(looked_up, own)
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
        anew = self._trial(Overrides(not_found={ref.path for ref in lacking})) or ()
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
        context = self._context
        release = self._release
        present = {obj.object_key for obj in objects}
        earlier = {obj.key: obj for obj in (*release.objects, *release.applied_objects) if not obj.hook}
        dropped = without_keys(earlier, present)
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
        now = [*self._inputs.secret_texts, *texts_of(looked_up.values()), *secret_texts(objects)]
        last = self._release.record.attempt
        before = ([text for text in texts if text not in now] for texts in (last.hidden if last else ()))
        return [now, *filter(None, before)][:_HIDDEN_RENDERS]


def crds_in(inputs: Inputs, namespace: str, folders: Collection[str], patches: Patches) -> list[ChartObject]:
    """Return what the charts in these folders of the archive have in `crds/`."""
    archive = inputs.archive
    paths = (path for folder in folders for path in archive.crd_files[folder])
    return [obj for path in paths for obj in objects_in_text(path, archive.files[path], namespace, patches)]
