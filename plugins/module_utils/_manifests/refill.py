"""Renews the values that follow a CA in an object of a set, without its manifest."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from .._objects.fieldsets import Path, has_values, with_values
from .._objects.managers import applied_by, entries_of, fields_of, set_of
from .._objects.metadata import dig, is_being_deleted
from .._objects.resources import Object, Ref
from .._task.context import Task
from .._write.change import Change
from .._write.guards import check_may_change


def set_that_declares(live: Object, annotation: str) -> str | None:
    """Return the field manager of the set that gave the object this annotation."""
    place = ("f:metadata", "f:annotations", f"f:{annotation}")
    sets = (entry for entry in entries_of(live) if set_of(entry) and dig(fields_of(entry), *place) is not None)
    return next((entry["manager"] for entry in sets), None)


class Refill(Change):
    """Applies, as the set, all that it owns with the new values. So no field changes hands, and its hash still holds.

    `values_for` gets the set's part after each read of the object, so that no slow run puts back an older value.
    """

    def __init__(
        self, task: Task, ref: Ref, live: Object, manager: str, values_for: Callable[[Object], Mapping[Path, str]]
    ) -> None:
        super().__init__(task, ref, live)
        self._manager = manager
        self._values_for = values_for
        self._values: Mapping[Path, str] = {}

    def is_needed(self, live: Object | None) -> bool:
        if live is None or is_being_deleted(live):
            return False
        self._values = self._values_for(applied_by(self._manager, self.ref, live))
        return not has_values(live, self._values)

    def carry_out(self, live: Object | None) -> Object | None:
        if live is None:
            return None
        check_may_change(self.task, self.ref, live)
        owned = with_values(applied_by(self._manager, self.ref, live), self._values)
        preconditions = {field: live["metadata"][field] for field in ("uid", "resourceVersion")}
        body = {**owned, "metadata": {**owned["metadata"], **preconditions}}
        after = self.write(
            lambda dry_run: self.api.apply(self.ref, body, self._manager, dry_run=dry_run),
            lambda: with_values(live, self._values),
        )
        self.changed = True
        return after
