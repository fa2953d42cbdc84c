"""The token in Scylla Manager Agent's YAML files."""

from __future__ import annotations

from .documents import dump, load_mapping
from .failure import Failure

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
