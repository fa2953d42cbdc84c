"""A ConfigMap that only grows, however many runs write to it at once."""

from __future__ import annotations

from collections.abc import Mapping

from ..._failure import Failure
from ..._objects.metadata import dig
from ..._objects.resources import Object, Ref
from ..._task.context import Task
from ..._write.change import run_or_stop
from ..._write.edit import Edit


def extend_record(
    task: Task, ref: Ref, live: Object | None, entries: Mapping[str, str], superseded: Mapping[str, str | None]
) -> None:
    """Add `entries`. An existing entry is replaced only if it still has the value in `superseded`."""
    if live or entries:
        run_or_stop(task, _Extension(task, ref, live, entries, superseded))


class _Extension(Edit):
    def __init__(
        self,
        task: Task,
        ref: Ref,
        live: Object | None,
        entries: Mapping[str, str],
        superseded: Mapping[str, str | None],
    ) -> None:
        super().__init__(task, ref, live, {}, owned=False)
        self._entries = entries
        self._superseded = superseded

    def revise(self, draft: Object, live: Object | None) -> list[str]:
        recorded = dig(live, "data") or {}
        for key, value in self._entries.items():
            if recorded.get(key, value) not in (value, self._superseded.get(key)):
                raise Failure(f"it records {recorded[key]} for {key}, not {value}; find out which is right")
        if self._entries:
            draft["data"] = {**recorded, **self._entries}
        return []
