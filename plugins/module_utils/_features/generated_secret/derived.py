"""The kinds of field that are worked out from other fields: formats, public keys, hashes and pull secrets."""

from __future__ import annotations

import base64
import json
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import ClassVar, NamedTuple
from urllib.parse import quote

from ..._input import limits
from ..._input.failure import Failure, about, failing_without
from ..._input.text import did_you_mean, encode, to_base64
from ..._objects.resources import NOT_YET_KNOWN
from ..._secrets.certificates import public_key
from ..._secrets.values import Given
from .kinds import KEY_RECIPES, Evaluation, Field, Generate, Settings

_DOLLAR = re.compile(r"(\$\$|\$\{[^}]*\}|\$)")

_COST = 10
_LONGEST_PASSWORD = 72
# Checking a hash of a higher cost would take minutes.
_CHECKABLE = rb"(\$2[aby]\$(?:0\d|1[0-6])\$[./A-Za-z0-9]{53})"


def _inside_json_quotes(value: bytes) -> bytes:
    try:
        return json.dumps(value.decode(), ensure_ascii=False)[1:-1].encode()
    except UnicodeDecodeError:
        raise Failure("a value that is not UTF-8 cannot go into JSON; use :base64") from None


def _inside_url(value: bytes) -> bytes:
    return quote(value, safe="").encode()


def _verbatim(value: bytes) -> bytes:
    return value


_ESCAPES: dict[str, Callable[[bytes], bytes]] = {
    "url": _inside_url,
    "json": _inside_json_quotes,
    "base64": base64.b64encode,
}


class _Reference(NamedTuple):
    key: str
    escape: Callable[[bytes], bytes]


class Format:
    """Text in which `${KEY}` stands for a field's value. No message quotes it, since it may hold a secret."""

    def __init__(self, text: str) -> None:
        self._parts = [_part(piece) for piece in _DOLLAR.split(text)]
        references = [part for part in self._parts if isinstance(part, _Reference)]
        self.keys = [each.key for each in references]
        self.encoded_keys = {each.key for each in references if each.escape not in (_verbatim, _inside_json_quotes)}

    def filled(self, values: Mapping[str, bytes]) -> bytes:
        result = bytearray()
        for part in self._parts:
            result += part if isinstance(part, bytes) else part.escape(values[part.key])
            if len(result) > limits.MAX_SECRET_BYTES:
                raise Failure("it would pass the API server's limit of 1 MiB")
        return bytes(result)


def _part(piece: str) -> bytes | _Reference:
    if piece == "$":
        raise Failure("its format has a lone $; write ${KEY} for a field's value, and $$ for a dollar")
    if not piece.startswith("${"):
        return b"$" if piece == "$$" else encode(piece)
    key, colon, escape = piece[2:-1].partition(":")
    if colon and escape not in _ESCAPES:
        raise Failure(f"the escapes in a format are {', '.join(_ESCAPES)}{did_you_mean(escape, _ESCAPES)}")
    return _Reference(key, _ESCAPES.get(escape, _verbatim))


def check_user(user: object, kind: str) -> str:
    if not (isinstance(user, str) and re.fullmatch(r"[^:\x00-\x1f]+", user)):
        raise Failure(f"{kind} needs user, as text without a colon or a line break")
    return user


def hashed(user: str | None, password: bytes, present: bytes) -> bytes:
    """Return the line of `htpasswd -B`, or without a user the bare hash: one in `present`, or else a new one."""
    with failing_without("bcrypt", "for htpasswd_of and bcrypt_of"):
        import bcrypt

    if len(password) > _LONGEST_PASSWORD or b"\0" in password:
        raise Failure(f"bcrypt takes at most {_LONGEST_PASSWORD} bytes, and no NUL; use a shorter password")
    start = encode(f"{user}:") if user else b""
    # All three name one algorithm. Apache knows only 2y, and 2a is the one that every library knows.
    name = b"$2y$" if user else b"$2a$"
    # A format may have escaped the user's name for JSON.
    escaped = re.sub(rb'\\\\|"', lambda found: rb"\\*" + found[0], re.escape(start))
    for digest in sorted(re.findall(escaped + _CHECKABLE, present), key=lambda each: not each.startswith(name)):
        with suppress(ValueError):
            if bcrypt.checkpw(password, digest):
                return start + bytes(digest)
    return start + name + bcrypt.hashpw(password, bcrypt.gensalt(_COST)).removeprefix(b"$2b$")


