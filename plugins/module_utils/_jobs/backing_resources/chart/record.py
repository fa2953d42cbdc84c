"""The Secret `<name>-chart`, which has a chart's render. Each write is a compare-and-swap, so all runs agree on one."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...._failure import Failure, about
from ...._input import limits
from ...._input.text import to_base64
from ...._objects.metadata import annotations_of, dig, secret_data
from ...._objects.resources import Object, Ref
from ...._objects.stored import KEEPER
from ...._secrets.logins import Logins, logins_in, mark_logins
from ...._task.context import Task
from ...._write.change import run_or_stop
from ...._write.edit import Edit
from ...._write.guards import Act, Threat
from ...._write.read import read
from ..chart_options import CHART_SECRETS, DRAWN, PROGRESS, RECORD_TYPE, RENDER, secrets_named_in
from .drawn import Draws, Place
from .render import Render

MODULE = "backing_resources"
_FORMAT = 1
_KEYS = (DRAWN, PROGRESS, RENDER)

# Given the record's data, in base64, returns what it is to be.
_Revision = Callable[[Mapping[str, str]], Mapping[str, str]]


class Superseded(Exception):
    """Another run has stored another render."""


class Record:
    """After a teardown or a restore it has no render, and only what was drawn."""

    def __init__(self, task: Task, ref: Ref) -> None:
        self._task = task
        self.ref = ref
        self.live: Object | None = None
        self.render: Render | None = None
        self._take_in(read(task, ref))

    @property
    def progress(self) -> list[str]:
        """The hooks, and the whole events, that have succeeded for this render."""
        return list(self._unpacked(PROGRESS) or ())

    @property
    def draws(self) -> Draws:
        both = self._unpacked(DRAWN) or ((), ())
        return Draws(*({Place(part, tuple(path)): value for part, path, value in each} for each in both))

    @property
    def secrets(self) -> list[Ref]:
        return secrets_named_in(annotations_of(self.live))

    def refresh(self) -> None:
        """Read it again. Raise Superseded if it has another render now."""
        self._expect(self._task.api.fresh(self.ref))

    def store(self, render: Render, draws: Draws, logins: Logins) -> None:
        """Replace the render that was read. If another run has been quicker, take in that one's instead."""
        earlier = dig(self.live, "data", RENDER)
        data = {
            RENDER: _packed({"format": _FORMAT, **render._asdict()}),
            DRAWN: _packed([[[*place, value] for place, value in each.items()] for each in draws]),
            PROGRESS: _packed([]),
        }
        if sum(map(len, data.values())) * 3 // 4 > limits.MAX_SECRET_BYTES:
            raise Failure(
                "the render is larger than the limit of 1 MiB when compressed; apply its CRDs in another item"
            )
        # Until it has been applied, a login that it takes for the first time counts as not followed.
        marks = {**dict.fromkeys(logins, -1), **logins_in([self.live])}
        self._take_in(
            self._write(lambda present: data if present.get(RENDER) == earlier else present, render.secrets, marks)
        )

    def note_logins(self, logins: Logins) -> None:
        """Say at which generations the render that was applied has its logins. A rotation waits for that."""
        if logins != logins_in([self.live]):
            mark = _LoginMark(self._task, self.ref, self.live, logins)
            self._expect(run_or_stop(self._task, mark).after)

    def note(self, step: str) -> None:
        """Add to the progress. Raise Superseded if the record has another render now."""
        own = dig(self.live, "data", RENDER)

        def noted(present: Mapping[str, str]) -> Mapping[str, str]:
            steps = _unpacked(present.get(PROGRESS)) or []
            is_news = present.get(RENDER) == own and step not in steps
            return {**present, PROGRESS: _packed([*steps, step])} if is_news else present

        self._expect(self._write(noted))

    def drop_render(self, secrets: Iterable[Ref]) -> None:
        """`secrets` are those that stay."""
        self._take_in(self._write(lambda present: {key: present[key] for key in present if key == DRAWN}, secrets, {}))

    def _write(
        self, revision: _Revision, secrets: Iterable[Ref] | None = None, logins: Logins | None = None
    ) -> Object | None:
        names = None if secrets is None else ",".join(sorted({f"{ref.namespace}/{ref.name}" for ref in secrets}))
        change = _Write(self._task, self.ref, self.live, revision, names)
        change.logins = logins
        return run_or_stop(self._task, change).after

    def _expect(self, live: Object | None) -> None:
        is_same = dig(live, "data", RENDER) == dig(self.live, "data", RENDER)
        self._take_in(live)
        if not is_same:
            raise Superseded

    def _take_in(self, live: Object | None) -> None:
        with about(self.ref):
            _check_is_record(live)
        has_news = dig(live, "data", RENDER) != dig(self.live, "data", RENDER)
        self.live = live
        if has_news:
            content = self._unpacked(RENDER)
            if content and content.get("format") != _FORMAT:
                raise Failure(f"{self.ref}: its format is not {_FORMAT}; upgrade the collection")
            self.render = content and Render.from_json(content)

    def _unpacked(self, key: str) -> Any:
        with about(self.ref):
            return _unpacked(dig(self.live, "data", key))


class _Write(Edit):
    # None leaves those marks as they are.
    logins: Logins | None = None

    def __init__(self, task: Task, ref: Ref, live: Object | None, revision: _Revision, secrets: str | None) -> None:
        super().__init__(task, ref, live, {}, owned=None)
        self._revision = revision
        self._secrets = secrets

    def is_needed(self, live: Object | None) -> bool:
        _check_is_record(live)
        present = dig(live, "data") or {}
        return self._revision(present) != present and super().is_needed(live)

    def revise(self, draft: Object, live: Object | None) -> list[str]:
        marks = {KEEPER: MODULE, **({} if self._secrets is None else {CHART_SECRETS: self._secrets})}
        draft["metadata"]["annotations"] = {**annotations_of(draft), **marks}
        if self.logins is not None:
            mark_logins(draft, self.logins)
        draft.update(type=RECORD_TYPE, data=dict(self._revision(dig(live, "data") or {})))
        return list(_KEYS)

    def threat(self, live: Object, _draft: Object) -> Threat:
        return Threat(Act.OVERWRITE, self.task, self.ref, live, keeper=MODULE)


class _LoginMark(_Write):
    def __init__(self, task: Task, ref: Ref, live: Object | None, logins: Logins) -> None:
        super().__init__(task, ref, live, lambda present: present, None)
        self._render = dig(live, "data", RENDER)
        self.logins = logins

    def is_needed(self, live: Object | None) -> bool:
        return bool(dig(live, "data", RENDER) == self._render and logins_in([live]) != self.logins)


def _check_is_record(live: Object | None) -> None:
    if live and live["type"] != RECORD_TYPE:
        raise Failure("it is someone else's, but a chart's render needs its name; give the item another")


def _packed(value: object) -> str:
    """The same value gives the same text, or a backup would take it for another."""
    return to_base64(gzip.compress(json.dumps(value, separators=(",", ":")).encode(), compresslevel=6, mtime=0))


def _unpacked(text: str | None) -> Any:
    try:
        return json.loads(gzip.decompress(secret_data({"data": {"it": text}})["it"])) if text else None
    except (OSError, EOFError, ValueError, zlib.error):
        raise Failure("it is damaged; delete it, and the next run installs the chart over what is there") from None
