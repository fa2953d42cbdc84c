"""The kinds of field, one class each. No message quotes a setting, since a misplaced one may be the secret."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from ..._failure import Failure
from ..._input import names
from ..._input.limits import whole_number
from ..._input.text import encode
from ..._input.wording import did_you_mean, first_advice
from ..._objects.metadata import NOT_YET_KNOWN
from ..._objects.resources import SECRET, Ref
from ..._objects.stored import Stored
from ..._secrets.private_keys import public_key
from ..._secrets.values import Generated, Given
from ..._task.context import Task
from .copies import Source, copied_value
from .derived import Format, check_user, htpasswd_line
from .recipes import DEFAULT_ALGORITHMS, RECIPES, maker

Settings = Mapping[str, Any]


class Attempt(NamedTuple):
    """What a field's value is worked out from. There is a new one after each lost race."""

    task: Task
    stored: Stored
    fields: Mapping[str, Field]
    # The values so far, among which are the field's inputs.
    data: Mapping[str, bytes]


class Field(ABC):
    # The setting that says that a field is of this kind, and the others that go with it.
    kind: ClassVar[str]
    settings: ClassVar[Sequence[str]] = ("rotation",)
    # Whether nothing can make its value again.
    is_write_once: ClassVar[bool] = False
    # The other fields that it is worked out from.
    inputs: Sequence[str] = ()
    source: Source | None = None

    def __init__(self, secret: Ref, key: str, settings: Settings) -> None:
        self.secret = secret
        self.key = key
        self.rotation = whole_number(settings.get("rotation", 0), "rotation")
        self.parse(settings)

    @classmethod
    def allowed(cls, _settings: Settings) -> tuple[str, Sequence[str]]:
        """Return what to call the field in a message, and the settings that it may have."""
        return cls.kind, cls.settings

    @abstractmethod
    def parse(self, settings: Settings) -> None:
        """Take in the settings, or raise Failure."""

    @abstractmethod
    def wanted(self, attempt: Attempt) -> Generated | Given:
        """Return the value that the key should have."""

    def why_not_from(self, _field: Field) -> str | None:
        """Return what is wrong with one of its inputs."""
        return None

    def text_in(self, settings: Settings) -> str:
        text = settings[self.kind]
        if not isinstance(text, str):
            raise Failure(f"its {self.kind} is not text; quote it")
        return text


class Value(Field):
    kind = "value"

    def parse(self, settings: Settings) -> None:
        self._text = encode(self.text_in(settings))

    def wanted(self, _attempt: Attempt) -> Given:
        return Given(self._text, rotation=self.rotation)


class Generate(Field):
    kind = "generate"
    is_write_once = True

    @classmethod
    def allowed(cls, settings: Settings) -> tuple[str, Sequence[str]]:
        recipe = settings[cls.kind]
        if not isinstance(recipe, str) or recipe not in RECIPES:
            raise Failure(f"generate must be one of {', '.join(RECIPES)}{did_you_mean(recipe, RECIPES)}")
        return f"generate: {recipe}", (*RECIPES[recipe], *cls.settings)

    def parse(self, settings: Settings) -> None:
        self.recipe: str = settings[self.kind]
        self._make = maker(self.recipe, settings)
        self._made = b""

    def wanted(self, attempt: Attempt) -> Generated:
        def make() -> bytes:
            # Once for all attempts, so that a write whose reply was lost can be recognised.
            self._made = self._made or attempt.task.made_up(self._make())
            return self._made

        return Generated(make, self.rotation)


class Default(Field):
    kind = "default"
    is_write_once = True

    def parse(self, settings: Settings) -> None:
        self._text = encode(self.text_in(settings))

    def wanted(self, _attempt: Attempt) -> Generated:
        return Generated(lambda: self._text, self.rotation, is_set=lambda _value: True, is_random=False)


