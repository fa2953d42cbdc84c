"""Helm's own records of a release: one Secret for each revision. Creating the next is the lock, as in Helm."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..._client.errors import unless_forbidden
from ..._input import limits
from ..._input.failure import Failure, about
from ..._input.text import from_base64, to_base64
from ..._objects.marks import RELEASE_ITEM, RELEASE_SOURCE
from ..._objects.resources import (
    CONFIG_MAP,
    SECRET,
    Object,
    Ref,
    annotations_of,
    dig,
    digest,
    labels_of,
    with_metadata,
    without_keys,
)
from ..._write.change import Change, Removal, Update, run_all, run_or_stop
from ..._write.context import Context
from ..._write.read import read, shared_list
from .objects import ChartObject, objects_of

_TYPE = "helm.sh/release.v1"
_RELEASE = "release"
# Until a revision of ours has ended, it also has what is to go into NAME-chart, so that one write stores both.
_FOR_RECORD = "operatorless"
_KEYS = (_RELEASE, _FOR_RECORD)
_MOST_REVISIONS = 10


class Revision:
    """One revision. `content` is Helm's record of it."""

    def __init__(self, content: Object, for_record: Object | None = None) -> None:
        self.content = content
        self.for_record = for_record
        self.number: int = content["version"]
        self.status: str = content["info"]["status"]
        self.made_at: str = content["info"].get("last_deployed", "")
        self.installed_at: str = content["info"].get("first_deployed", "")

    @cached_property
    def objects(self) -> list[ChartObject]:
        return objects_of(self.content)

    @cached_property
    def encoded(self) -> str:
        return _encoded(self.content)

    @property
    def is_pending(self) -> bool:
        return self.status.startswith("pending")

    @property
    def is_rollback(self) -> bool:
        return str(self.content["info"].get("description")).startswith("Rollback to")

    @property
    def chart_name(self) -> str:
        return str(self.content["chart"]["metadata"].get("name"))

    @property
    def templates(self) -> dict[str, bytes]:
        """Those of the chart itself. Helm does not store its subcharts."""
        return {each["name"]: from_base64(each["data"] or "") for each in self.content["chart"].get("templates") or ()}

    @property
    def chart_version(self) -> str:
        return str(self.content["chart"]["metadata"].get("version"))

    @property
    def values(self) -> Object:
        return self.content.get("config") or {}

    @property
    def chart_digest(self) -> str:
        """A hash of the chart and the values, which is the same with each version of Helm."""
        chart = self.content["chart"]
        files = sorted(
            (each["name"], each["data"] or "") for key in ("templates", "files") for each in chart.get(key) or ()
        )
        name, version = (chart["metadata"].get(key) for key in ("name", "version"))
        return digest([name, version, files, chart.get("values") or {}, self.values])


