"""The Secret `NAME-chart`, which has what Helm's records cannot: random values, our last attempt, and what is no drift.

Each write is a compare-and-swap, so all runs agree on it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..._input.failure import Failure, about
from ..._objects.marks import CHART_SECRETS, KEEPER, POD_NAMESPACES, RECORD_TYPE
from ..._objects.resources import SECRET, Object, Ref, annotate, annotations_of, dig, joined_places
from ..._secrets.versions import Logins, logins_in, mark_logins
from ..._write.change import run_or_stop
from ..._write.context import Context
from ..._write.edit import Edit
from ..._write.read import read, read_ahead_from_shared_lists
from ..backing_resources.sources import hooks_of
from .history import packed, unpacked
from .left_alone import LeftAlone
from .objects import MODULE, ChartObject
from .options import DRAWN
from .random_values import Place, RandomValues

# The step after which the cluster has all the members of a revision. The other steps are hooks.
APPLIED = "applied"

_ATTEMPT, _PROGRESS, _LEFT_ALONE = "attempt", "progress", "left-alone"
# The collection 1.2.0 stored the whole render, and no revision.
_RENDER = "render"
_KEYS = (DRAWN, _ATTEMPT, _PROGRESS, _LEFT_ALONE, _RENDER)
_IN_CRDS = re.compile(r"(?!.*/templates/)([^/]+/charts/)*([^/]+/)?crds/.*")
_IF_DAMAGED = "delete it, and the next run keeps the passwords that are in the cluster"

# Given the record's data, in base64, returns what it is to be.
_ReviseData = Callable[[Mapping[str, str]], Mapping[str, str]]


class Overtaken(Failure):
    def __init__(self) -> None:
        super().__init__("a newer run or Helm has overtaken this run, so it has stopped and deleted nothing")


class Attempt(NamedTuple):
    """The revision that we have made or adopted last, and what it was made from."""

    # Tells it from any other, even one of the same inputs. `serial` is one more than that of the attempt before.
    id: str
    serial: int
    release: str
    # As Helm's hooks call it: install, upgrade or rollback.
    event: str
    revision: int = 0
    made_at: str = ""
    installed_at: str = ""
    # Hashes: of the option `chart`; of the chart with all values; and of those two, and the manifest, in the revision.
    variables: str = ""
    inputs: str = ""
    chart_digest: str = ""
    manifest_digest: str = ""
    # For each Secret of another item that the chart has looked up, as NAMESPACE/NAME, a hash of its data.
    followed: Mapping[str, str] = {}
    # The credentials that it has from other Secrets, as namespace, name, key and value, and those of the revision
    # that was deployed before it.
    credentials: Sequence[Sequence[str]] = ()
    credentials_before: Sequence[Sequence[str]] = ()
    # The texts to mask: those of this render, and of the last few, which objects that were not applied may still have.
    hidden: Sequence[Sequence[str]] = ()
    # The group, kind, namespace and name of each member, and the names of the CRDs in `crds/`.
    objects: Sequence[Sequence[str]] = ()
    crds: Sequence[str] = ()
    # The hooks that only earlier revisions had, without their content.
    former: Sequence[ChartObject] = ()
    # The name that the release had before, and when that one was installed, until its records are deleted.
    former_release: Sequence[str] = ()
    # Whether Helm itself has applied a revision.
    succeeds_helm: bool = False


class LegacyRender(NamedTuple):
    """What the collection 1.2.0 has stored."""

    objects: Sequence[ChartObject]
    crds: Sequence[ChartObject]


class Record:
    """The Secret `NAME-chart`. After a teardown or a restore it has no attempt, and only the random values."""

    def __init__(self, context: Context, ref: Ref) -> None:
        self._context = context
        self.ref = ref
        self.live: Object | None = None
        self.attempt: Attempt | None = None
        self.legacy_render: LegacyRender | None = None
        read_ahead_from_shared_lists(context, [ref], fields=f"type={RECORD_TYPE}")
        self._take_in(read(context, ref))

    @property
    def progress(self) -> list[str]:
        """The steps of the attempt that have succeeded."""
        return list(self._unpacked(_PROGRESS) or ())

    @property
    def may_be_applied(self) -> bool:
        """Whether the cluster may have had the newest random values."""
        return self.attempt is None or bool(self.legacy_render) or APPLIED in self.progress

    @property
    def left_alone(self) -> list[LeftAlone]:
        return [LeftAlone(kind, name, tuple(pointer)) for kind, name, pointer in self._unpacked(_LEFT_ALONE) or ()]

    @property
    def random_values(self) -> RandomValues:
        both = self._unpacked(DRAWN) or ((), ())
        return RandomValues(*({Place(obj, tuple(path)): value for obj, path, value in each} for each in both))

    @property
    def secrets(self) -> list[Ref]:
        """All that the chart has ever made."""
        former = (obj.secret for obj in (self.attempt.former if self.attempt else ()) if obj.is_secret)
        return sorted({*SECRET.listed_in(annotations_of(self.live).get(CHART_SECRETS, "")), *former})

    def read_again(self) -> None:
        self._take_in(self._context.api.fresh(self.ref))

    def refresh(self) -> None:
        """Read it again. Raise Overtaken if it has another attempt now."""
        self._expect(self._context.api.fresh(self.ref))

    def begin(self, content: Object) -> None:
        """Store what `content_for` has returned, unless the record has that or a later attempt."""
        serial = _attempt_in(content["data"]).serial

        def begun(present: Mapping[str, str]) -> Mapping[str, str]:
            return present if _ATTEMPT in present and _attempt_in(present).serial >= serial else content["data"]

        # Until it is deployed, a login that it takes for the first time counts as not followed.
        logins = {**dict.fromkeys(content["logins"], -1), **logins_in([self.live])}
        self._take_in(self._write(begun, content["annotations"], logins))

    def note(self, step: str, left_alone: Sequence[LeftAlone] = ()) -> None:
        """Add to the progress. Raise Overtaken if the record has another attempt now."""

        def noted(present: Mapping[str, str]) -> Mapping[str, str]:
            steps, fields = (unpacked(present.get(key), _IF_DAMAGED) or [] for key in (_PROGRESS, _LEFT_ALONE))
            more = {_LEFT_ALONE: packed([*fields, *left_alone])} if left_alone else {}
            return present if step in steps else {**present, _PROGRESS: packed([*steps, step]), **more}

        self._revise_own(noted)

    def note_random_values(self, random_values: RandomValues, secrets: Iterable[Ref]) -> None:
        self._expect(
            self._write(
                lambda present: {**present, DRAWN: _packed_random_values(random_values)},
                {CHART_SECRETS: joined_places(secrets)},
            )
        )

    def forget_steps(self, start: str) -> None:
        if len(kept := [step for step in self.progress if not step.startswith(start)]) < len(self.progress):
            self._revise_own(lambda present: {**present, _PROGRESS: packed(kept)})

    def note_logins(self, logins: Logins) -> None:
        """Say at which generations the cluster has the chart's logins. A rotation waits for that."""
        own = _identity(dig(self.live, "data"))

        def has_other_logins(live: Object | None) -> bool:
            return _identity(dig(live, "data")) == own and logins_in([live]) != logins

        if has_other_logins(self.live):
            self._expect(self._write(dict, logins=logins, only_if=has_other_logins))

    def drop_attempt(self, secrets: Iterable[Ref]) -> None:
        """Keep only the random values, and the names of the `secrets` that stay."""
        annotations = {CHART_SECRETS: joined_places(secrets)}
        drawn = _packed_random_values(
            self.random_values if self.may_be_applied else RandomValues(*reversed(self.random_values))
        )
        self._take_in(self._write(lambda _present: {DRAWN: drawn}, annotations, {}))

    def _revise_own(self, revise: _ReviseData) -> None:
        own = _identity(dig(self.live, "data"))
        self._expect(self._write(lambda present: revise(present) if _identity(present) == own else present))

    def _write(
        self,
        revision: _ReviseData,
        annotations: Mapping[str, str] | None = None,
        logins: Logins | None = None,
        only_if: Callable[[Object | None], bool] | None = None,
    ) -> Object | None:
        """Write the record if `revision` changes its data, or else if `only_if` says so. None leaves the logins."""

        def has_other_data(live: Object | None) -> bool:
            _check_is_record(live)
            present = dig(live, "data") or {}
            return revision(present) != present

        def revise(draft: Object, live: Object | None) -> Collection[str]:
            annotate(draft, {KEEPER: MODULE, **(annotations or {})})
            if logins is not None:
                mark_logins(draft, logins)
            draft.update(type=RECORD_TYPE, data=dict(revision(dig(live, "data") or {})))
            return _KEYS

        edit = Edit(self._context, self.ref, self.live, revise, keeper=MODULE, only_if=only_if or has_other_data)
        return run_or_stop(self._context, edit).after

    def _expect(self, live: Object | None) -> None:
        if _identity(dig(live, "data")) != _identity(dig(self.live, "data")):
            raise Overtaken
        self.live = live

    def _take_in(self, live: Object | None) -> None:
        self.live, self.attempt, self.legacy_render = live, None, None
        with about(self.ref):
            _check_is_record(live)
            if dig(live, "data", _ATTEMPT):
                self.attempt = _attempt_in(dig(live, "data"))
            elif render := unpacked(dig(live, "data", _RENDER), _IF_DAMAGED):
                self.attempt, self.legacy_render = _from_legacy_render(render)

    def _unpacked(self, key: str) -> Any:
        with about(self.ref):
            return unpacked(dig(self.live, "data", key), _IF_DAMAGED)


