"""The options that say something about single objects of a set: `ignore` and `wait_for`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._failure import Failure
from .._input import pointers
from .resources import Ref

_IDENTITY = (("apiVersion",), ("kind",), ("metadata",), ("metadata", "name"), ("metadata", "namespace"))


@dataclass(frozen=True)
class Rule:
    kind: str
    name: str | None

    def covers(self, ref: Ref) -> bool:
        return ref.resource.kind == self.kind and self.name in (None, ref.name)


@dataclass(frozen=True)
class Ignore(Rule):
    fields: tuple[pointers.Pointer, ...]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Ignore:
        fields = [pointers.parse(text) for text in options["fields"]]
        if any(pointer in _IDENTITY for pointer in fields):
            raise Failure("an object's apiVersion, kind, name and namespace cannot be ignored")
        if options["kind"] == "Secret":
            fields = [("data", *pointer[1:]) if pointer[0] == "stringData" else pointer for pointer in fields]
        return cls(options["kind"], options["name"], tuple(fields))


@dataclass(frozen=True)
class WaitFor(Rule):
    condition: str | None
    path: str | None
    value: object

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> WaitFor:
        condition, path, value = options["condition"], options["path"], options["value"]
        if bool(condition) == bool(path) or (condition and value is not None):
            raise Failure("it takes either condition or path, and value goes only with path")
        if path:
            pointers.parse(path)
        return cls(options["kind"], options["name"], condition, path, value)
