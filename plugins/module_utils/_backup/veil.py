"""Takes the values out of a backup's versions, for a module that only has to know which there are.

An ordinary module's arguments pass through a file. Equal values stay equal, and so the choice of a version holds.
"""

from __future__ import annotations

import hmac
import secrets
from collections.abc import Container

from .._input.text import to_base64
from .._objects.metadata import DOMAIN
from .origins import History, Version

_VEILED = "veiled"


def veiled(history: History, but: Container[str]) -> History:
    key = secrets.token_bytes()

    def veil(version: Version) -> Version:
        data = {
            name: value and to_base64(hmac.digest(key, value.encode(), "sha256"))
            for name, value in version["data"].items()
        }
        # Other tools put a Secret's data, or a plain hash of it, into labels and annotations.
        marks = {name: value for name, value in version["annotations"].items() if name.startswith(f"{DOMAIN}/")}
        return {**version, "data": data, "labels": {}, "annotations": marks, _VEILED: True}

    return {name: versions if name in but else list(map(veil, versions)) for name, versions in history.items()}


def is_veiled(history: History, name: str) -> bool:
    return any(_VEILED in version for version in history.get(name, ()))