def content_for(
    attempt: Attempt,
    random_values: RandomValues,
    secrets: Iterable[Ref],
    logins: Logins,
    *,
    left_alone: Sequence[LeftAlone] = (),
    progress: Sequence[str] = (),
) -> Object:
    """Return, as JSON, what the record is to have at the start of an attempt."""
    data = {
        _ATTEMPT: packed(attempt._asdict()),
        DRAWN: _packed_random_values(random_values),
        _PROGRESS: packed(progress),
        _LEFT_ALONE: packed(left_alone),
    }
    namespaces = ",".join(sorted({namespace for _, _, namespace, _ in attempt.objects if namespace}))
    annotations = {CHART_SECRETS: joined_places(secrets), POD_NAMESPACES: namespaces}
    return {"data": data, "annotations": annotations, "logins": list(logins)}


def _packed_random_values(random_values: RandomValues) -> str:
    return packed([[[*place, value] for place, value in each.items()] for each in random_values])


def _identity(data: Mapping[str, str] | None) -> str | None:
    return (data or {}).get(_ATTEMPT) or (data or {}).get(_RENDER)


def _check_is_record(live: Object | None) -> None:
    if live and live["type"] != RECORD_TYPE:
        raise Failure("it is someone else's, but a chart's record needs its name; give the item another")