class History:
    """The revisions of one release."""

    def __init__(self, context: Context, name: str) -> None:
        self._context = context
        self.name = name
        self._selector = f"owner=helm,name={name}"
        shared = shared_list(context, SECRET, "owner=helm", metadata_only=True)
        self._labels = self._list() if shared is None else self._labels_among(shared.values())
        self._read: dict[int, tuple[Object, Revision]] = {}

    @property
    def last_number(self) -> int:
        return max(self._labels, default=0)

    @property
    def newest(self) -> Revision | None:
        return self._revision(self.last_number) if self._labels else None

    @property
    def deployed(self) -> Revision | None:
        numbers = self._with_status("deployed")
        return self._revision(max(numbers)) if numbers else None

    @property
    def item(self) -> str | None:
        """The item that has made one of its revisions, if any has."""
        return next(
            (self._labels[at][RELEASE_ITEM] for at in self._latest_first() if RELEASE_ITEM in self._labels[at]), None
        )

    def source_of(self, revision: Revision) -> str | None:
        return self._labels[revision.number].get(RELEASE_SOURCE)

    def ref_of(self, number: int) -> Ref:
        return _ref_of(self.name, self._context.namespace, number)

    def has_grown(self) -> bool:
        """Say whether someone else has made a revision since, or has removed the release."""
        return max(self._list(), default=0) != self.last_number

    def check_is_in_secrets(self) -> None:
        """Raise Failure if Helm keeps a release of this name in ConfigMaps."""
        with unless_forbidden():
            if self._context.api.select(CONFIG_MAP, self._context.namespace, self._selector, metadata_only=True):
                raise Failure(
                    f"Helm keeps the release {self.name} in ConfigMaps, as with HELM_DRIVER=configmap, and only "
                    "Secrets are supported. To install over its objects, delete the ConfigMaps with the labels "
                    + self._selector
                )

    def check_size(self, revision: Revision) -> None:
        data = _secret(self.name, self._context.namespace, revision, {})["data"]
        if sum(map(len, data.values())) * 3 // 4 > limits.MAX_SECRET_BYTES:
            raise Failure(
                "its release is larger than a Secret's limit of 1 MiB when compressed, so nothing was changed; "
                "turn off its CRDs or other large parts, and apply those in another item"
            )

    def add(self, revision: Revision, item: str, source: str | None) -> bool:
        """Store the next revision, and delete the oldest. Return False if someone else has been quicker."""
        labels = {RELEASE_ITEM: item, **({RELEASE_SOURCE: source} if source else {})}
        secret = _secret(self.name, self._context.namespace, revision, labels)
        live = self._run(Update(self._context, self.ref_of(revision.number), None, lambda found: found or secret))
        if live is None or live["data"] != secret["data"]:
            return False
        self._labels[revision.number] = labels_of(live)
        self._read[revision.number] = (live, revision)
        last_deployed = self._with_status("deployed")[:1]
        kept = [*last_deployed, *(number for number in self._latest_first() if number not in last_deployed)]
        self._delete(kept[_MOST_REVISIONS:], f"a release keeps {_MOST_REVISIONS} revisions")
        return True

    def set_status(self, number: int, status: str, description: str = "") -> None:
        """Set a revision's status.

        A revision that has been deployed does not fail, and one that is superseded stays so.
        """

        def with_status(content: Object) -> Object:
            present = content["info"]["status"]
            is_late = present == "superseded" or (status == "failed" and not present.startswith("pending"))
            if is_late or present == status:
                return content
            return {
                **content,
                "info": {
                    **content["info"],
                    "status": status,
                    "description": description or content["info"].get("description", ""),
                },
            }

        self.rewrite(number, with_status)

    def conclude(self, description: str) -> None:
        """Mark the newest revision as deployed, and what it replaces as superseded."""
        newest, *earlier = self._latest_first()
        replaced = [number for number in self._with_status("deployed") if number != newest] or earlier[:1]
        self.set_status(newest, "deployed", description)
        for number in replaced:
            self.set_status(number, "superseded")

    def tidy(self) -> None:
        """Correct what a killed run has left: a second deployed revision, or a pending one behind the newest."""
        newest, *earlier = self._latest_first()
        for number in earlier:
            if self._labels[number].get("status", "").startswith("pending"):
                self.set_status(number, "failed", f"Overtaken by revision {newest}")
        for number in self._with_status("deployed")[1:]:
            self.set_status(number, "superseded")

    def use_client_side_apply(self) -> None:
        """Mark each revision so that Helm 4 patches client-side, or it would meet conflicts with our fields."""
        for number in self._latest_first():
            self.rewrite(number, lambda content: {key: content[key] for key in content if key != "apply_method"})

    def rewrite(self, number: int, revise: Callable[[Object], Object]) -> None:
        ref = self.ref_of(number)

        def revised(live: Object | None) -> Object | None:
            present = live and _decoded(ref, live).content
            if not (live and present) or (content := revise(present)) == present:
                return None
            labels = {**labels_of(live), "status": content["info"]["status"]}
            data = without_keys(live["data"], [_FOR_RECORD])
            return {**with_metadata(live, labels, annotations_of(live)), "data": {**data, _RELEASE: _encoded(content)}}

        live = self._read[number][0] if number in self._read else read(self._context, ref)
        if live := self._run(Update(self._context, ref, live, revised)):
            self._read[number] = (live, _decoded(ref, live))
            self._labels[number] = labels_of(live)

    def delete(self) -> None:
        """Delete all revisions.

        The newest goes last, so that a run which is killed leaves no earlier one in its place.
        """
        numbers = self._latest_first()
        self._delete(numbers[1:])
        self._delete(numbers[:1])

    def _delete(self, numbers: list[int], reason: str = "") -> None:
        refs = list(map(self.ref_of, numbers))
        self._context.report.unmasked_keys.update((ref, key) for ref in refs for key in _KEYS)
        removals = [Removal(self._context, ref, read(self._context, ref), own_keys=lambda _: _KEYS) for ref in refs]
        self._context.report.record(replace(each, reason=reason) for each in run_all(removals))
        self._context.report.stop_if_failed()
        self._labels = without_keys(self._labels, numbers)

    def _run(self, change: Change) -> Object | None:
        # The values in a record are masked one by one, where they are read.
        self._context.report.unmasked_keys.update((change.ref, key) for key in _KEYS)
        return change.before if change.is_up_to_date() else run_or_stop(self._context, change).after

    def _list(self) -> dict[int, dict[str, str]]:
        with about(f"cannot list the revisions of the release {self.name}"):
            found = self._context.api.select(SECRET, self._context.namespace, self._selector, metadata_only=True)
        return self._labels_among(found)

    def _labels_among(self, secrets: Iterable[Object]) -> dict[int, dict[str, str]]:
        """Return the labels of this release's revisions, by their numbers."""
        place = self._context.namespace, self.name
        own = (each for each in secrets if (each["metadata"]["namespace"], labels_of(each).get("name")) == place)
        numbered = ((each["metadata"]["name"].rpartition(".v")[2], each) for each in own)
        return {int(number): labels_of(each) for number, each in numbered if number.isdecimal()}

    def _latest_first(self) -> list[int]:
        return sorted(self._labels, reverse=True)

    def _with_status(self, status: str) -> list[int]:
        return [number for number in self._latest_first() if self._labels[number].get("status") == status]

    def _revision(self, number: int) -> Revision:
        if number not in self._read:
            ref = self.ref_of(number)
            if not (live := read(self._context, ref)):
                raise Failure(f"{ref}: another run has just deleted it; run again")
            self._read[number] = live, _decoded(ref, live)
        return self._read[number][1]


