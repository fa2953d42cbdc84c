"""Decides whether a chart has to be rendered, and renders it."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import reduce
from typing import Any
from urllib.parse import quote

from ...._client.api import encode_as_yaml
from ...._failure import Failure, about
from ...._input import times
from ...._input.pointers import Pointer
from ...._input.text import to_base64
from ...._input.wording import listed
from ...._manifests.manifest_set import ManifestSet
from ...._objects.managers import SET_MANAGER_PREFIX, sets_on
from ...._objects.metadata import NOT_YET_KNOWN, annotations_of, digest, secret_data
from ...._objects.resources import CRD, SECRET, Object, Ref
from ...._objects.stored import DECLARED
from ...._secrets.logins import Logins, logins_in
from ...._task.context import Task
from ...._write.read import read_all
from ..chart_options import Chart, ValueFrom
from .drawn import Draws
from .gateway import Gateway
from .helm import File, Helm, helm_for
from .passwords import Passwords, texts_of
from .record import Record
from .render import Part, Render, parts_in

# A shorter value is in many a render by chance.
_SHORTEST_HELD = 8
_HIDDEN_RENDERS = 5


class Rendering:
    """Make one after reading the record, so that a slow run cannot put older values in the place of newer ones."""

    def __init__(self, task: Task, chart: Chart, record: Record, manifest_set: ManifestSet) -> None:
        self._task = task
        self._chart = chart
        self._record = record
        self._set = manifest_set
        sources = read_all(task, [each.secret for each in chart.values_from])
        self._given = [(each.path, _text_of(task, each, sources[each.secret])) for each in chart.values_from]
        # The Secrets that the render is made from, as they were when it was found to be right.
        self._sources = list(sources.values())
        encrypted = (text for file in chart.files if file.is_encrypted for text in _texts_in(file.documents))
        self._hidden = [*(text for _, text in self._given), *encrypted]
        task.report.mask.add(self._hidden)
        source = chart.archive["digest"] if chart.archive else [chart.ref, chart.repo, chart.version]
        documents = [*(each for file in chart.files for each in file.documents), chart.values]
        self._values: Object = reduce(_merged, documents, {})
        self._inputs = digest([source, chart.release, self._values, self._given])

    def is_due(self) -> bool:
        render = self._record.render
        if render is None or render.inputs != self._inputs:
            return True
        followed = {SECRET.named(*reversed(name.split("/"))): each for name, each in render.followed.items()}
        found = read_all(self._task, list(followed))
        is_due = any(_digest_of(live) != followed[ref] for ref, live in found.items())
        self._sources += () if is_due else found.values()
        return is_due

    @property
    def logins(self) -> Logins:
        return logins_in(self._sources)

    def render(self, earlier: Sequence[Part], *, is_upgrade: bool) -> tuple[Render, Draws]:
        """Return the new render, and what is random in it. `earlier` is what Helm has installed, if anything."""
        task, stored = self._task, self._record.render
        gateway = Gateway(task.api, stored.secrets if stored else {})
        try:
            with helm_for(task, self._chart, self._set.timeout) as helm, gateway.serving():
                first = self._with_its_kinds(helm, gateway, is_upgrade=is_upgrade)
                second = self._template(helm, gateway, is_upgrade=is_upgrade)
        except Failure as failure:
            task.report.mask.add(texts_of(gateway.secrets.values()))
            raise Failure(task.report.mask.text(str(failure))) from None
        parts, draws = Passwords(task, self._record, first, second).settle(
            self._chart.on_random, earlier, is_upgrade=is_upgrade
        )
        parts = self._without_others_crds(parts)
        own = {part.secret for part in parts if part.is_secret}
        if self._record.ref in own:
            raise Failure(
                f"the chart has a {self._record.ref} of its own, but its render needs that name; rename the item"
            )
        looked_up = {ref: live for ref, live in gateway.secrets.items() if ref not in own}
        held = {ref: looked_up[ref] for ref in self._followed(parts, looked_up)}
        followed = {f"{ref.namespace}/{ref.name}": _digest_of(live) for ref, live in held.items()}
        self._sources += held.values()
        hidden, former = self._secret_texts(parts, looked_up), _former(self._record, parts)
        render = Render(
            secrets.token_hex(8),
            self._inputs,
            self._chart.release,
            is_upgrade,
            parts,
            followed,
            hidden,
            former,
            times.to_text(times.now()),
        )
        return render, draws

    def _secret_texts(self, parts: Sequence[Part], looked_up: Mapping[Ref, Object | None]) -> list[list[str]]:
        names = " ".join(part.body["metadata"]["name"] for part in parts)
        # A user's name such as `postgres` would garble every message.
        own = (text for text in texts_of(part.body for part in parts if part.is_secret) if text not in names)
        now, stored = [*self._hidden, *texts_of(looked_up.values()), *own], self._record.render
        before = ([text for text in texts if text not in now] for texts in (stored.hidden if stored else ()))
        return [now, *filter(None, before)][:_HIDDEN_RENDERS]

    def _without_others_crds(self, parts: Sequence[Part]) -> list[Part]:
        """Leave a CRD in `crds/` to the set that has it already, or each run would put back its own copy."""
        refs = {part.key: CRD.ref_of(part.body) for part in parts if part.is_in_crds and part.body["kind"] == CRD.kind}
        found, left = read_all(self._task, list(refs.values())), set()
        for key, ref in refs.items():
            managers = {f"{SET_MANAGER_PREFIX}{name}" for name in sets_on(found[ref])}
            if managers and managers.isdisjoint({self._set.manager, *self._set.take_over_from}):
                left.add(key)
                self._task.report.warn(
                    f"{ref} is left to {listed(sorted(managers))}; if that is gone, name it in take_over_from"
                )
        return [part for part in parts if part.key not in left]

    def _with_its_kinds(self, helm: Helm, gateway: Gateway, *, is_upgrade: bool) -> list[Part]:
        """Render as Helm would after it had applied `crds/`, but without a write."""
        try:
            parts = self._template(helm, gateway, is_upgrade=is_upgrade)
        except Failure as failure:
            if "helm cannot render" not in str(failure) or not gateway.add_kinds(_crds(self._parts(helm.crds()))):
                raise
        else:
            if not gateway.add_kinds(_crds(part for part in parts if part.is_in_crds)):
                return parts
        return self._template(helm, gateway, is_upgrade=is_upgrade)

    def _template(self, helm: Helm, gateway: Gateway, *, is_upgrade: bool) -> list[Part]:
        given: Object = {}
        for path, text in self._given:
            _put(given, self._values, path, text)
        values = [
            *(File(file.path, file.text.encode()) for file in self._chart.files),
            File("values", encode_as_yaml(self._chart.values)),
            File("values_from", encode_as_yaml(given)),
        ]
        return self._parts(helm.template(values, gateway.url, is_upgrade=is_upgrade))

    def _parts(self, output: str) -> list[Part]:
        return parts_in(output, self._task.namespace)

    def _followed(self, parts: Sequence[Part], looked_up: Mapping[Ref, Object | None]) -> Iterator[Ref]:
        """Yield the Secrets that another item keeps, and whose data the render holds or has found missing."""
        decoded = b"\n".join(value for part in parts if part.is_secret for value in secret_data(part.body).values())
        text = json.dumps([part.body for part in parts], ensure_ascii=False).encode(errors="replace") + decoded
        for ref, live in looked_up.items():
            is_kept = DECLARED in annotations_of(live) or sets_on(live) or ref in self._task.neighbours.declared
            values = (
                value
                for value in secret_data(live).values()
                if len(value) >= _SHORTEST_HELD or value in decoded.split(b"\n")
            )
            if is_kept and (live is None or any(form in text for value in values if value for form in _forms(value))):
                yield ref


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


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
    elif not isinstance(value, (bool, type(None))):
        yield str(value)


def _merged(earlier: Any, later: Any) -> Any:
    """Merge values as Helm merges its files."""
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return {**earlier, **{key: _merged(earlier.get(key), value) for key, value in later.items()}}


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


def _forms(value: bytes) -> list[bytes]:
    inside_json = json.dumps(value.decode(errors="replace"), ensure_ascii=False)[1:-1]
    return [value, *(each.encode() for each in (inside_json, to_base64(value), quote(value, safe="")))]


def _digest_of(secret: Object | None) -> str:
    return digest(secret and secret.get("data"))


def _crds(parts: Iterable[Part]) -> list[Object]:
    return [part.body for part in parts if part.body["kind"] == CRD.kind]


def _former(record: Record, parts: Sequence[Part]) -> list[Part]:
    """Return the Secrets and the hooks that the chart has dropped, which no prune finds."""
    present, earlier = {part.key for part in parts}, [Part("", ref.blank()) for ref in record.secrets]
    if stored := record.render:
        earlier += [*stored.former, *(part for part in stored.parts if part.events)]
    dropped = {part.key: part for part in earlier if part.key not in present}
    return [
        part._replace(body={key: part.body[key] for key in ("apiVersion", "kind", "metadata")})
        for part in dropped.values()
    ]