class Formatted(Field):
    kind = "format"

    def parse(self, settings: Settings) -> None:
        self._format = Format(self.text_in(settings))
        self.inputs = self._format.keys

    def wanted(self, attempt: Attempt) -> Given:
        value = attempt.task.derived(self._format.filled(attempt.data), [attempt.data[key] for key in self.inputs])
        return Given(value, rotation=self.rotation)


class _OfAnother(Field):
    """A field that follows one other."""

    def parse(self, settings: Settings) -> None:
        self.inputs = [self.text_in(settings)]

    def wanted(self, attempt: Attempt) -> Given:
        value = attempt.data[self.inputs[0]]
        if attempt.task.check_mode and value == NOT_YET_KNOWN.encode():
            return Given(value, rotation=self.rotation)
        return Given(attempt.task.derived(self.following(attempt, value), [value]), rotation=self.rotation)

    @abstractmethod
    def following(self, attempt: Attempt, value: bytes) -> bytes: ...


class PublicKeyOf(_OfAnother):
    kind = "public_key_of"

    def why_not_from(self, field: Field) -> str | None:
        if isinstance(field, Generate) and field.recipe not in DEFAULT_ALGORITHMS:
            return f"public_key_of must name a key, but {field.key} is generated as {field.recipe}"
        return None

    def following(self, attempt: Attempt, value: bytes) -> bytes:
        field = attempt.fields[self.inputs[0]]
        return public_key(value, for_ssh=isinstance(field, Generate) and field.recipe == "ssh_key")


class HtpasswdOf(_OfAnother):
    kind = "htpasswd_of"
    settings = ("user", "rotation")

    def parse(self, settings: Settings) -> None:
        super().parse(settings)
        self._user = check_user(settings.get("user"))
        # Each line has a salt of its own, and takes a while.
        self._line = lru_cache(maxsize=None)(htpasswd_line)

    def following(self, attempt: Attempt, value: bytes) -> bytes:
        present = attempt.stored.data.get(self.key, b"")
        line = self._line(self._user, value, present)
        return line if line == present else attempt.task.made_up(line)


class PreviousOf(Field):
    kind = "previous_of"
    settings = ()

    def parse(self, settings: Settings) -> None:
        self.inputs = [self.text_in(settings)]

    def why_not_from(self, field: Field) -> str | None:
        is_rotatable = isinstance(field, (Generate, Default, Value))
        return None if is_rotatable else "previous_of must name a field with one of generate, default, value"

    def wanted(self, attempt: Attempt) -> Generated:
        (of,), stored = self.inputs, attempt.stored
        if stored.data.get(of) and attempt.fields[of].rotation > stored.rotations.get(of, 0):
            return Generated(lambda: stored.data[of], stored.rotations.get(self.key, 0) + 1, is_random=False)
        return Generated(lambda: attempt.data[of], is_random=False)


class From(Field):
    kind = "from"
    source: Source

    def parse(self, settings: Settings) -> None:
        given, parts = settings[self.kind], ("name", "namespace", "key")
        if not (isinstance(given, dict) and given.get("name") and given.keys() <= set(parts)):
            advice = first_advice(given.keys() - set(parts), parts) if isinstance(given, dict) else ""
            raise Failure(f"from must be a mapping with name, and perhaps namespace and key{advice}")
        name = names.NAME.check(given["name"], "from.name")
        namespace = names.NAMESPACE.check(given.get("namespace") or self.secret.namespace, "from.namespace")
        self.source = Source(SECRET.named(name, namespace), given.get("key") or self.key)
        if self.source.secret == self.secret:
            raise Failure("from names this very Secret; give from.namespace, or use format: ${KEY}")
        if not names.DATA_KEY.accepts(self.source.key):
            raise Failure(f"from.key is not valid: use only {names.DATA_KEY.allowed}")

    def wanted(self, attempt: Attempt) -> Given:
        return Given(copied_value(attempt.task, self.source, attempt.stored, self.key), rotation=self.rotation)


_CLASSES = (Value, Generate, Default, Formatted, PublicKeyOf, HtpasswdOf, PreviousOf, From)
KINDS: Mapping[str, type[Field]] = {each.kind: each for each in _CLASSES}
