"""bcrypt hashes. Each has a salt of its own, so one that is stored is kept while it matches."""

from __future__ import annotations

import re
from contextlib import suppress

from ..._failure import Failure
from ..._input.text import encode
from ..._libraries import needed

_COST = 10
_LONGEST_PASSWORD = 72
# Checking a hash of a higher cost would take minutes.
_CHECKABLE = rb"(\$2[aby]\$(?:0\d|1[0-6])\$[./A-Za-z0-9]{53})"


def check_user(user: object, kind: str) -> str:
    if not (isinstance(user, str) and re.fullmatch(r"[^:\x00-\x1f]+", user)):
        raise Failure(f"{kind} needs user, as text without a colon or a line break")
    return user


def hashed(user: str | None, password: bytes, present: bytes) -> bytes:
    """Return the line of `htpasswd -B`, or without a user the bare hash: one in `present`, or else a new one."""
    with needed("bcrypt", "for htpasswd_of and bcrypt_of"):
        import bcrypt

    if len(password) > _LONGEST_PASSWORD or b"\0" in password:
        raise Failure(f"bcrypt takes at most {_LONGEST_PASSWORD} bytes, and no NUL; use a shorter password")
    start = encode(f"{user}:") if user else b""
    # All three name one algorithm. Apache knows only 2y, and 2a is the one that every library knows.
    name = b"$2y$" if user else b"$2a$"
    # A format may have escaped the user's name for JSON.
    escaped = re.sub(rb'\\\\|"', lambda found: rb"\\*" + found[0], re.escape(start))
    for digest in sorted(re.findall(escaped + _CHECKABLE, present), key=lambda each: not each.startswith(name)):
        with suppress(ValueError):
            if bcrypt.checkpw(password, digest):
                return start + bytes(digest)
    return start + name + bcrypt.hashpw(password, bcrypt.gensalt(_COST)).removeprefix(b"$2b$")
