"""An item's release as the cluster has it: Helm's revisions, our record beside them, and the chart's Secrets.

Any of those Secrets may hold the only copy of a password, so none is applied, and none is pruned.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from ..._input import times
from ..._input.failure import Failure
from ..._input.pointers import Pointer
from ..._manifests.manifest import Manifest
from ..._manifests.sets import ManifestSet
from ..._manifests.sync import applyset_id, parent_of
from ..._manifests.targets import Target, find_targets
from ..._objects.marks import GENERATED_AT, KEEPER
from ..._objects.resources import (
    SECRET,
    Object,
    Ref,
    annotate,
    annotations_of,
    dig,
    digest,
    labels_of,
    secret_data,
    with_metadata,
)
from ..._objects.stored import Stored, json_annotation
from ..._secrets.keep import secret_removal
from ..._secrets.values import SecretEdit
from ..._write.change import run_all
from ..._write.context import Context
from ..._write.other_items import ChartOfItem, OtherItem
from ..._write.read import read_all
from ..._write.report import Outcome, Report
from .history import History, Revision
from .objects import MODULE, ChartObject, as_helms, hooks_for, members_of, secrets_of, with_objects
from .random_values import Place, RandomValues, known_value, possibly_random, texts_of
from .record import APPLIED, Attempt, Overtaken, Record

# But for an image's digest.
_HASH = re.compile(r"(?<!sha256:)\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b")


def list_as_kept(context: Context, refs: Sequence[Ref]) -> None:
    context.report.record(Outcome(ref, "kept") for ref, live in read_all(context, refs).items() if live)


def discard_all(context: Context, refs: Iterable[Ref]) -> None:
    """Delete them, unless a guard objects."""
    found = read_all(context, list(refs)).items()
    context.report.record(
        run_all([secret_removal(context, ref, live, MODULE, lambda stored: stored.given_keys) for ref, live in found])
    )


class SecretWrite(SecretEdit):
    """Writes one of a chart's Secrets."""

    def __init__(
        self,
        context: Context,
        obj: ChartObject,
        marked: Manifest,
        live: Object | None,
        record: Record,
        manifest_set: ManifestSet,
        is_overtaken: Callable[[], bool],
    ) -> None:
        body = obj.body
        as_declared = replace(
            context, annotations={**annotations_of(body), **context.annotations, **marked.annotations}
        )
        super().__init__(
            as_declared, obj.secret, live, self.revise, {**labels_of(body), **marked.labels}, keeper=MODULE
        )
        self.origin = obj.origin
        # A chart may put a hash of the data there.
        self.declared = {*context.labels, *context.annotations}
        self._body = body
        self._key = obj.key
        self._record = record
        self._is_overtaken = is_overtaken
        self._label = manifest_set.label
        self._ignored: Collection[Pointer] = manifest_set.ignored_in(obj.secret)

    def revise(self, draft: Object, live: Object | None) -> list[str]:
        present = dig(live, "data") or {}
        rendered = self._body.get("data") or {}
        # An empty value is a place for a controller to fill.
        ours = {key: value for key, value in rendered.items() if value and not self._is_left_to_others(key, present)}
        data = {**rendered, **present, **ours}
        draft.update({"data": data} if data or "data" in draft else {}, type=self._body.get("type") or "Opaque")
        if self._body.get("immutable"):
            draft["immutable"] = True
        annotate(draft, {KEEPER: MODULE})
        # A key that this version has dropped stays, since an earlier one may come back.
        dropped = (key for key in Stored(live).given_keys if key in present and key not in rendered)
        return [*(key for key, value in rendered.items() if value), *dropped]

    def carry_out(self, live: Object | None) -> Object | None:  # type: ignore[override]
        # After the Secret was read, so that a slow run cannot put back the values of an earlier revision.
        if self._is_overtaken():
            return live
        after = super().carry_out(live)
        for key, value in secret_data(after).items():
            if value != secret_data(live).get(key):
                self.context.mark_as_placeholder(value)
        return after

    def with_marks(self, draft: Object, live: Object | None) -> Object:
        """Add the ages of the values, and the set's label.

        With that, one list finds it beside the set's members, and the event source watches it.
        """
        draft = super().with_marks(draft, live)
        ages = {GENERATED_AT: json_annotation(self._ages(draft, live))}
        return with_metadata(draft, {**labels_of(draft), self._label: "true"}, {**annotations_of(draft), **ages})

    def _ages(self, draft: Object, live: Object | None) -> dict[str, str]:
        """Return when each random value was generated. The time is empty where that is not known."""
        newest, earlier = self._record.random_values
        ages, known = {}, Stored(live).generated_at
        for key, value in (draft.get("data") or {}).items():
            place = Place(self._key, ("f:data", f"f:{key}"))
            is_unchanged = value == dig(live, "data", key)
            if is_unchanged and (place in newest or key in known or not Stored(live).given_keys):
                ages[key] = known.get(key, "")
            elif (attempt := self._record.attempt) and newest.get(place) == value:
                is_new = earlier.get(place) != value and attempt.event != "rollback"
                ages[key] = attempt.made_at if is_new else ""
        return ages

    def must_recreate(self, live: Object, draft: Object) -> bool:
        if live["type"] != draft["type"]:
            raise Failure(
                f"its type is {live['type']}, and a Secret's type cannot change; save what it holds, and delete it"
            )
        if live.get("immutable") and live.get("data") != draft.get("data"):
            raise Failure("it is immutable, and the chart has other data; save what it holds, and delete it")
        return False

    def keys_to_save(self, stored: Stored) -> Collection[str]:
        earlier = self._record.random_values.earlier
        drawn = {
            key
            for key, value in (dig(stored.live, "data") or {}).items()
            if known_value(earlier, Place(self._key, ("f:data", f"f:{key}"))) == value
        }
        return stored.foreign_keys | drawn

    def _is_left_to_others(self, key: str, present: Collection[str]) -> bool:
        return key in present and any(pointer in (("data",), ("data", key)) for pointer in self._ignored)


