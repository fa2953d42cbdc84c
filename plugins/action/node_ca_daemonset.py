"""Hands node_ca_daemonset its shell script, since only Python files travel with a module."""

from __future__ import annotations

from pathlib import Path

from ..module_utils._features.node_ca_daemonset import FEATURE
from ..module_utils._input.failure import deferring_import_error
from ..module_utils._write.context import Params
from ..plugin_utils._action import OperationAction
from ..plugin_utils._feature_action import FeatureAction

# Ansible loads this file before it forks, so its workers need not each import this.
with deferring_import_error("cryptography"):
    import cryptography.x509  # noqa: F401

_SCRIPT = Path(__file__).parent.parent / "plugin_utils" / "node_ca.sh"


class ActionModule(FeatureAction):
    feature = FEATURE

    @staticmethod
    def complete_arguments(_action: OperationAction, arguments: Params) -> Params:
        return {**arguments, "_script": _SCRIPT.read_text()}