def _attempt_in(data: Mapping[str, str]) -> Attempt:
    fields = unpacked(data[_ATTEMPT], _IF_DAMAGED)
    if isinstance(fields, dict) and not fields.keys() <= set(Attempt._fields):
        raise Failure("a later release of the collection has written it; upgrade the collection")
    try:
        return Attempt(**{**fields, "former": [ChartObject(*each) for each in fields["former"]]})
    except (KeyError, TypeError):
        raise Failure(f"it is damaged; {_IF_DAMAGED}") from None


def _from_legacy_render(render: Object) -> tuple[Attempt, LegacyRender]:
    objects, former = ([_legacy_object(*each) for each in render[key]] for key in ("parts", "former"))
    crds = [obj for obj in objects if _IN_CRDS.fullmatch(obj.origin)]
    same = {key: render[key] for key in ("id", "release", "made_at", "inputs", "followed", "hidden")}
    attempt = Attempt(**same, serial=0, event="upgrade" if render["is_upgrade"] else "install", former=former)
    return attempt, LegacyRender([obj for obj in objects if not _IN_CRDS.fullmatch(obj.origin)], crds)


def _legacy_object(origin: str, body: Object) -> ChartObject:
    """Return it with the entry that Helm would have for it as a hook."""
    if not (events := hooks_of(body)):
        return ChartObject(origin, body)
    weight = annotations_of(body).get("helm.sh/hook-weight", "")
    policies = annotations_of(body).get("helm.sh/hook-delete-policy", "").lower().replace(",", " ").split()
    hook = {"name": body["metadata"]["name"], "kind": body["kind"], "path": origin, "events": sorted(events)}
    return ChartObject(
        origin,
        body,
        {**hook, "weight": int(weight) if re.fullmatch(r"[-+]?\d+", weight) else 0, "delete_policies": policies},
    )
