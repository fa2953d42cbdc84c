"""The kinds of field that are worked out from other fields."""

from __future__ import annotations

import json
import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar

from ..._failure import Failure, about
from ..._input.text import to_base64
from ..._objects.metadata import NOT_YET_KNOWN
from ..._secrets.private_keys import public_key
from ..._secrets.values import Given
from .format import Format
from .hashes import check_user, hashed
from .kinds import Attempt, Field, Generate, Settings
from .recipes import DEFAULT_ALGORITHMS


class _Derived(Field):
    settings: ClassVar[Sequence[str]] = ("hidden", "rotation")

    def parse(self, settings: Settings) -> None:
        self.inputs = [self.text_in(settings)]

    def wanted(self, attempt: Attempt) -> Given:
        values = [attempt.data[key] for key in self.inputs]
        value = attempt.task.derived(self.worked_out(attempt, *values), values)
        # It stands for its hidden inputs, whose age nothing else records.
        return Given(
            value, rotation=self.rotation, is_new=bool(self.hidden_inputs) and attempt.stored.is_ours(self.key)
        )

    @abstractmethod
    def worked_out(self, attempt: Attempt, *values: bytes) -> bytes: ...

    @property
    def why_it_stays(self) -> str | None:
        reasons = (
            f"it is made of {each.key}, and {each.why_it_stays}" for each in self.hidden_inputs if each.why_it_stays
        )
        return next(reasons, None)


class Formatted(_Derived):
    kind = "format"

    def parse(self, settings: Settings) -> None:
        self._format = Format(self.text_in(settings))
        self.inputs = self._format.keys
        self.text = b"" if self.inputs else self._format.filled({})

    def holds_as_it_is(self, key: str) -> bool:
        return key not in self._format.encoded_keys

    def worked_out(self, attempt: Attempt, *_values: bytes) -> bytes:
        return self._format.filled(attempt.data)


class PublicKeyOf(_Derived):
    kind = "public_key_of"
    why_it_stays = None

    def parse(self, settings: Settings) -> None:
        super().parse(settings)
        self.is_credential = False

    def why_not_from(self, other: Field) -> str | None:
        if isinstance(other, Generate) and other.recipe not in DEFAULT_ALGORITHMS:
            return f"public_key_of must name a key, but {other.key} is generated as {other.recipe}"
        return None

    def worked_out(self, attempt: Attempt, *values: bytes) -> bytes:
        other = attempt.fields[self.inputs[0]]
        if _is_unknown(attempt, values[0]):
            return values[0]
        return public_key(values[0], for_ssh=isinstance(other, Generate) and other.recipe == "ssh_key")


class BcryptOf(_Derived):
    kind = "bcrypt_of"
    is_salted = True
    _user: str | None = None

    def parse(self, settings: Settings) -> None:
        super().parse(settings)
        # Each attempt would draw another salt, and take a while.
        self._hashed = lru_cache(maxsize=None)(hashed)

    def worked_out(self, attempt: Attempt, *values: bytes) -> bytes:
        if _is_unknown(attempt, values[0]):
            return values[0]
        stored = attempt.stored.data
        holders = [key for key, each in attempt.fields.items() if self in each.hidden_inputs]
        present = b"\n".join(stored.get(key, b"") for key in (holders if self.is_hidden else [self.key]))
        value = self._hashed(self._user, values[0], present)
        if value.rpartition(b":")[2] not in present:
            return attempt.task.made_up(value)
        return present if value == present.rstrip() and not self.is_hidden else value


class HtpasswdOf(BcryptOf):
    kind = "htpasswd_of"
    settings = ("user", "hidden", "rotation")

    def parse(self, settings: Settings) -> None:
        super().parse(settings)
        self._user = check_user(settings.get("user"), self.kind)


class DockerConfigOf(_Derived):
    kind = "docker_config_of"
    settings = ("user", "user_key", "registries", "hidden", "rotation")

    def parse(self, settings: Settings) -> None:
        super().parse(settings)
        user_key, registries = settings.get("user_key"), settings.get("registries")
        if ("user" in settings) == isinstance(user_key, str):
            raise Failure("docker_config_of needs either user, or user_key, which names the field that holds it")
        self._user = [] if user_key is not None else [check_user(settings["user"], self.kind)]
        self.inputs = [*self.inputs, *([] if self._user else [str(user_key)])]
        if not (registries and isinstance(registries, list) and all(map(_is_registry, registries))):
            raise Failure("docker_config_of needs registries, a list such as [registry.example.org:5000]")
        self._registries: list[str] = registries

    def worked_out(self, _attempt: Attempt, *values: bytes) -> bytes:
        try:
            password, user = [*(value.decode() for value in values), *self._user]
        except UnicodeDecodeError:
            raise Failure("a registry's user and password must be UTF-8") from None
        with about("the field in user_key"):
            check_user(user, self.kind)
        login = {"username": user, "password": password, "auth": to_base64(f"{user}:{password}".encode())}
        return json.dumps({"auths": dict.fromkeys(self._registries, login)}, sort_keys=True).encode()


def _is_registry(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(r"(https?://)?[-\w.*:\[\]]+(/[-\w./]*)?", text))


def _is_unknown(attempt: Attempt, value: bytes) -> bool:
    return attempt.task.check_mode and value == NOT_YET_KNOWN.encode()
