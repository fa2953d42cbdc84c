"""Works out each field's value from what is stored, and so from the values that have won any race."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ..._failure import about
from ..._input import limits
from ..._objects.stored import Stored
from ..._secrets.private_keys import public_key
from ..._secrets.values import Fields, Generated, Given, may_replace
from ..._task.context import Task
from ..._task.report import NOT_YET_KNOWN
from .copies import check_sources_are_latest, copied_rotations, copied_value
from .fields import Field
from .htpasswd import htpasswd_line

_PLACEHOLDER = NOT_YET_KNOWN.encode()


class Values:
    """`keep` asks for the fields again after each lost race. `data` and `unknown_keys` are from its last question."""

    def __init__(self, task: Task, declared: Mapping[str, Field], check_losses: Callable[[Stored], None]) -> None:
        self._task = task
        self._declared = declared
        self._check_losses = check_losses
        # Random values are made once for all attempts, so that a write whose reply was lost can be recognised.
        self._made: dict[str, bytes] = {}
        self._lines: dict[tuple[str, bytes], bytes] = {}
        self._fields: dict[str, Generated | Given] = {}
        self.data: dict[str, bytes] = {}
        # The annotations that go with new data.
        self.marks: dict[str, str] = {}
        # The values that another run would make differently.
        self.unknown_keys: set[str] = set()

    def fields(self, stored: Stored) -> Fields:
        self._fields, self.data, self.unknown_keys = {}, {}, set()
        self._check_losses(stored)
        size = 0
        for key, field in self._declared.items():
            with about(f"fields.{key}"):
                self._work_out(stored, key, field)
            size += len(self.data[key])
            limits.check_secret_size(size)
        following = (field for key, field in self._declared.items() if self.data[key] != stored.data.get(key))
        check_sources_are_latest(self._task, stored, following)
        self.marks.update(copied_rotations(self._task, self._declared.values()))
        return self._fields

    def _work_out(self, stored: Stored, key: str, field: Field) -> None:
        wanted = self._fields[key] = self._wanted(stored, key, field)
        if isinstance(wanted, Given):
            self.data[key] = wanted.value
        else:
            self.data[key] = wanted.make() if may_replace(stored, key, wanted) else stored.data[key]
        is_random = field.kind in ("generate", "htpasswd_of")
        if self.data[key] != stored.data.get(key) and (is_random or self.unknown_keys.intersection(field.inputs)):
            self.unknown_keys.add(key)

    def _wanted(self, stored: Stored, key: str, field: Field) -> Generated | Given:
        if field.kind == "generate":
            return Generated(lambda: self._generated(key, field), field.rotation)
        if field.kind == "default":
            return Generated(lambda: field.text, field.rotation, is_set=lambda _value: True, is_random=False)
        if field.kind == "previous_of":
            return self._previous(stored, key, field.inputs[0])
        return Given(self._following(stored, key, field), rotation=field.rotation)

    def _generated(self, key: str, field: Field) -> bytes:
        if key not in self._made:
            self._made[key] = field.make()
        return self._made[key]

    def _previous(self, stored: Stored, key: str, of: str) -> Generated:
        is_rotating = stored.data.get(of) and self._declared[of].rotation > stored.rotations.get(of, 0)
        if is_rotating:
            return Generated(lambda: stored.data[of], stored.rotations.get(key, 0) + 1, is_random=False)
        current = self.data[of]
        return Generated(lambda: current, is_random=False)

    def _following(self, stored: Stored, key: str, field: Field) -> bytes:
        """Return a value that follows the task, other fields or another Secret."""
        if field.source:
            value, is_known = copied_value(self._task, field.source, stored.data.get(key))
            self.unknown_keys.update(() if is_known else [key])
            return value
        if field.kind == "value":
            return field.text
        if field.kind == "format":
            return field.format.filled(self.data)
        (of,) = field.inputs
        if self._task.check_mode and self.data[of] == _PLACEHOLDER:
            return _PLACEHOLDER
        if field.kind == "public_key_of":
            return public_key(self.data[of], for_ssh=self._declared[of].recipe == "ssh_key")
        present = stored.data.get(key) or self._lines.get((key, self.data[of]), b"")
        self._lines[key, self.data[of]] = htpasswd_line(field.user, self.data[of], present)
        return self._lines[key, self.data[of]]
