"""The checksums by which a pod template says which values its pods were started for."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Mapping

from .._input.text import to_base64
from .._objects.metadata import dig, digest
from .._objects.resources import Object
from .._objects.stored import json_annotation

_DATA = ("data", "binaryData")


def secret_checksum(secret: Object, values: Mapping[str, bytes]) -> str | None:
    """Return a hash keyed with the Secret's uid, which no result shows, so a log is no help in guessing a value."""
    uid = dig(secret, "metadata", "uid")
    message = json_annotation({key: to_base64(value) for key, value in values.items()})
    return hmac.new(uid.encode(), message.encode(), hashlib.sha256).hexdigest() if uid else None


def config_map_checksum(config_map: Object) -> str:
    return digest([dig(config_map, section) or {} for section in _DATA])
