"""Keeps an auth provider's new tokens in the kubeconfig that it came from, where kubectl will look for them."""

from __future__ import annotations

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..._failure import Failure
from ..._input.documents import dump, load_mapping
from ..._objects.metadata import dig
from ..kubeconfig import Origin, user_in
from ..nameless_file import replace_file

# kubectl holds its lock for an instant, so one that lasts this long was left behind.
_LOCK_ATTEMPTS, _LOCK_PAUSE_SECONDS = 20, 0.05
# The folder is closed to us, the file is someone else's, or it is mounted into a container by itself.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


class TokenStore:
    def __init__(self, origin: Origin | None) -> None:
        self._origin = origin

    def read(self) -> dict[str, Any] | None:
        """Return the auth provider's config as the file has it now."""
        with suppress(OSError, Failure):
            if self._origin and self._origin.path.is_file():
                return _provider_config(load_mapping(self._origin.path.read_bytes()), self._origin)
        return None

    def save(self, tokens: dict[str, str]) -> None:
        if not (self._origin and self._origin.path.is_file()):
            raise Failure("a kubeconfig that is not a file cannot keep the new one")
        path = self._origin.path
        try:
            with _kubectls_lock(path):
                kubeconfig = load_mapping(path.read_bytes())
                _provider_config(kubeconfig, self._origin).update(tokens)
                # Replacing a link would leave the file that it points to behind.
                _write(path.resolve(), dump(kubeconfig).encode())
        except (OSError, Failure) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise Failure(f"the new one cannot be saved in {path} ({cause})") from None


@contextmanager
def opened_store(origin: Origin | None) -> Iterator[TokenStore]:
    """Yield the store, locked against our other processes: a refresh token that rotates can be spent only once."""
    with ExitStack() as stack:
        # Nothing will be saved in a file that cannot be opened for writing.
        with suppress(OSError):
            while origin and origin.path.is_file():
                file = stack.enter_context(origin.path.open("r+b"))
                fcntl.flock(file, fcntl.LOCK_EX)
                # Whoever held the lock may have replaced the file.
                if os.path.samestat(os.fstat(file.fileno()), origin.path.stat()):
                    break
                file.close()
        yield TokenStore(origin)


def _provider_config(kubeconfig: dict[str, Any], origin: Origin) -> dict[str, Any]:
    config = dig(user_in(kubeconfig, origin.name), "auth-provider", "config")
    if not isinstance(config, dict):
        raise Failure(f"it no longer has the auth-provider of the user {origin.name}")
    return config


@contextmanager
def _kubectls_lock(path: Path) -> Iterator[None]:
    """Hold kubectl's lock on the file. Go on without it if it cannot be had, since the token would else be lost."""
    lock = Path(f"{path}.lock")
    with ExitStack() as stack:
        for _ in range(_LOCK_ATTEMPTS):
            try:
                lock.touch(exist_ok=False)
            except FileExistsError:
                time.sleep(_LOCK_PAUSE_SECONDS)
                continue
            except OSError:
                break
            stack.callback(lock.unlink, missing_ok=True)
            break
        yield


def _write(path: Path, content: bytes) -> None:
    with path.open("r+b") as file:
        try:
            replace_file(path, content, like=path.stat())
        except OSError as error:
            if error.errno not in _CANNOT_REPLACE:
                raise
            file.write(content)
            file.truncate()
