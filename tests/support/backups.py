"""Backup and restore through their action plugins, with a history that a test can read and change."""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ansible.parsing.vault import VaultLib, VaultSecret

from tests.support.actions import run_action
from tests.support.runners import Result, Tasks, run_operation

VAULT_PASSWORD = "a password for the tests"
VAULT = VaultLib([("default", VaultSecret(VAULT_PASSWORD.encode()))])
PASSWORD = {"password": {"generate": "password"}}
MODULES = {"node_keys": "node_key_secret", "agent_tokens": "agent_token", "generated_secrets": "generated_secret"}


def secrets_in(backup):
    """Return the saved versions of each Secret, from the bytes of a Vault file."""
    return json.loads(VAULT.decrypt(backup))["secrets"]


class Backups:
    """One backup file, whose content is `history`. Each save is a day after the last."""

    def __init__(self, kube):
        self.history, self._day = {}, 0
        self.tasks = Tasks(partial(run_action, vault=VAULT), kube)
        here = {"namespace": kube.namespace}
        self.items = {
            "node_keys": [{"name": "juno", "replicas": 2, **here}],
            "agent_tokens": [{"name": "events", **here}],
            "generated_secrets": [{"name": "database", "fields": {**PASSWORD, "salt": {"generate": "hex"}}, **here}],
        }

    def converge(self):
        for option, module in MODULES.items():
            for item in self.items.get(option, ()):
                self.tasks(module, **item)

    def save(self, *, fails=False, **options):
        result = self.attempt("backup_secrets", fails, **options)
        self._day += 1
        for name in result.get("saved", ()):
            self.history[name][-1]["saved_at"] = f"2030-01-{self._day:02}T00:00:00Z"
        return Result(result, saved={name.partition("/")[2] for name in result.get("saved", ())})

    def foresees_a_rotation(self):
        """Say what the operation tells its action plugin, which then pushes even an unchanged backup."""
        arguments = {**self.tasks.defaults, "namespace": None, "path": "unused", "_step": "first", **self.items}
        result = run_operation("backup_secrets", arguments)
        assert not result.get("failed"), result
        return result.get("_is_due", False)

    def restore(self, *, fails=False, **options):
        return self.attempt("restore_secrets", fails, **options)

    def attempt(self, module, fails, **options):
        with TemporaryDirectory() as folder:
            file = Path(folder, "backup.vault")
            file.write_bytes(VAULT.encrypt(json.dumps({"format": 1, "secrets": self.history})))
            result = self.tasks.attempt(module, **{"namespace": None, "path": str(file), **self.items, **options})
            if result.get("saved"):
                self.history = secrets_in(file.read_bytes())
        assert fails is None or bool(result.get("failed")) == fails, result
        assert "as a bug" not in result.get("msg", "")
        return result