class _Derived(Field):
    """A field that each run computes from other fields. By default, its setting is the key of its one input."""

    other_settings: ClassVar[Sequence[str]] = ("hidden", "rotation")
    # Whether `compute` only puts its inputs into a text, so that check mode can show that text around an unknown one.
    only_embeds_inputs: ClassVar[bool] = False

    def parse(self, settings: Settings) -> None:
        self.input_keys = [self.text_in(settings)]

    def wanted(self, evaluation: Evaluation) -> Given:
        values = [evaluation.data[key] for key in self.input_keys]
        context, unknown = evaluation.context, NOT_YET_KNOWN.encode()
        # Check mode has only this text for a copy of a Secret that is yet to be created.
        if context.check_mode and not self.only_embeds_inputs and any(unknown in each for each in values):
            value = unknown
        else:
            value = context.mark_if_from_placeholder(self.compute(evaluation, *values), values)
        # A hidden input is not stored, and so has no age of its own. When it changes, this field records the time.
        records_age = bool(self.hidden_fields) and evaluation.stored.is_ours(self.key)
        return Given(value, rotation=self.rotation, is_new=records_age)

    @abstractmethod
    def compute(self, evaluation: Evaluation, *values: bytes) -> bytes:
        """Return the field's value, from the values of its `input_keys`. A Failure must quote no value."""

    @property
    def why_not_rotated(self) -> str:
        reasons = (
            f"it is made of {each.key}, and {each.why_not_rotated}"
            for each in self.hidden_fields
            if each.why_not_rotated
        )
        return next(reasons, "")


class Formatted(_Derived):
    kind = "format"
    only_embeds_inputs = True

    def parse(self, settings: Settings) -> None:
        self._format = Format(self.text_in(settings))
        self.input_keys = self._format.keys
        self.literal = b"" if self.input_keys else self._format.filled({})

    def contains_verbatim(self, key: str) -> bool:
        return key not in self._format.encoded_keys

    def compute(self, evaluation: Evaluation, *_values: bytes) -> bytes:
        return self._format.filled(evaluation.data)


class PublicKeyOf(_Derived):
    kind = "public_key_of"
    is_always_public = True
    why_not_rotated = ""

    def objection_to_input(self, other: Field) -> str | None:
        if isinstance(other, Generate) and other.recipe.name not in KEY_RECIPES:
            return f"public_key_of must name a key, but {other.key} is generated as {other.recipe.name}"
        return None

    def compute(self, evaluation: Evaluation, *values: bytes) -> bytes:
        other = evaluation.fields[self.input_keys[0]]
        return public_key(values[0], for_ssh=isinstance(other, Generate) and other.recipe.name == "ssh_key")


class BcryptOf(_Derived):
    kind = "bcrypt_of"
    is_salted = True
    _user: str | None = None

    def compute(self, evaluation: Evaluation, *values: bytes) -> bytes:
        stored = evaluation.stored.data
        holders = [key for key, each in evaluation.fields.items() if self in each.hidden_fields]
        present = b"\n".join(stored.get(key, b"") for key in (holders if self.is_hidden else [self.key]))
        value = evaluation.once((self.key, values[0], present), lambda: hashed(self._user, values[0], present))
        if value.rpartition(b":")[2] not in present:
            return evaluation.context.mark_as_placeholder(value)
        return present if value == present.rstrip() and not self.is_hidden else value


class HtpasswdOf(BcryptOf):
    kind = "htpasswd_of"
    other_settings = ("user", "hidden", "rotation")

    def parse(self, settings: Settings) -> None:
        super().parse(settings)
        self._user = check_user(settings.get("user"), self.kind)


class DockerConfigOf(_Derived):
    kind = "docker_config_of"
    other_settings = ("user", "user_key", "registries", "hidden", "rotation")
    only_embeds_inputs = True

    def parse(self, settings: Settings) -> None:
        super().parse(settings)
        user_key = settings.get("user_key")
        registries = settings.get("registries")
        if ("user" in settings) == isinstance(user_key, str):
            raise Failure("docker_config_of needs either user, or user_key, which names the field that holds it")
        self._user: str | None = None
        if user_key is None:
            self._user = check_user(settings["user"], self.kind)
        else:
            self.input_keys = [*self.input_keys, str(user_key)]
        if not (registries and isinstance(registries, list) and all(map(_is_registry, registries))):
            raise Failure("docker_config_of needs registries, a list such as [registry.example.org:5000]")
        self._registries: list[str] = registries

    def compute(self, _evaluation: Evaluation, *values: bytes) -> bytes:
        try:
            password = values[0].decode()
            user = self._user or values[1].decode()
        except UnicodeDecodeError:
            raise Failure("a registry's user and password must be UTF-8") from None
        with about("the field in user_key"):
            check_user(user, self.kind)
        login = {"username": user, "password": password, "auth": to_base64(f"{user}:{password}".encode())}
        return json.dumps({"auths": dict.fromkeys(self._registries, login)}, sort_keys=True).encode()


def _is_registry(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(r"(https?://)?[-\w.*:\[\]]+(/[-\w./]*)?", text))
