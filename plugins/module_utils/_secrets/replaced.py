"""The Secret `<name>-replaced`, in which values that cannot be made again are saved before they are replaced."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial
from itertools import count

from .._failure import Failure
from .._input import names
from .._input.text import to_base64
from .._input.wording import listed
from .._objects.marks import MANAGED_BY, MANAGER, ROTATIONS
from .._objects.metadata import secret_data, with_annotations, with_metadata
from .._objects.resources import SECRET, Object, Ref
from .._objects.stored import Stored, json_annotation, with_adopted
from .._task.context import Task
from .._write.change import Update, refuse_if_being_deleted
from .._write.edit import Edit
from .._write.read import read


def replaced_name(name: str) -> str:
    return f"{names.shorten(name, 244)}-replaced"


def save_replaced(task: Task, source: Ref, stored: Stored, keys: Collection[str]) -> None:
    """Save these values of the Secret `source`, or raise Failure. Warn of those that we did not generate."""
    if not keys:
        return
    ref = SECRET.named(replaced_name(source.name), source.namespace)
    outcome = Update(
        task, ref, read(task, ref), partial(_with_saved, ref, {key: stored.data[key] for key in keys})
    ).run()
    task.report.record([outcome])
    if outcome.error:
        advice = "correct that Secret's error, and run again"
        raise Failure(
            f"it was left as it is, because its present {listed(sorted(keys))} could not be saved in {ref.name}; "
            + advice
        )
    if theirs := sorted(key for key in keys if not stored.was_generated(key)):
        task.report.warn(f"{source}: this collection did not make its old {listed(theirs)}, so {ref} keeps a copy")


def _with_saved(ref: Ref, values: Mapping[str, bytes], live: Object | None) -> Object | None:
    """Return the Secret with each value that it lacks: under its key, or if that is taken KEY.2, KEY.3 and so on."""
    refuse_if_being_deleted(live)
    saved, added = secret_data(live), dict[str, str]()
    for key, value in values.items():
        if value not in saved.values():
            places = (key if number == 1 else f"{key}.{number}" for number in count(1))
            added[next(each for each in places if each not in saved and each not in added)] = to_base64(value)
    if not added:
        return None
    secret = live or with_metadata({**ref.blank(), "type": "Opaque"}, {MANAGED_BY: MANAGER}, {})
    # This makes them write-once for every module.
    rotations = json_annotation({**Stored(live).rotations, **dict.fromkeys(added, 0)})
    return {**with_annotations(secret, {ROTATIONS: rotations}), "data": {**(secret.get("data") or {}), **added}}


class SecretEdit(Edit):
    """Writes a kept Secret. A value that we did not make is saved if it is replaced, and marked if it stays."""

    # The keys whose values it may replace, even if they are write-once.
    own_keys: Collection[str] = ()

    def replaced_keys(self, live: Object, draft: Object) -> tuple[Collection[str], Collection[str]]:
        data = secret_data(draft)
        return [key for key, value in secret_data(live).items() if data.get(key) != value], self.own_keys

    def keys_to_save(self, stored: Stored) -> Collection[str]:
        """Return the keys whose values are saved if they are replaced."""
        return stored.foreign_keys

    def finish(self, draft: Object, live: Object | None) -> Object:
        stored, written = Stored(live), Stored(draft)
        # Nor did we make a value that the task used to supply, and that now counts as generated.
        theirs = stored.foreign_keys | written.write_once_keys.intersection(stored.given_keys)
        staying = {key for key in theirs if written.data.get(key) == stored.data[key]}
        return with_adopted(draft, staying & written.marked_keys)

    def prepare(self, live: Object, draft: Object) -> None:
        stored, data = Stored(live), secret_data(draft)
        keys = [key for key in self.keys_to_save(stored) if data.get(key) != stored.data[key]]
        save_replaced(self.task, self.ref, stored, keys)
