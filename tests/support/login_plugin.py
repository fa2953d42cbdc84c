"""Exec plugins that a test writes, and kubeconfigs that use them."""

import json
import sys
import uuid

VERSION = "client.authentication.k8s.io/v1"


class Plugin:
    """Runs `script`, in which `run` counts from 1, and keeps what each run was told."""

    def __init__(self, folder, script, **config):
        name = f"login-{uuid.uuid4().hex}"
        self._log, source = folder / f"{name}.log", folder / f"{name}.py"
        self._log.touch()
        source.write_text(
            "import os, signal, sys\n"
            f"with open({str(self._log)!r}, 'a') as log: print(os.environ['KUBERNETES_EXEC_INFO'].strip(), file=log)\n"
            f"run = len(open({str(self._log)!r}).readlines())\n"
            f"{script}\n"
        )
        command = {"command": sys.executable, "args": ["-S", str(source)]}
        self.config = {"apiVersion": VERSION, "interactiveMode": "Never", **command, **config}

    @property
    def runs(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


def printing(**status):
    credential = {"apiVersion": VERSION, "kind": "ExecCredential", "status": status}
    return f"print({json.dumps(credential)!r})"


def with_user(kube, **user):
    kubeconfig = kube.plane.kubeconfig_for("user")
    kubeconfig["users"][0]["user"] = user
    return kubeconfig
