"""What a field is, and the kinds of field that are given or generated.

No message quotes a setting, since a misplaced one may be the secret.
"""

from __future__ import annotations

import base64
import secrets
import string
import uuid
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ClassVar

from ansible.module_utils.parsing.convert_bool import boolean

from ..._input import limits, names, times
from ..._input.failure import Failure, about
from ..._input.limits import whole_number
from ..._input.text import did_you_mean, encode, first_advice, to_base64
from ..._objects.mask import is_credential
from ..._objects.resources import SECRET, Ref
from ..._objects.stored import Stored
from ..._secrets.certificates import ALGORITHMS, check_encoding, new_key, serialized
from ..._secrets.values import Generated, Given, is_rotated
from ..._write.context import Context, connection_in
from .copies import Source

# Each recipe, and its settings.
RECIPES = {
    "password": ("length", "characters"),
    "hex": ("length",),
    "base64": ("length",),
    "base64url": ("length",),
    "uuid": (),
    "private_key": ("algorithm", "encoding"),
    "ssh_key": ("algorithm",),
}
DEFAULT_ALGORITHMS = {"private_key": "ecdsa-p256", "ssh_key": "ed25519"}
KEY_RECIPES = DEFAULT_ALGORITHMS.keys()
_DEFAULT_LENGTH = 32
_DEFAULT_CHARACTERS = string.ascii_letters + string.digits

Settings = Mapping[str, Any]

_MOST_DAYS = 36500


class Recipe:
    """One of RECIPES, with its settings."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        if name in KEY_RECIPES:
            self._algorithm = algorithm = settings.get("algorithm", DEFAULT_ALGORITHMS[name])
            if algorithm not in ALGORITHMS:
                raise Failure(f"algorithm must be one of {', '.join(ALGORITHMS)}{did_you_mean(algorithm, ALGORITHMS)}")
            self._encoding = settings.get("encoding", "pkcs8")
            check_encoding(self._encoding, algorithm)
            return
        self._length = whole_number(settings.get("length", _DEFAULT_LENGTH), "length", 1, limits.MAX_GENERATED_LENGTH)
        characters = settings.get("characters", _DEFAULT_CHARACTERS)
        self._alphabet = "".join(sorted(set(characters))) if isinstance(characters, str) else ""
        if len(self._alphabet) <= 1:
            raise Failure("characters must be text with at least two different characters")

    def make(self) -> bytes:
        """Return a new value."""
        if self.name in KEY_RECIPES:
            return serialized(new_key(self._algorithm), "openssh" if self.name == "ssh_key" else self._encoding)
        makers: dict[str, Callable[[], str]] = {
            "password": lambda: _password(self._length, self._alphabet),
            "hex": lambda: secrets.token_hex(self._length),
            "base64": lambda: to_base64(secrets.token_bytes(self._length)),
            "base64url": lambda: base64.urlsafe_b64encode(secrets.token_bytes(self._length)).decode(),
            "uuid": lambda: str(uuid.uuid4()),
        }
        return encode(makers[self.name]())


def _password(length: int, alphabet: Sequence[str]) -> str:
    """Return a password with a character of each class in the alphabet, if its length allows. Servers may ask that."""
    classes = defaultdict(list)
    for character in alphabet:
        classes[character.isupper(), character.islower(), character.isdigit()].append(character)
    random = secrets.SystemRandom()
    drawn = [random.choice(each) for each in random.sample(list(classes.values()), min(length, len(classes)))]
    drawn += (random.choice(alphabet) for _ in range(length - len(drawn)))
    random.shuffle(drawn)
    return "".join(drawn)


@dataclass
class Evaluation:
    """What the fields' values are worked out from. There is a new one for each read of the Secret."""

    context: Context
    stored: Stored
    fields: Mapping[str, Field]
    rotate_before: datetime | None
    # The value of each `from` field.
    copied: Mapping[str, bytes]
    # For each lost value that a higher `rotation` gives up, the generation that the new value must have.
    lowest_generations: Mapping[str, int]
    # The random values that the run has made so far. All of its evaluations share this.
    made: dict[Hashable, bytes] = field(repr=False)
    # The present user of the field with `users`, and that one's password.
    login: tuple[Given, Given] | None = None
    # What each field's `wanted` has returned so far. A field's inputs are worked out before it.
    wanted: dict[str, Generated | Given] = field(default_factory=dict)
    # The value of each of those fields, hidden ones too.
    data: dict[str, bytes] = field(default_factory=dict, repr=False)

    def once(self, subject: Hashable, make: Callable[[], bytes]) -> bytes:
        """Return the same value for each attempt to write, so that a write whose reply was lost can be recognised."""
        if subject not in self.made:
            self.made[subject] = make()
        return self.made[subject]


