"""Runs Ansible's programs with nothing of the caller's: no kubeconfig, no ansible.cfg, no home."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml
from ansible.release import __version__

REPOSITORY = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
IS_BEFORE_2_19 = int(__version__.split(".")[1]) < 19


@dataclass(frozen=True)
class Run:
    code: int
    output: str

    @property
    def words(self):
        """The output on one line, since Ansible before 2.19 wraps its warnings."""
        return " ".join(self.output.split())

    def warns(self, text):
        """Ansible before 2.19 also wraps inside a long word, such as a path."""
        return "".join(text.split()) in "".join(self.output.split())

    def recap(self, host="localhost"):
        line = re.findall(rf"^{re.escape(host)} +: (ok=.*)$", self.output, re.MULTILINE)
        assert line, self.output
        return {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", line[-1])}

    @property
    def summary(self):
        found = re.findall(r"^SUMMARY \[.*\n((?:.+\n)*)", self.output, re.MULTILINE)
        assert found, self.output
        return found[-1].splitlines()

    @property
    def report(self):
        """What was published with set_stats."""
        published = re.findall(r"^\tRUN: (.*)$", self.output, re.MULTILINE)
        assert published, self.output
        return json.loads(published[-1])["operatorless_report"]


class Project:
    """A user's folder, with the checkout installed as a collection. `folder` is where commands run."""

    def __init__(self, root, *, linked=True):
        self.root = root
        self.folder, self.home, self.temporary = root / "project", root / "home", root / "tmp"
        self.collections = root / "collections"
        for folder in self.folder, self.home, self.temporary, self.collections / "ansible_collections/operatorless":
            folder.mkdir(parents=True)
        if linked:
            (self.collections / "ansible_collections/operatorless/k8s").symlink_to(REPOSITORY)
        (root / "ansible.cfg").touch()
        self.environment = {
            "PATH": f"{BIN}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "HOME": str(self.home),
            "PWD": str(self.folder),
            "TMPDIR": str(self.temporary),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "PYTHONWARNINGS": "ignore:DSA is deprecated",
            "ANSIBLE_CONFIG": str(root / "ansible.cfg"),
            "ANSIBLE_COLLECTIONS_PATH": str(self.collections),
            "ANSIBLE_REMOTE_TMP": str(self.temporary / "remote"),
            "ANSIBLE_ASYNC_DIR": str(self.temporary / "async"),
            "ANSIBLE_LOCALHOST_WARNING": "false",
            "ANSIBLE_INVENTORY_UNPARSED_WARNING": "false",
            "ANSIBLE_SHOW_CUSTOM_STATS": "true",
        }

    def write(self, name, content):
        """Write bytes or text as they are, and anything else as YAML."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, (bytes, str)) else yaml.safe_dump(content, sort_keys=False)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def set_items(self, kube, **roles):
        """Write vars.yml with these roles' items, for the test's cluster and namespace."""
        items = {f"{role}_items": [{"namespace": kube.namespace, **x} for x in each] for role, each in roles.items()}
        self.write("vars.yml", {**items, "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)}})

    def start(self, program, *arguments, env=None, output=subprocess.PIPE):
        return subprocess.Popen(
            [BIN / program, *map(str, arguments)],
            cwd=self.folder,
            env={**self.environment, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def command(self, program, *arguments, env=None, fails=False):
        return finish(self.start(program, *arguments, env=env), fails=fails)

    def playbook(self, name, *arguments, **options):
        """Run one of the collection's playbooks on vars.yml."""
        return self.command("ansible-playbook", f"operatorless.k8s.{name}", "-e@vars.yml", *arguments, **options)

    def tasks(self, tasks, *arguments, play=None, **options):
        self.write("play.yml", [{"hosts": "localhost", "gather_facts": False, **(play or {}), "tasks": tasks}])
        return self.command("ansible-playbook", "play.yml", *arguments, **options)


def finish(process, *, fails=False):
    try:
        output = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert bool(process.returncode) == fails, output
    return Run(process.returncode, output)
