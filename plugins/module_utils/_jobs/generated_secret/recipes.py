"""What `generate` can make."""

from __future__ import annotations

import base64
import secrets
import string
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from ..._failure import Failure
from ..._input import limits
from ..._input.limits import whole_number
from ..._input.text import encode, to_base64
from ..._input.wording import did_you_mean
from ..._secrets.private_keys import ALGORITHMS, new_key, serialized

# Each recipe, and its settings.
RECIPES = {
    "password": ("length", "characters"),
    "hex": ("length",),
    "base64": ("length",),
    "base64url": ("length",),
    "uuid": (),
    "private_key": ("algorithm",),
    "ssh_key": ("algorithm",),
}
DEFAULT_ALGORITHMS = {"private_key": "ecdsa-p256", "ssh_key": "ed25519"}
_DEFAULT_LENGTH = 32


def maker(recipe: str, settings: Mapping[str, Any]) -> Callable[[], bytes]:
    """Check the settings, and return a function that makes a new value each time."""
    if recipe not in DEFAULT_ALGORITHMS:
        make_text = _text_maker(recipe, settings)
        return lambda: encode(make_text())
    algorithm = settings.get("algorithm", DEFAULT_ALGORITHMS[recipe])
    if algorithm not in ALGORITHMS:
        raise Failure(f"algorithm must be one of {', '.join(ALGORITHMS)}{did_you_mean(algorithm, ALGORITHMS)}")
    return lambda: serialized(new_key(algorithm), for_ssh=recipe == "ssh_key")


def _text_maker(recipe: str, settings: Mapping[str, Any]) -> Callable[[], str]:
    length = whole_number(settings.get("length", _DEFAULT_LENGTH), "length", 1, limits.MAX_GENERATED_LENGTH)
    characters = settings.get("characters", string.ascii_letters + string.digits)
    alphabet = sorted(set(characters)) if isinstance(characters, str) else []
    if len(alphabet) <= 1:
        raise Failure("characters must be text with at least two different characters")
    makers: dict[str, Callable[[], str]] = {
        "password": lambda: "".join(secrets.choice(alphabet) for _ in range(length)),
        "hex": lambda: secrets.token_hex(length),
        "base64": lambda: to_base64(secrets.token_bytes(length)),
        "base64url": lambda: base64.urlsafe_b64encode(secrets.token_bytes(length)).decode(),
        "uuid": lambda: str(uuid.uuid4()),
    }
    return makers[recipe]