def records_for_dry_run(name: str, namespace: str, number: int) -> list[Object]:
    """Return records from which Helm concludes only that the next revision comes after `number`."""
    content = {"name": name, "namespace": namespace, "version": number}
    return [
        _secret(name, namespace, Revision({**content, "info": {"status": "deployed"}, "chart": {"metadata": {}}}), {})
    ]


def _ref_of(name: str, namespace: str, number: int) -> Ref:
    return SECRET.named(f"sh.helm.release.v1.{name}.v{number}", namespace)


def _secret(name: str, namespace: str, revision: Revision, more_labels: Mapping[str, str]) -> Object:
    labels = {"owner": "helm", "name": name, "status": revision.status, "version": str(revision.number)}
    data = {_RELEASE: revision.encoded}
    if revision.for_record:
        data[_FOR_RECORD] = packed(revision.for_record)
    blank = _ref_of(name, namespace, revision.number).blank()
    return {**with_metadata(blank, {**labels, **more_labels}, {}), "type": _TYPE, "data": data}


def packed(value: object) -> str:
    """Return compressed JSON in base64. One value always gives one text, or a backup would take it for another."""
    return to_base64(gzip.compress(json.dumps(value, separators=(",", ":")).encode(), compresslevel=6, mtime=0))


def unpacked(text: str | None, advice: str) -> Any:
    try:
        return json.loads(gzip.decompress(from_base64(text))) if text else None
    except (Failure, OSError, EOFError, ValueError, zlib.error):
        raise Failure(f"it is damaged; {advice}") from None


def _encoded(content: Object) -> str:
    return to_base64(packed(content).encode())


def _decoded(ref: Ref, live: Object) -> Revision:
    advice = "delete that Secret, and the next run goes on from the other revisions. It keeps the passwords"
    with about(ref):
        content = unpacked(from_base64(dig(live, "data", _RELEASE) or "").decode(errors="replace"), advice)
        if not (dig(content, "info", "status") and dig(content, "version") and dig(content, "chart", "metadata")):
            raise Failure(f"it is damaged; {advice}")
        return Revision(content, unpacked(dig(live, "data", _FOR_RECORD), advice))
