"""Bounds on input, far above real use, so that a mistake is refused before it exhausts the machine."""

from __future__ import annotations

MAX_REPLICAS = 5_000
MAX_OBJECTS = 50_000
MAX_TEXT_BYTES = 64 * 2**20
MAX_VALUES = 3_000_000
MAX_DEPTH = 100
MAX_ALIAS_BYTES = 32 * 2**20
MAX_GENERATED_LENGTH = 4_096

# These two are the API server's.
MAX_OBJECT_BYTES = 3 * 2**20
MAX_SECRET_BYTES = 2**20
