"""The Secret `<name>-replaced`, in which values that cannot be made again are saved before they are replaced."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import count

from .._failure import Failure
from .._input import names
from .._input.text import to_base64
from .._input.wording import listed
from .._objects.metadata import MANAGED_BY, MANAGER, annotations_of, dig, labels_of, secret_data, with_metadata
from .._objects.resources import SECRET, Object, Ref
from .._objects.stored import ROTATIONS, Stored, as_written_by_us, json_annotation, with_adopted
from .._task.context import Task
from .._write.change import Change, refuse_if_being_deleted
from .._write.edit import Edit
from .._write.guards import check_may_change
from .._write.read import read


def replaced_name(name: str) -> str:
    return f"{names.shorten(name, 244)}-replaced"


def save_replaced(task: Task, source: Ref, stored: Stored, keys: Collection[str]) -> None:
    """Save these values of the Secret `source`, or raise Failure. Warn of those that we did not generate."""
    if not keys:
        return
    ref = SECRET.named(replaced_name(source.name), source.namespace)
    outcome = _Saving(task, ref, {key: stored.data[key] for key in keys}).run()
    task.report.record([outcome])
    if outcome.error:
        advice = "correct that Secret's error, and run again"
        raise Failure(
            f"it was left as it is, because its present {listed(sorted(keys))} could not be saved in {ref.name}; "
            + advice
        )
    if theirs := sorted(key for key in keys if not stored.was_generated(key)):
        task.report.warn(f"{source}: this collection did not make its old {listed(theirs)}, so {ref} keeps a copy")


class _Saving(Change):
    def __init__(self, task: Task, ref: Ref, values: Mapping[str, bytes]) -> None:
        super().__init__(task, ref, read(task, ref))
        self._values = values

    def is_needed(self, live: Object | None) -> bool:
        refuse_if_being_deleted(live)
        return bool(self._additions(live))

    def carry_out(self, live: Object | None) -> Object:
        data = {key: to_base64(value) for key, value in self._additions(live).items()}
        # This makes them write-once for every module.
        annotations = {ROTATIONS: json_annotation({**Stored(live).rotations, **dict.fromkeys(data, 0)})}
        base = live or with_metadata({**self.ref.blank(), "type": "Opaque"}, {MANAGED_BY: MANAGER}, {})
        draft = with_metadata(base, labels_of(base), {**annotations_of(base), **annotations})
        draft["data"] = {**(dig(live, "data") or {}), **data}

        def send(dry_run: bool) -> Object:  # noqa: FBT001
            if live is None:
                return self.api.create(self.ref, draft, MANAGER, dry_run=dry_run)
            check_may_change(self.task, self.ref, live)
            patch = {"data": data, "metadata": {"annotations": annotations}}
            return self.api.patch(self.ref, live, patch, MANAGER, dry_run=dry_run)

        after = self.write(send, lambda: as_written_by_us(draft, live))
        self.changed = True
        return after

    def _additions(self, live: Object | None) -> dict[str, bytes]:
        """Return the values that are not saved yet, each under its key, or if that is taken KEY.2, KEY.3 and so on."""
        saved = secret_data(live)
        additions: dict[str, bytes] = {}
        for key, value in self._values.items():
            if value not in saved.values():
                places = (key if number == 1 else f"{key}.{number}" for number in count(1))
                additions[next(each for each in places if each not in saved and each not in additions)] = value
        return additions


class SecretEdit(Edit):
    """Writes a kept Secret. A value that we did not make is saved if it is replaced, and marked if it stays."""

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