class Release:
    """One item's release. `name` defaults to that of the last attempt, or else of the set."""

    def __init__(self, context: Context, manifest_set: ManifestSet, record_ref: Ref, name: str | None = None) -> None:
        self.context = context
        self.set = manifest_set
        self.record = Record(context, record_ref)
        if self.record.live:
            context.report.record([Outcome(record_ref, "unchanged")])
        self.name = name or (self.record.attempt.release if self.record.attempt else manifest_set.name)
        self.history = History(context, self.name)
        if (newest := self.history.newest) and not self.is_last_attempt(newest):
            # Another run has made it since the record was read, or was killed before it could write that.
            if newest.for_record and self.history.item == manifest_set.name:
                self.record.begin(newest.for_record)
            else:
                self.record.read_again()
        self.mask_secrets(self.objects)

    @property
    def attempt(self) -> Attempt | None:
        """Our last attempt, unless that was under another name."""
        attempt = self.record.attempt
        return attempt if attempt and attempt.release == self.name else None

    @property
    def names(self) -> list[str]:
        """The releases whose objects are ours."""
        attempt, former = self.record.attempt, self.former
        return [self.name, *([attempt.release] if attempt else ()), *([former.name] if former else ())]

    @property
    def former(self) -> History | None:
        """The records of the name that the release had before, if they are still there."""
        if not (self.record.attempt and self.record.attempt.former_release):
            return None
        name, installed_at = self.record.attempt.former_release
        history = History(self.context, name)
        return history if name != self.name and history.newest and history.newest.installed_at == installed_at else None

    @property
    def newest(self) -> Revision | None:
        """The newest revision, unless the release has been uninstalled."""
        newest = self.history.newest
        return newest if newest and newest.status != "uninstalled" else None

    @property
    def objects(self) -> Sequence[ChartObject]:
        """Those of the newest revision, or of the render that the collection 1.2.0 has stored."""
        if legacy := self.record.legacy_render:
            return legacy.objects
        return self.newest.objects if self.newest else ()

    @property
    def was_ever_ours(self) -> bool:
        attempt, newest = self.attempt, self.newest
        if attempt and (self.record.legacy_render or (newest and newest.installed_at == attempt.installed_at)):
            return True
        return self.history.item == self.set.name

    @property
    def is_ours(self) -> bool:
        """Whether `objects` are those of our last attempt."""
        return bool(self.attempt and self.record.legacy_render) or self.is_last_attempt(self.newest)

    @property
    def is_finished(self) -> bool:
        if self.record.legacy_render:
            return not self.has_hooks_to_run
        return bool(self.newest and self.newest.status == "deployed")

    @property
    def is_applied(self) -> bool:
        return self.is_finished or (self.is_ours and APPLIED in self.record.progress)

    @property
    def has_hooks_to_run(self) -> bool:
        event = self.record.attempt.event if self.record.attempt else ""
        return any(
            hooks_for(self.objects, f"{when}-{event}") and when not in self.record.progress for when in ("pre", "post")
        )

    @property
    def applied_objects(self) -> Sequence[ChartObject]:
        """Those of the last revision that is known to have been applied. A failed one may never have been."""
        if self.is_applied or self.record.legacy_render:
            return self.objects
        return self.history.deployed.objects if self.newest and self.history.deployed else ()

    def is_last_attempt(self, revision: Revision | None) -> bool:
        attempt = self.attempt
        return bool(revision and attempt and (revision.number, revision.made_at) == (attempt.revision, attempt.made_at))

    def check_is_newest(self) -> None:
        """Raise Overtaken if another run, or Helm, has made a revision since."""
        if self.history.has_grown():
            raise Overtaken

    def next_attempt(self, revision: Revision, objects: Sequence[ChartObject], event: str) -> Attempt:
        """Return the attempt for this revision, with all else as the last attempt has it."""
        last = self.record.attempt or Attempt("", 0, self.name, event)
        former = last.former_release if last.release == self.name and self.former else ()
        if last.release != self.name:
            former = [last.release, last.installed_at]
        members = (obj.object_key.split("/") for obj in members_of(objects))
        return last._replace(
            id=secrets.token_hex(8),
            serial=last.serial + 1,
            release=self.name,
            former_release=former,
            event=event,
            revision=revision.number,
            made_at=revision.made_at,
            installed_at=revision.installed_at,
            chart_digest=revision.chart_digest,
            manifest_digest=manifest_digest(objects),
            objects=[
                [group, kind, namespace or self.context.namespace, name] for group, kind, namespace, name in members
            ],
            succeeds_helm=last.succeeds_helm or bool(self.newest and not self.is_ours),
        )

    def new_revision(self, content: Object, objects: Sequence[ChartObject], number: int, status: str) -> Revision:
        """Return a revision with these objects, and with the chart, the values and the notes of a dry run."""
        now, newest = times.to_text(times.now()), self.newest
        is_installed = newest and newest.status != "uninstalling"
        info = {
            "first_deployed": newest.installed_at if newest and is_installed else now,
            "last_deployed": now,
            "status": status,
            "description": "Preparing upgrade" if status == "pending-upgrade" else "Initial install underway",
            "notes": content["info"].get("notes", ""),
        }
        same = {key: content.get(key) for key in ("name", "namespace", "chart", "config")}
        return Revision(with_objects({**same, "version": number, "info": info}, objects))

    def store(self, revision: Revision, source_digest: str | None) -> bool:
        """Store the next revision, and begin its attempt. Return False if another run has been quicker."""
        if not (revision.for_record and self.history.add(revision, self.set.name, source_digest)):
            return False
        self.record.begin(revision.for_record)
        return True

    def random_values_of_helms(self, objects: Sequence[ChartObject]) -> RandomValues:
        """Return all that may be random in a revision of Helm's, with the Secrets as the cluster has them."""
        found = read_all(self.context, secrets_of(objects))

        def as_it_is(obj: ChartObject) -> ChartObject:
            data = dig(found.get(obj.secret), "data") if obj.is_secret else None
            return obj.with_body({**obj.body, "data": data}) if data else obj

        keys = {obj.key for obj in objects}
        drawn = {place: value for place, value in self.record.random_values.newest.items() if place.obj not in keys}
        drawn.update(possibly_random(map(as_it_is, objects)))
        return RandomValues(drawn, drawn)

    def note_helms_values(self, objects: Sequence[ChartObject]) -> None:
        """Put the Secrets and the random values of Helm's revision on record, since `helm uninstall` deletes them."""
        self.record.note_random_values(
            self.random_values_of_helms(objects), [*self.record.secrets, *secrets_of(objects)]
        )

    def targets(
        self, objects: Iterable[ChartObject], others: Sequence[Manifest] = (), manifest_set: ManifestSet | None = None
    ) -> list[Target]:
        """Return the targets for the manifests `others` and for the chart's objects, or end the task."""
        manifests = [*others, *(self._manifest_of(obj, manifest_set or self.set) for obj in objects)]
        targets = find_targets(self.context, manifests, must_be_served=True)
        self.context.report.stop_if_failed()
        return targets

    def mask_secrets(self, objects: Sequence[ChartObject], by_render: Sequence[Sequence[str]] | None = None) -> None:
        """Mask the secret texts of the last renders. By default, those are the last attempt's and the objects' own."""
        if by_render is None:
            by_render = [*(self.record.attempt.hidden if self.record.attempt else ()), secret_texts(objects)]
        if values := [text for texts in by_render for text in texts]:
            # Charts put plain hashes of their passwords into pod templates, by which a guess could be tested.
            hashes = _HASH.findall(json.dumps([obj.body for obj in objects if not obj.is_crd]))
            self.context.report.mask.add([*values, *hashes])

    def _manifest_of(self, obj: ChartObject, manifest_set: ManifestSet) -> Manifest:
        manifest = obj.manifest
        # Until it is a release, a chart that the collection 1.2.0 has installed stays as it is.
        if (obj.is_secret or not obj.hook) and not self.record.legacy_render:
            manifest = as_helms(manifest, self.context.namespace, self.name)
        if not obj.is_secret:
            return manifest

        def change(context: Context, live: Object | None) -> SecretWrite:
            return SecretWrite(context, obj, manifest, live, self.record, manifest_set, self.history.has_grown)

        return replace(manifest, change=change)


def manifest_digest(objects: Sequence[ChartObject]) -> str:
    return digest([obj.body for obj in members_of(objects)])


def secret_texts(objects: Sequence[ChartObject]) -> list[str]:
    """Return the values of their Secrets, except a name such as `postgres`, which would garble each message."""
    names = " ".join(obj.body["metadata"]["name"] for obj in objects)
    return [text for text in texts_of(obj.body for obj in objects if obj.is_secret) if text not in names]


def with_its_objects(context: Context, item: OtherItem) -> OtherItem:
    """Return the chart's item with the objects of its revision. If it is yet to be rendered, it may have any object."""
    if not item.chart:
        return item
    chart = ChartOfItem(*item.chart)
    try:
        record = Record(replace(context, report=Report()), SECRET.named(chart.record_name, chart.namespace))
    except Failure:
        return item._replace(unnamed_kinds=None)
    if record.legacy_render:
        return item
    item = item._replace(applyset=(chart.set_name, applyset_id(parent_of(chart.set_name, chart.namespace))))
    if record.attempt and record.attempt.variables == chart.variables_digest:
        return item._replace(objects=[*item.objects, *record.attempt.objects])
    return item._replace(unnamed_kinds=None)
