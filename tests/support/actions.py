"""Runs a module's real action plugin in the test's own process, which is many times as fast as a playbook's task."""

import importlib
import json
import sys
import uuid
from functools import cache
from unittest import mock

from ansible.parsing.dataloader import DataLoader
from ansible.playbook.play_context import PlayContext
from ansible.playbook.task import Task
from ansible.plugins.loader import connection_loader, init_plugin_loader
from ansible.template import Templar

from plugins.plugin_utils import _action
from plugins.plugin_utils._internals import DECRYPTED

# An action all but turns garbage collection off, since it expects its process to end with it.
_action.gc = mock.Mock()
_load_plugins = cache(init_plugin_loader)


def run_action(module, arguments, *, check_mode=False, no_log=False, vault=None):
    """Return the task's result. Each call is for a host of its own, which has seen no secret value before."""
    _load_plugins()
    DECRYPTED.clear()
    task, loader, play = Task(), DataLoader(), PlayContext()
    task.action, task.check_mode, task.no_log, task.diff = module, check_mode, no_log, True
    task.args, task.untemplated_args = json.loads(json.dumps(arguments)), {}
    loader.set_vault_secrets(vault.secrets if vault else [])
    variables = {"inventory_hostname": uuid.uuid4().hex, "ansible_python_interpreter": sys.executable}
    plugin = importlib.import_module(f"plugins.action.{module}").ActionModule
    action = plugin(task, connection_loader.get("local", play), play, loader, Templar(loader, variables), None)
    return json.loads(json.dumps(action.run(task_vars=variables)))
