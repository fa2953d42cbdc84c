"""Reads and writes a backup, which is never stored in plain text."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

from ansible.errors import AnsibleError
from ansible.parsing.vault import VaultLib, match_encrypt_secret

from ..module_utils._backup.history import History, dump_history, load_history
from ..module_utils._client.programs import replace_file
from ..module_utils._input.failure import Failure, about


class DiskFile:
    def __init__(self, path: Path) -> None:
        # Replacing a link would leave the file that it points to behind.
        self._path = path.resolve()

    def __str__(self) -> str:
        return str(self._path)

    def read(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return None

    def write(self, content: bytes) -> bool:
        replace_file(self._path, content)
        return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
            os.fsync(folder)
        finally:
            os.close(folder)


class Storage(Protocol):
    def read(self) -> bytes | None:
        """Return None only if there is no file."""

    def write(self, content: bytes) -> bool:
        """Return False if another backup has got in since the last read, so that nothing was written."""

    def locked(self) -> AbstractContextManager[None]:
        """Keep out other backups, so that none loses what another has just added."""


class VaultFile:
    """`seed` stands in for it until it is first written."""

    def __init__(self, storage: Storage, vault: VaultLib, seed: Storage | None = None) -> None:
        self._storage = storage
        self._vault = vault
        self._seed = seed
        self._opened_with: str | None = None
        # Decrypting takes time, and a backup reads the file twice.
        self._decrypted = lru_cache(maxsize=1)(vault.decrypt_and_get_vault_id)
        # Whether the last read found the file itself.
        self.exists = False

    def __str__(self) -> str:
        return str(self._storage)

    @property
    def source(self) -> str:
        """The file that the last read has found."""
        return str(self._storage if self.exists else self._seed)

    def check_has_password(self) -> None:
        if not self._vault.secrets:
            raise Failure("a backup is an Ansible Vault file; give a password with --vault-password-file or -J")

    def read(self) -> History | None:
        """Return its content, or None only if there is no file."""
        history = self._read(self._storage)
        self.exists = history is not None
        return self._read(self._seed) if self._seed and not self.exists else history

    def password(self, vault_id: str | None) -> tuple[str, Any]:
        """Return the Vault ID and the password to write with."""
        try:
            identity, secret = match_encrypt_secret(self._vault.secrets, vault_id or self._opened_with)
        except AnsibleError:
            raise Failure(f"no password was given for the vault_id {vault_id}") from None
        return identity, secret

    def write(self, history: History, vault_id: str | None) -> bool:
        with _explained(self._storage):
            identity, secret = self.password(vault_id)
            return self._storage.write(self._vault.encrypt(dump_history(history), secret, identity))

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            with _explained(self._storage):
                stack.enter_context(self._storage.locked())
            yield

    def _read(self, storage: Storage) -> History | None:
        with _explained(storage):
            if (encrypted := storage.read()) is None:
                return None
            self.check_has_password()
            try:
                content, self._opened_with, _ = self._decrypted(encrypted)
            except AnsibleError:
                raise Failure(
                    "it is not a Vault file that the passwords given can open, and was left as it is"
                ) from None
            return load_history(content)


@contextmanager
def _explained(storage: Storage) -> Iterator[None]:
    with about(f"the backup {storage}"):
        try:
            yield
        except OSError as error:
            raise Failure(error.strerror) from None
