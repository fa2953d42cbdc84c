"""The token in Scylla Manager Agent's YAML files."""

from __future__ import annotations

from contextlib import suppress

from .._input.documents import dump, load_mapping
from .._input.failure import Failure
from .._objects.marks import DECLARED, KEEPER
from .._objects.resources import Object, annotations_of, secret_data

CONFIG_KEY = "scylla-manager-agent.yaml"
TOKEN_KEY = "auth-token.yaml"
_FIELD = "auth_token"


def read_token(content: bytes) -> str:
    """Return the token as it is spelt, so that `007` is not 7. Empty if there is none."""
    token = load_mapping(content, verbatim=True).get(_FIELD)
    if isinstance(token, (dict, list)):
        raise Failure(f"{_FIELD} is not text; give it a single value")
    return str(token).lower() if isinstance(token, bool) else token or ""


def check_usable(token: str) -> str:
    if not token.isprintable() or token != token.strip():
        fault = "a line break, a control character or a blank at one end"
        raise Failure(f"{_FIELD} has {fault}, which HTTP cannot carry; remove it")
    return token


def token_file(token: str) -> bytes:
    return dump({_FIELD: token}).encode()


def data_with_bare_token(secret: Object) -> dict[str, bytes]:
    """Return the Secret's data, with a file that has only a token replaced by that token.

    Checksums cover this, so that another spelling of one token restarts no pod. Every module that writes a checksum has
    to agree on it.
    """
    data, marks = secret_data(secret), annotations_of(secret)
    # An operator's Secret is taken over without marks.
    if TOKEN_KEY in data and (KEEPER in marks or DECLARED not in marks):
        with suppress(Failure):
            if load_mapping(data[TOKEN_KEY], verbatim=True).keys() == {_FIELD} and _FIELD not in data:
                data[_FIELD] = read_token(data[TOKEN_KEY]).encode()
                del data[TOKEN_KEY]
    return data
