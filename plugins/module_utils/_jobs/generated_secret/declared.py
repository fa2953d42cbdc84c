"""What an item declares."""

from __future__ import annotations

from collections.abc import Mapping

from ..._failure import Failure
from ..._input import names
from ..._objects.resources import SECRET, Ref
from ..._task.operation import Params
from .derived import DockerConfigOf
from .fields import parse_fields
from .kinds import Field
from .login.fields import TwoUsers

PULL_TYPE = "kubernetes.io/dockerconfigjson"


def secret_of(params: Params) -> Ref:
    return SECRET.named(names.NAME.check(params["name"], "the Secret's name"), params["namespace"])


def declared_fields(params: Params) -> dict[str, Field]:
    if not params["fields"] and params["state"] == "present":
        raise Failure("fields is required, unless state is absent")
    return parse_fields(params["fields"] or {}, secret_of(params))


def login_in(declared: Mapping[str, Field]) -> TwoUsers | None:
    return next((field for field in declared.values() if isinstance(field, TwoUsers)), None)


def has_record(params: Params, declared: Mapping[str, Field]) -> bool:
    """Say whether the item keeps a record, which it does only of values that can be lost."""
    can_be_lost = any(field.is_write_once or isinstance(field, TwoUsers) for field in declared.values())
    return params["on_lost"] == "fail" and can_be_lost


def secret_type(params: Params, declared: Mapping[str, Field]) -> str:
    """Return the Secret's type. The kubelet ignores a pull secret of any other type than its own."""
    field, given = stored_fields(declared).get(".dockerconfigjson"), params["type"]
    if isinstance(field, DockerConfigOf) and given not in (None, PULL_TYPE):
        raise Failure(f"with the type {given}, no image would be pulled with .dockerconfigjson; leave out type")
    return str(given or (PULL_TYPE if field else "Opaque"))


def sources_of(declared: Mapping[str, Field]) -> list[Ref]:
    """Return those in the item's own cluster."""
    sources = filter(None, (field.source for field in declared.values()))
    return list(dict.fromkeys(source.secret for source in sources if not source.connection))


def stored_fields(declared: Mapping[str, Field]) -> dict[str, Field]:
    return {key: field for key, field in declared.items() if not field.is_hidden}
