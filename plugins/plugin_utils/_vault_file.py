"""Reads and writes a backup on the controller's disk, where it is never in plain text and never half-written."""

from __future__ import annotations

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.vault import VaultLib, match_encrypt_secret

from ..module_utils._backup.history import dump_history, load_history
from ..module_utils._backup.origins import History
from ..module_utils._failure import Failure, about


class VaultFile:
    def __init__(self, path: Path, vault: VaultLib) -> None:
        if not vault.secrets:
            raise Failure("a backup is an Ansible Vault file; give a password with --vault-password-file or -J")
        # Replacing a link would leave the file that it points to behind.
        self.path = path.resolve()
        self._vault = vault
        self._opened_with: str | None = None
        # Decrypting takes time, and a backup reads the file twice.
        self._decrypted = lru_cache(maxsize=1)(vault.decrypt_and_get_vault_id)

    def read(self) -> History | None:
        """Return its content, or None only if there is no file."""
        with self._explained():
            try:
                content, self._opened_with, _ = self._decrypted(self.path.read_bytes())
            except FileNotFoundError:
                return None
            except AnsibleError:
                raise Failure(
                    "it is not a Vault file that the passwords given can open, and was left as it is"
                ) from None
            return load_history(content)

    def password(self, vault_id: str | None) -> tuple[str, Any]:
        """Return the Vault ID and the password to write with."""
        try:
            identity, secret = match_encrypt_secret(self._vault.secrets, vault_id or self._opened_with)
        except AnsibleError:
            raise Failure(f"no password was given for the vault_id {vault_id}") from None
        return identity, secret

    def write(self, history: History, vault_id: str | None) -> None:
        with self._explained():
            identity, secret = self.password(vault_id)
            content = self._vault.encrypt(dump_history(history), secret, identity)
            descriptor, draft = tempfile.mkstemp(dir=self.path.parent, prefix=f".{self.path.name}.")
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(descriptor)
                Path(draft).replace(self.path)
            finally:
                Path(draft).unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out other backups, so that none loses what another has just added."""
        with self._explained():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = os.open(self.path.parent, os.O_RDONLY)
            fcntl.flock(folder, fcntl.LOCK_EX)
        try:
            yield
            os.fsync(folder)
        finally:
            os.close(folder)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with about(f"the backup {self.path}"):
            try:
                yield
            except OSError as error:
                raise Failure(error.strerror) from None
