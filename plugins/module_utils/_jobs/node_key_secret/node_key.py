"""CometBFT's `node_key.json`, and the node ID that follows from it."""

from __future__ import annotations

import hashlib
import json
import secrets
from typing import NamedTuple

from ..._failure import Failure, about
from ..._input.text import decode, from_base64, to_base64
from ..._libraries import require

require("cryptography")

DATA_KEY = "node_key.json"

_TYPE = "tendermint/PrivKeyEd25519"
_HALF = 32


class NodeKey(NamedTuple):
    seed: bytes
    public: bytes

    @property
    def node_id(self) -> str:
        return hashlib.sha256(self.public).hexdigest()[:40]

    def to_json(self) -> bytes:
        document = {"priv_key": {"type": _TYPE, "value": to_base64(self.seed + self.public)}}
        return json.dumps(document, separators=(",", ":")).encode()


def generate() -> NodeKey:
    return _from_seed(secrets.token_bytes(_HALF))


def parse(content: object) -> NodeKey:
    """Read the file's bytes or text, or the mapping in it."""
    try:
        document = json.loads(decode(content)) if isinstance(content, (bytes, str)) else content
        key_type, value = document["priv_key"]["type"], document["priv_key"]["value"]  # type: ignore[index]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise Failure("it is not JSON with priv_key.type and priv_key.value") from None
    if key_type != _TYPE:
        raise Failure(f"its priv_key.type is not {_TYPE}")
    with about("priv_key.value"):
        raw = from_base64(value)
    if len(raw) != 2 * _HALF:
        raise Failure(f"priv_key.value has {len(raw)} bytes, not {2 * _HALF}")
    key = _from_seed(raw[:_HALF])
    if key.public != raw[_HALF:]:
        raise Failure("its public half does not match its private half")
    return key


def _from_seed(seed: bytes) -> NodeKey:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return NodeKey(seed, Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw())
