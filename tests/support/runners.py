"""Three ways for a test to run a module: Ansible's two, and the bare operation where speed or threads matter."""

import importlib
import json
import os
import signal
import socket
import uuid
from pathlib import Path

from plugins.module_utils._features.all_features import FEATURES
from plugins.module_utils._input.failure import Failure
from plugins.module_utils._run.each import execute_each
from plugins.module_utils._run.execute import Mode, execute, failed
from plugins.module_utils._run.items import Batch, Item
from plugins.module_utils._write.report import object_names
from tests.support.ansible import REPOSITORY, Project

PLAYBOOK_STEPS = {"check_items", "end_run", "import_releases", "orphans"}
MODULES = sorted({path.stem for path in (REPOSITORY / "plugins/modules").glob("*.py")} - PLAYBOOK_STEPS)
_TASKS_IN_A_PLAY = 100


def operation_of(module):
    source = importlib.import_module(f"plugins.modules.{module}")
    return source.FEATURE.operation if hasattr(source, "FEATURE") else source.OPERATION


def with_script(module, arguments):
    """Add what the module's action plugin would."""
    script = REPOSITORY / "plugins/plugin_utils/node_ca.sh"
    return {**arguments, "_script": script.read_text()} if module == "node_ca_daemonset" else arguments


def run_operation(module, arguments, *, check_mode=False, no_log=False, environ=None):
    operation, arguments = operation_of(module), with_script(module, json.loads(json.dumps(arguments)))
    try:
        params = operation.validate(arguments)
    except Failure as failure:
        return failed(operation, failure)
    return execute(operation, params, Mode(check_mode, diff=True, no_log=no_log, environ=environ or {}))


def batch_of(entries, **more):
    return Batch(
        [Item(f"each[{at}]", each.get("name"), each.get("namespace"), each) for at, each in enumerate(entries)], **more
    )


class Playbook:
    """One ansible-playbook that runs whatever tasks it is sent, since starting one for each would take minutes."""

    def __init__(self, root, *, direct):
        self.project = Project(root)
        self._address = f"operatorless-test-{uuid.uuid4().hex}"
        self._server = socket.socket(socket.AF_UNIX)
        self._server.bind("\0" + self._address)
        self._server.listen()
        self._server.settimeout(400)
        self._process, self._tasks_left = None, 0
        self._write_play(direct=direct)

    def __call__(self, module, arguments, *, check_mode=False, no_log=False):
        if not self._tasks_left:
            self._restart()
        self._tasks_left -= 1
        task = {"module": module, "arguments": arguments, "check_mode": check_mode, "no_log": no_log}
        print(json.dumps({"task": task}), file=self._stream, flush=True)
        return self._receive()

    def close(self):
        self._stop()
        self._server.close()

    def _receive(self):
        with self._server.accept()[0] as connection:
            self._stream = connection.makefile("rw")
        return json.loads(self._stream.readline())

    def _restart(self):
        self._stop()
        with (self.project.root / "ansible.log").open("a") as log:
            plugins = str(Path(__file__).parent / "action_plugins")
            env = {"ANSIBLE_ACTION_PLUGINS": plugins, "ANSIBLE_INJECT_FACT_VARS": "false"}
            self._process = self.project.start("ansible-playbook", "play.yml", "--diff", env=env, output=log)
        self._tasks_left = _TASKS_IN_A_PLAY
        self._receive()

    def _stop(self):
        if self._process:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._stream.close()

    def _write_play(self, *, direct):
        exchange = {"exchange": {"address": self._address, "result": "{{ result | default({}) }}"}, "register": "next"}
        task = {
            "action": "operatorless.k8s.{{ next.task.module }}",
            "args": "{{ next.task.arguments }}",
            "check_mode": "{{ next.task.check_mode }}",
            "no_log": "{{ next.task.no_log }}",
            "ignore_errors": True,
            "register": "result",
        }
        preloads = [{f"operatorless.k8s.{module}": None, "when": False} for module in MODULES]
        variables = {"operatorless_direct": direct}
        tasks = [*preloads, *[exchange, task] * _TASKS_IN_A_PLAY, exchange]
        self.project.write(
            "play.yml", [{"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": tasks}]
        )


class Result(dict):
    __getattr__ = dict.__getitem__

    @property
    def actions(self):
        return {f"{each['kind']} {each['name']}": each["action"] for each in self["resources"]}

    @property
    def warning(self):
        return "\n".join(self.get("warnings", ()))

    def condition(self, kind):
        return next((each["status"], each["reason"]) for each in self["conditions"] if each["type"] == kind)


class Tasks:
    """Calls modules in a test's namespace, and checks how they end."""

    def __init__(self, runner, kube):
        self.runner, self._kube = runner, kube
        self.defaults = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace}

    def attempt(self, module, *, check_mode=False, no_log=False, **arguments):
        arguments = {name: value for name, value in {**self.defaults, **arguments}.items() if value is not None}
        return Result(self.runner(module, arguments, check_mode=check_mode, no_log=no_log))

    def __call__(self, module, **arguments):
        result = self.attempt(module, **arguments)
        assert not result.get("failed"), result["msg"]
        return result

    def fails(self, module, *words, **arguments):
        result = self.attempt(module, **arguments)
        assert result.get("failed"), result
        assert all(word in result.msg for word in words), result.msg
        assert not any(word in result.msg for word in ("Traceback", "as a bug", '"Status"')), result.msg
        assert {"changed", "resources", "conditions", "cluster"} <= result.keys()
        return result

    def tear_down(self, module, **arguments):
        """Remove an item as the playbook does. This runs in the test's own process."""
        job = next(each for each in FEATURES if each.module == module)
        entry = with_script(module, {**self.defaults, **arguments, **job.teardown})
        result = execute_each(job, batch_of([entry], is_teardown=True), Mode(environ={}))
        assert not result.get("failed"), result["msg"]
        return Result(result["results"][0])

    def only_reads(self, module, **arguments):
        """Run a task that must find everything converged."""
        mark = self._kube.plane.audit_mark()
        result = self(module, **arguments)
        assert (result.changed, result.differences, self._kube.writes_since(mark)) == (False, {}, [])
        return result

    def converges(self, module, **arguments):
        """Check mode must predict the run, and the run after it must only read. Return the real run's result."""
        mark = self._kube.plane.audit_mark()
        predicted = self(module, check_mode=True, **arguments)
        assert [write for write in self._kube.writes_since(mark) if "dryRun=All" not in write] == []
        result = self(module, **arguments)
        assert result.changed
        assert (predicted.changed, predicted.resources) == (True, result.resources)
        assert predicted.differences.keys() == result.differences.keys()
        for name, resource in zip(object_names(result.resources), result.resources, strict=True):
            if resource["action"] == "updated":
                assert predicted.differences[name] == result.differences[name] != []
            if resource["action"] == "recreated":
                # What the server makes up for a new object, such as a Service's address, cannot be foreseen.
                assert set() < set(predicted.differences[name]) <= set(result.differences[name])
        self.only_reads(module, **arguments)
        return result
