"""When a task leaves the worker process, and what an ordinary module logs."""

import json
import re
import secrets
import sys

import pytest

from tests.support.leaks import assert_no_leak, credentials_in
from tests.support.objects import node_key


@pytest.mark.exhaustive
def test_only_a_plain_local_task_runs_in_the_worker(project, kube):
    other_python = project.write("python", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    other_python.chmod(0o755)
    call = {"operatorless.k8s.agent_token": {"name": "app", "namespace": kube.namespace}}
    in_worker = {
        "plain": {},
        "delegated": {"delegate_to": "localhost", "vars": {"cluster_python": str(other_python)}},
        "empty environment": {"environment": {}},
    }
    as_module = {
        "other interpreter": {"vars": {"cluster_python": str(other_python)}},
        "environment": {"environment": {"A": "b"}},
        "switched off": {"vars": {"operatorless_direct": "no"}},
    }
    host = {
        "ansible_connection": "local",
        "ansible_python_interpreter": "{{ cluster_python | default(ansible_playbook_python) }}",
    }
    project.write("inventory.yml", {"all": {"hosts": {"cluster": host}}})
    tasks = [{"name": name, **call, **keywords} for name, keywords in {**in_worker, **as_module}.items()]
    run = project.tasks(
        tasks, "-iinventory.yml", "-vvv", play={"hosts": "cluster"}, env={"KUBECONFIG": str(kube.plane.kubeconfig)}
    )
    sections = re.split(r"^TASK \[(.*)\]", run.output, flags=re.MULTILINE)[1:]
    assert [
        name for name, text in zip(sections[::2], sections[1::2], strict=True) if "Using module file" in text
    ] == list(as_module)


def test_the_syslog_line_withholds_secrets(project, kube):
    log, key, kubeconfig = (
        project.root / "syslog",
        node_key()[0],
        kube.plane.kubeconfig_for("admin", ["system:masters"]),
    )
    project.write(
        "hook/sitecustomize.py", f"import syslog\nsyslog.syslog = lambda _, line: open({str(log)!r}, 'a').write(line)"
    )
    options = {"name": "juno", "namespace": kube.namespace, "kubeconfig": kubeconfig, "import_keys": {0: key}}
    project.tasks(
        [{"operatorless.k8s.node_key_secret": options, "environment": {"PYTHONPATH": str(project.folder / "hook")}}]
    )
    assert all(part in log.read_text() for part in ("Invoked with", "name=juno", "import_keys=(withheld)"))
    assert_no_leak(log.read_text(), [json.loads(key)["priv_key"]["value"], *credentials_in(kubeconfig)])


@pytest.mark.parametrize(("setting", "is_in_a_file"), [([], False), (["-eansible_pipelining=false"], True)])
def test_a_modules_arguments_reach_no_file_unless_pipelining_is_turned_off(project, kube, setting, is_in_a_file):
    secret, seen = secrets.token_hex(16), project.root / "seen"
    # Stands in for Python, and first looks for the secret in the files that Ansible has made.
    look = f'grep -rl {secret} "{project.temporary}" "{project.home}" >> "{seen}"'
    python = project.write("python", f'#!/bin/sh\n{look}\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    project.set_items(kube, generated_secrets=[{"name": "app", "fields": {"password": {"value": secret}}}])
    project.playbook("site", f"-eansible_python_interpreter={python}", *setting)
    assert (kube.secret("app"), bool(seen.read_text())) == ({"password": secret}, is_in_a_file)


def test_an_ansible_that_lacks_an_internal_runs_nothing(operate, kube, monkeypatch):
    monkeypatch.delattr("jinja2.runtime.Context.resolve_or_missing")
    result = operate.attempt("agent_token", name="app")
    assert "lacks Context.resolve_or_missing" in result.msg
    assert kube.get("Secret", "app-auth-token") is None
