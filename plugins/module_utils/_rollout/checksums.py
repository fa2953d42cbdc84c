"""The checksums by which a pod template says which values its pods were started for."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Collection, Mapping
from contextlib import suppress

from .._failure import Failure
from .._input.documents import load_mapping
from .._input.text import to_base64
from .._input.token_file import TOKEN_KEY, read_token
from .._objects.marks import DECLARED, KEEPER
from .._objects.metadata import NOT_YET_KNOWN, annotations_of, digest, secret_data
from .._objects.resources import SECRET, Object, Ref
from .._objects.stored import json_annotation
from .._task.context import Task


def checksum_of(task: Task, ref: Ref, live: Object) -> str:
    """Return the checksum of a Secret or a ConfigMap.

    One that the real run would work out differently begins with NOT_YET_KNOWN. The rest still tells two values apart.
    """
    live = (task.api.is_predicted(ref) and task.api.get(ref)) or live
    if ref.resource == SECRET:
        checksum, values = _keyed_hash(live, _consumed(live)), list(secret_data(live).values())
        is_unknown = task.api.is_yet_to_be_made(ref)
    else:
        sections = [live.get(section) or {} for section in ("data", "binaryData")]
        checksum = digest(sections)
        values = [text.encode(errors="replace") for section in sections for text in section.values()]
        is_unknown = False
    return NOT_YET_KNOWN + checksum if is_unknown or any(map(task.is_made_up, values)) else checksum


def checksum_of_keys(secret: Object, keys: Collection[str]) -> str:
    return _keyed_hash(secret, {key: value for key, value in secret_data(secret).items() if key in keys})


def _keyed_hash(secret: Object, data: Mapping[str, bytes]) -> str:
    """Return a hash keyed with the Secret's uid, which no result shows, so a log is no help in guessing a value."""
    message = json_annotation({key: to_base64(value) for key, value in data.items()})
    return hmac.new(secret["metadata"]["uid"].encode(), message.encode(), hashlib.sha256).hexdigest()


def _consumed(secret: Object) -> Mapping[str, bytes]:
    """Return what the checksum covers: all the data, with a file that has only a token standing for that token."""
    data, marks = secret_data(secret), annotations_of(secret)
    # An operator's Secret is taken over without marks.
    if TOKEN_KEY in data and (KEEPER in marks or DECLARED not in marks):
        with suppress(Failure):
            if load_mapping(data[TOKEN_KEY], verbatim=True).keys() == {"auth_token"} and "auth_token" not in data:
                data["auth_token"] = read_token(data[TOKEN_KEY]).encode()
                del data[TOKEN_KEY]
    return data
