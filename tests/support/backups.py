"""Backup and restore without Ansible and the Vault file."""

import json

from ansible.parsing.vault import VaultLib, VaultSecret

from plugins.module_utils._backup.history import extended, surprises
from plugins.module_utils._task.report import SECRETS
from tests.support.runners import Result, Tasks, run_operation

VAULT_PASSWORD = "a password for the tests"
VAULT = VaultLib([("default", VaultSecret(VAULT_PASSWORD.encode()))])
PASSWORD = {"password": {"generate": "password"}}
MODULES = {"node_keys": "node_key_secret", "agent_tokens": "agent_token", "generated_secrets": "generated_secret"}


def secrets_in(backup):
    """Return the saved versions of each Secret, from the bytes of a Vault file."""
    return json.loads(VAULT.decrypt(backup))["secrets"]


class Backups:
    """One backup file, kept in memory. Each save is a day after the last."""

    def __init__(self, kube):
        self.history, self._day = {}, 0
        self.tasks = Tasks(run_operation, kube)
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
        result = self._attempt("backup_secrets", fails, **options)
        (current, identities), before = json.loads(json.dumps(result.pop(SECRETS))), self.history
        self._day += 1
        self.history = extended(before, current, f"2030-01-{self._day:02}T00:00:00Z")
        saved = {name.partition("/")[2] for name in current if self.history[name] != before.get(name)}
        return Result(
            result, saved=saved, warnings=[*result.get("warnings", ()), *surprises(before, current, identities)]
        )

    def restore(self, *, fails=False, **options):
        return self._attempt("restore_secrets", fails, _history=json.dumps(self.history), **options)

    def _attempt(self, module, fails, **options):
        result = self.tasks.attempt(module, **{"namespace": None, "path": "unused", **self.items, **options})
        assert fails is None or bool(result.get("failed")) == fails, result
        assert "as a bug" not in result.get("msg", "")
        return result
