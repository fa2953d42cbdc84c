"""Names an object that has only `generateName`, in the same way on every run."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from ..._objects.metadata import dig

_LONGEST_PREFIX = 55
_HASH_LENGTH = 8


def with_generated_name(body: Any) -> Any:
    prefix = dig(body, "metadata", "generateName")
    if not (prefix and isinstance(prefix, str)) or dig(body, "metadata", "name"):
        return body
    digest = hashlib.sha256(json.dumps(_without_secrets(body), sort_keys=True).encode()).hexdigest()
    metadata = {key: value for key, value in body["metadata"].items() if key != "generateName"}
    return {**body, "metadata": {**metadata, "name": prefix[:_LONGEST_PREFIX] + digest[:_HASH_LENGTH]}}


def _without_secrets(body: dict[str, Any]) -> dict[str, Any]:
    """Return what the name is hashed from. A name is public, so a Secret's values in it could be guessed."""
    if body.get("kind") != "Secret":
        return body
    keys = [key for section in ("data", "stringData") if isinstance(body.get(section), dict) for key in body[section]]
    return {"prefix": body["metadata"]["generateName"], "type": body.get("type"), "keys": sorted(keys)}
