"""The field that has `users`, and the one that names its present user."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from ...._failure import Failure, about
from ...._input import names
from ...._input.arguments import validated
from ...._objects.resources import BUILT_IN, JOB, SECRET, WORKLOAD_KINDS, Ref
from ...._rollout.stages import check_settle
from ...._secrets.logins import ACCEPTED_SUFFIX
from ...._secrets.values import Given
from ...._task.operation import Options
from ..kinds import Attempt, Field, Generate, Settings, switch_in

HTPASSWD_KEY = "htpasswd"
_USERS = 2
_SERVER: Options = {
    "kind": {"type": "str", "required": True, "choices": [JOB.kind, *WORKLOAD_KINDS]},
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str"},
}


class TwoUsers(Generate):
    """The item's Secret only follows it: both passwords are in the Secret `home`."""

    settings: ClassVar[Sequence[str]] = (
        "users",
        "accepted_by",
        "htpasswd",
        "rotate_until",
        "settle",
        *Generate.settings,
    )
    is_write_once = False

    def parse(self, settings: Settings) -> None:
        super().parse(settings)
        if self.recipe != "password":
            raise Failure("users goes only with generate: password")
        self.users = _users(settings.get("users"))
        self.servers = self._servers(settings.get("accepted_by"))
        self.has_htpasswd = switch_in(settings, "htpasswd")
        self.rotate_until = settings.get("rotate_until", "retire")
        if self.rotate_until not in ("switch", "retire"):
            raise Failure("rotate_until must be switch or retire")
        self.settle = check_settle(settings["settle"]) if "settle" in settings else None
        self.home = SECRET.named(f"{names.shorten(self.secret.name, 247)}-users", self.secret.namespace)

    def accepted_in(self, namespace: str | None) -> Ref:
        return SECRET.named(names.shorten(self.secret.name, 244) + ACCEPTED_SUFFIX, namespace)

    @property
    def accepted(self) -> list[Ref]:
        return list(dict.fromkeys(self.accepted_in(server.namespace) for server in self.servers))

    def wanted(self, attempt: Attempt) -> Given:
        return _present(attempt)[1]

    def _servers(self, given: object) -> list[Ref]:
        if not (given and isinstance(given, list) and all(isinstance(each, dict) for each in given)):
            raise Failure("users needs accepted_by, a list of the Jobs and workloads that make a server accept them")
        servers = []
        for index, entry in enumerate(given):
            with about(f"accepted_by[{index}]"):
                server = validated(_SERVER, entry)
                namespace = names.NAMESPACE.check(server["namespace"] or self.secret.namespace, "the namespace")
                resource = BUILT_IN.get(("apps/v1", server["kind"]), JOB)
                servers.append(resource.named(names.NAME.check(server["name"], "the name"), namespace))
        return servers


class UserOf(Field):
    kind = "user_of"
    settings = ("hidden",)

    def parse(self, settings: Settings) -> None:
        self.inputs, self.is_credential = [self.text_in(settings)], False

    def why_not_from(self, other: Field) -> str | None:
        return None if isinstance(other, TwoUsers) else "user_of must name a field with users"

    def wanted(self, attempt: Attempt) -> Given:
        return _present(attempt)[0]


def _present(attempt: Attempt) -> tuple[Given, Given]:
    if attempt.login is None:
        raise Failure("its users are not known")
    return attempt.login


def _users(given: object) -> list[str]:
    is_pair = isinstance(given, list) and len(given) == _USERS and given[0] != given[1]
    if not (isinstance(given, list) and is_pair and all(map(names.DATA_KEY.accepts, given))) or HTPASSWD_KEY in given:
        raise Failure(f"users must be two different names other than {HTPASSWD_KEY}, of only {names.DATA_KEY.allowed}")
    return given
