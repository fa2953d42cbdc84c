"""Lines for basic authentication, as `htpasswd -B` writes them."""

from __future__ import annotations

import re
from contextlib import suppress

from ..._failure import Failure
from ..._input.text import encode
from ..._libraries import needed

_COST = 10
_LONGEST_PASSWORD = 72
# Checking a hash of a higher cost would take minutes.
_CHECKABLE = re.compile(rb"\$2[aby]\$(?:0\d|1[0-6])\$[./A-Za-z0-9]{53}")


def check_user(user: object) -> str:
    if not (isinstance(user, str) and re.fullmatch(r"[^:\x00-\x1f]+", user)):
        raise Failure("htpasswd_of needs user, as text without a colon or a line break")
    return user


def htpasswd_line(user: str, password: bytes, present: bytes) -> bytes:
    """Return `present` if it is a line for this user and password, and else a new one."""
    with needed("bcrypt", "for htpasswd_of"):
        import bcrypt

    if len(password) > _LONGEST_PASSWORD or b"\0" in password:
        raise Failure(f"bcrypt takes at most {_LONGEST_PASSWORD} bytes, and no NUL; use a shorter password")
    name, _, digest = present.rstrip().partition(b":")
    with suppress(ValueError):
        if name == encode(user) and _CHECKABLE.fullmatch(digest) and bcrypt.checkpw(password, digest):
            return present
    # 2y is the same algorithm as 2b, and the only name for it that Apache knows.
    return encode(user) + b":$2y$" + bcrypt.hashpw(password, bcrypt.gensalt(_COST)).removeprefix(b"$2b$")
