"""Reads the certificates, keys and tokens that a kubeconfig holds or names."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from .._failure import Failure, about
from .._input.text import from_base64
from .kubeconfig import LONGEST_PLAUSIBLE_PATH


def material(entry: dict[str, Any], field: str) -> bytes:
    if entry.get(f"{field}-data"):
        with about(f"the kubeconfig's {field}-data"):
            return from_base64(entry[f"{field}-data"])
    return read_file(entry[field], field) if entry.get(field) else b""


def read_file(path: str, what: str) -> bytes:
    if "-----BEGIN" in path or (len(path) > LONGEST_PLAUSIBLE_PATH and not os.path.exists(path)):
        raise Failure(f"the {what} must be the path of a file, not its content")
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Failure(f"cannot read the {what} {path}: {error.strerror}") from None
