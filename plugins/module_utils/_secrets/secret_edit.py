"""What every write to a kept Secret does about the values that we did not make."""

from __future__ import annotations

from collections.abc import Collection

from .._objects.metadata import secret_data
from .._objects.resources import Object
from .._objects.stored import Stored, with_adopted
from .._write.edit import Edit
from .replaced import save_replaced


class SecretEdit(Edit):
    """Saves such a value before it is replaced, and records each that stays as not ours."""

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
        if values := {key: stored.data[key] for key in self.keys_to_save(stored) if data.get(key) != stored.data[key]}:
            save_replaced(self.task, self.ref, values)
