"""Runs generated_secret on the controller where it can."""

from __future__ import annotations

# Ansible loads this file before it forks, so its workers need not each import this.
from ..module_utils._features.generated_secret import converge  # noqa: F401
from ..module_utils._features.generated_secret.feature import FEATURE
from ..module_utils._write.context import Params
from ..plugin_utils._action import OperationAction
from ..plugin_utils._feature_action import FeatureAction


class ActionModule(FeatureAction):
    feature = FEATURE

    @staticmethod
    def complete_arguments(action: OperationAction, arguments: Params) -> Params:
        if not isinstance(fields := arguments.get("fields"), dict):
            return arguments
        return {**arguments, "fields": {key: action.with_anchored_connection(fields[key], "from") for key in fields}}
