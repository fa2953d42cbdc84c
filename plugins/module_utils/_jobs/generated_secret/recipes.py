"""What `generate` can make."""

from __future__ import annotations

import base64
import secrets
import string
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._failure import Failure
from ..._input import limits
from ..._input.limits import whole_number
from ..._input.text import encode, to_base64
from ..._input.wording import did_you_mean
from ..._secrets.private_keys import ALGORITHMS, check_encoding, new_key, serialized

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
_DEFAULT_LENGTH = 32
_DEFAULT_CHARACTERS = string.ascii_letters + string.digits


def maker(recipe: str, settings: Mapping[str, Any]) -> Callable[[], bytes]:
    """Check the settings, and return a function that makes a new value each time."""
    if recipe not in DEFAULT_ALGORITHMS:
        make_text = _text_maker(recipe, settings)
        return lambda: encode(make_text())
    algorithm = settings.get("algorithm", DEFAULT_ALGORITHMS[recipe])
    if algorithm not in ALGORITHMS:
        raise Failure(f"algorithm must be one of {', '.join(ALGORITHMS)}{did_you_mean(algorithm, ALGORITHMS)}")
    encoding = settings.get("encoding", "pkcs8")
    check_encoding(encoding, algorithm)
    return lambda: serialized(new_key(algorithm), "openssh" if recipe == "ssh_key" else encoding)


def _password(length: int, alphabet: Sequence[str]) -> str:
    """Return one that has each class of the alphabet, as far as it is long enough, since servers' policies ask that."""
    classes = defaultdict(list)
    for character in alphabet:
        classes[character.isupper(), character.islower(), character.isdigit()].append(character)
    random = secrets.SystemRandom()
    drawn = [random.choice(each) for each in random.sample(list(classes.values()), min(length, len(classes)))]
    drawn += (random.choice(alphabet) for _ in range(length - len(drawn)))
    random.shuffle(drawn)
    return "".join(drawn)


def _text_maker(recipe: str, settings: Mapping[str, Any]) -> Callable[[], str]:
    length = whole_number(settings.get("length", _DEFAULT_LENGTH), "length", 1, limits.MAX_GENERATED_LENGTH)
    characters = settings.get("characters", _DEFAULT_CHARACTERS)
    alphabet = sorted(set(characters)) if isinstance(characters, str) else []
    if len(alphabet) <= 1:
        raise Failure("characters must be text with at least two different characters")
    makers: dict[str, Callable[[], str]] = {
        "password": lambda: _password(length, alphabet),
        "hex": lambda: secrets.token_hex(length),
        "base64": lambda: to_base64(secrets.token_bytes(length)),
        "base64url": lambda: base64.urlsafe_b64encode(secrets.token_bytes(length)).decode(),
        "uuid": lambda: str(uuid.uuid4()),
    }
    return makers[recipe]
