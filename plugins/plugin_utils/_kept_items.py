"""Gives the modules behind backup, restore and teardown the items of the roles that a playbook has chosen."""

from __future__ import annotations

from ..module_utils._failure import about
from ..module_utils._input.plain import plain
from ..module_utils._jobs.all_jobs import BY_ROLE
from ..module_utils._task.operation import Params
from ._action import OperationAction
from ._entries import entries_of, options_of

_OPTIONS = {"cosmos_nodes": "node_keys", "scylla_agent": "agent_tokens", "generated_secrets": "generated_secrets"}


def with_role_items(action: OperationAction, arguments: Params) -> Params:
    arguments = dict(arguments)
    for role in _OPTIONS.keys() & arguments.pop("_roles", ()):
        variable = BY_ROLE[role].items_variable
        with about(variable):
            entries = entries_of(action, action.variables.get(variable), variable) or []
            items = [options_of(action, entry) for entry in entries]
        arguments[_OPTIONS[role]] = plain(items)
    return arguments
