"""What an item declares."""

from __future__ import annotations

from collections.abc import Mapping

from ..._failure import Failure
from ..._input import names
from ..._objects.resources import SECRET, Ref
from ..._task.operation import Params
from .fields import parse_fields
from .kinds import Field
from .login.fields import TwoUsers


def secret_of(params: Params) -> Ref:
    return SECRET.named(names.NAME.check(params["name"], "the Secret's name"), params["namespace"])


def declared_fields(params: Params) -> dict[str, Field]:
    if not params["fields"] and params["state"] == "present":
        raise Failure("fields is required, unless state is absent")
    return parse_fields(params["fields"] or {}, secret_of(params))


def login_in(declared: Mapping[str, Field]) -> TwoUsers | None:
    return next((field for field in declared.values() if isinstance(field, TwoUsers)), None)


def sources_of(declared: Mapping[str, Field]) -> list[Ref]:
    """Return those in the item's own cluster."""
    sources = filter(None, (field.source for field in declared.values()))
    return list(dict.fromkeys(source.secret for source in sources if not source.connection))


def stored_fields(declared: Mapping[str, Field]) -> dict[str, Field]:
    return {key: field for key, field in declared.items() if not field.is_hidden}