class Field(ABC):
    """One key of `fields`. Each kind of field is a subclass, which fields.py lists in `_CLASSES`."""

    # The setting that says that a field is of this kind, and the names of the others that it may have.
    kind: ClassVar[str]
    other_settings: ClassVar[Sequence[str]] = ("rotation",)
    # Whether nothing can make its value again.
    is_write_once: ClassVar[bool] = False
    is_login: ClassVar[bool] = False
    # Whether working it out again gives another value.
    is_salted: ClassVar[bool] = False
    # Whether its value is no secret, whatever it is made of.
    is_always_public: ClassVar[bool] = False
    # The keys of the other fields that it is worked out from.
    input_keys: Sequence[str] = ()
    # Its inputs that are hidden, and in turn their inputs that are hidden.
    hidden_fields: Sequence[Field] = ()
    source: Source | None = None
    # Its value, if the settings alone give that.
    literal = b""

    def __init__(self, secret: Ref, key: str, settings: Settings) -> None:
        self.secret = secret
        self.key = key
        self.rotation = whole_number(settings.get("rotation", 0), "rotation")
        self.is_hidden = switch_in(settings, "hidden")
        # Whether its value is never masked.
        self.is_public = switch_in(settings, "public", default=self.is_always_public)
        # Whether its value is always masked. `parse_fields` also sets it if that holds for one of its inputs.
        # If neither is set, the key looks public, and only a URL with a password is masked.
        self.is_credential = not self.is_public and (
            "public" in settings or is_credential(key, str(settings.get(self.kind)))
        )
        self.parse(settings)

    @classmethod
    def allowed(cls, _settings: Settings) -> tuple[str, Sequence[str]]:
        """Return what to call the field in a message, and the settings that it may have."""
        return cls.kind, cls.other_settings

    @abstractmethod
    def parse(self, settings: Settings) -> None:
        """Take in the settings, or raise Failure."""

    @abstractmethod
    def wanted(self, evaluation: Evaluation) -> Generated | Given:
        """Return the value that the key should have."""

    def due_before(self, _rotate_before: datetime | None, /) -> datetime | None:
        """Return the moment before which its value must not have been made."""
        return None

    def is_due(self, stored: Stored, rotate_before: datetime | None) -> bool:
        return stored.is_due(self.key, self.rotation, self.due_before(rotate_before))

    def objection_to_input(self, _other: Field) -> str | None:
        """Return why that field cannot be one of its inputs, or None if it can."""
        return None

    def contains_verbatim(self, _key: str) -> bool:
        """Say whether that input appears unencoded in this field's value."""
        return False

    @property
    def why_not_rotated(self) -> str:
        """Why `rotate_before` does not replace its value. Empty if there is nothing to report."""
        return ""

    def text_in(self, settings: Settings) -> str:
        """Return the setting that selects this kind, such as the literal of `value` or the key in `bcrypt_of`."""
        text = settings[self.kind]
        if not isinstance(text, str):
            raise Failure(f"its {self.kind} is not text; quote it")
        return text


class _Supplied(Field):
    other_settings: ClassVar[Sequence[str]] = ("public", "hidden", "rotation")

    def parse(self, settings: Settings) -> None:
        self._has_no_age = switch_in(settings, "public", default=self.key in ("user", "username"))

    def given(self, evaluation: Evaluation, value: bytes) -> Given:
        # Its age is recorded only where it replaces a value of ours. Otherwise the user may have had it for long.
        return Given(value, rotation=self.rotation, is_new=evaluation.stored.is_ours(self.key))

    @property
    def why_not_rotated(self) -> str:
        return "" if self._has_no_age else "you supply it; change it, or if it is no secret, set public: true"


class Value(_Supplied):
    kind = "value"

    def parse(self, settings: Settings) -> None:
        super().parse(settings)
        self.literal = encode(self.text_in(settings))

    def wanted(self, evaluation: Evaluation) -> Given:
        return self.given(evaluation, self.literal)


