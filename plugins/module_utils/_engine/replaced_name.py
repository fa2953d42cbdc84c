"""Names the Secret in which a rotation saves a value that we did not generate."""

from __future__ import annotations

from .._input import names


def replaced_name(name: str) -> str:
    return f"{names.shorten(name, 244)}-replaced"