class Generate(Field):
    kind = "generate"
    other_settings: ClassVar[Sequence[str]] = ("rotation", "rotatable", "max_days")
    is_write_once = True

    @classmethod
    def allowed(cls, settings: Settings) -> tuple[str, Sequence[str]]:
        recipe = settings[cls.kind]
        if not isinstance(recipe, str) or recipe not in RECIPES:
            raise Failure(f"generate must be one of {', '.join(RECIPES)}{did_you_mean(recipe, RECIPES)}")
        return f"generate: {recipe}", (*RECIPES[recipe], *cls.other_settings)

    def parse(self, settings: Settings) -> None:
        self.recipe = Recipe(settings[self.kind], settings)
        self.is_credential = True
        days = settings.get("max_days")
        self._max_age = None if days is None else timedelta(days=whole_number(days, "max_days", 1, _MOST_DAYS))
        self.is_rotatable = switch_in(settings, "rotatable", default=bool(days or "users" in settings))
        if not self.is_rotatable and (days or "users" in settings):
            raise Failure("max_days and users make it rotatable; leave out rotatable")

    def due_before(self, rotate_before: datetime | None, /) -> datetime | None:
        moments = [rotate_before, times.now() - self._max_age if self._max_age else None]
        return max(filter(None, moments), default=None) if self.is_rotatable else None

    @property
    def why_not_rotated(self) -> str:
        advice = "if nothing else has to learn the new one, set rotatable: true, and for a login, users"
        return "" if self.is_rotatable else f"it may encrypt data, or be known to a server; {advice}"

    def wanted(self, evaluation: Evaluation) -> Generated | Given:
        return Generated(
            lambda: evaluation.context.mark_as_placeholder(evaluation.once(self.key, self.recipe.make)),
            self.rotation,
            rotate_before=self.due_before(evaluation.rotate_before),
            saves_old=not self.is_rotatable,
            lowest_generation=evaluation.lowest_generations.get(self.key, 0),
        )


class Default(Field):
    kind = "default"
    is_write_once = True

    def parse(self, settings: Settings) -> None:
        self.literal = encode(self.text_in(settings))

    def wanted(self, evaluation: Evaluation) -> Generated:
        lowest = evaluation.lowest_generations.get(self.key, 0)
        return Generated(
            lambda: self.literal, self.rotation, is_set=lambda _value: True, is_random=False, lowest_generation=lowest
        )

    @property
    def why_not_rotated(self) -> str:
        return "it is left to whoever edits it"


class PreviousOf(Field):
    kind = "previous_of"
    other_settings = ()

    def parse(self, settings: Settings) -> None:
        self.input_keys = [self.text_in(settings)]

    def objection_to_input(self, other: Field) -> str | None:
        if other.is_login:
            return "previous_of cannot name a field with users, whose servers have both passwords; drop this field"
        if other.is_hidden:
            return "previous_of cannot name a hidden field, since nothing stores its earlier value"
        is_rotatable = other.is_write_once or isinstance(other, Value)
        return None if is_rotatable else "previous_of must name a field with one of generate, default, value"

    @property
    def why_not_rotated(self) -> str:
        return f"it holds an earlier {self.input_keys[0]}, and goes when that is rotated again"

    def wanted(self, evaluation: Evaluation) -> Generated:
        (of,), stored = self.input_keys, evaluation.stored
        current = evaluation.wanted[of]
        if stored.data.get(of) and is_rotated(stored, of, current):
            rotation = stored.rotations.get(self.key, 0) + 1
            return Generated(
                lambda: stored.data[of], rotation, is_random=False, taken_from=of, saves_old=current.saves_old
            )
        return Generated(lambda: evaluation.data[of], is_random=False, taken_from=of)


class From(_Supplied):
    kind = "from"
    source: Source

    def parse(self, settings: Settings) -> None:
        super().parse(settings)
        given = settings[self.kind]
        parts = ("name", "namespace", "key", "connection")
        if not (isinstance(given, dict) and given.get("name") and given.keys() <= set(parts)):
            advice = first_advice(given.keys() - set(parts), parts) if isinstance(given, dict) else ""
            raise Failure(f"from must be a mapping with name, and perhaps namespace, key and connection{advice}")
        name = names.NAME.check(given["name"], "from.name")
        namespace = names.NAMESPACE.check(given.get("namespace") or self.secret.namespace, "from.namespace")
        with about("from"):
            connection = connection_in(given.get("connection"))
        self.source = Source(SECRET.named(name, namespace), given.get("key") or self.key, connection)
        if self.source.secret == self.secret and not connection:
            raise Failure("from names this very Secret; give from.namespace, or use format: ${KEY}")
        if not names.DATA_KEY.accepts(self.source.key):
            raise Failure(f"from.key is not valid: use only {names.DATA_KEY.allowed}")
        self.is_credential |= not self.is_public and is_credential(self.source.key, "")

    def wanted(self, evaluation: Evaluation) -> Given:
        return self.given(evaluation, evaluation.copied[self.key])

    @property
    def why_not_rotated(self) -> str:
        reason = super().why_not_rotated
        return "it is from another cluster; rotate it there" if reason and self.source.connection else reason


def switch_in(settings: Settings, name: str, *, default: bool = False) -> bool:
    try:
        return bool(boolean(settings.get(name, default)))
    except TypeError:
        raise Failure(f"{name} must be true or false") from None
